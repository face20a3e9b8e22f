#include "simd/int8_rows.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/int8_rows.cc"
#include <hwy/foreach_target.h>

#include "simd/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

// Four vectors of floats make one of bytes.
constexpr int kGroup = 4 * kLanes;
static_assert(kGroup <= kSumsReadAtOnce);

// These give the second operand if the first is NaN.
HWY_INLINE Vec Larger(Vec x, Vec other) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Max(x, other);
  return hn::IfThenElse(x > other, x, other);
}
HWY_INLINE Vec Smaller(Vec x, Vec other) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Min(x, other);
  return hn::IfThenElse(x < other, x, other);
}
HWY_INLINE Vec Limit(Vec x, const Rounding& rounding) {
  return Smaller(Larger(x, Splat(rounding.low)), Splat(rounding.high));
}

// Whether a load or a store can stop at any byte. Otherwise a group that is cut short works in a
// buffer.
constexpr bool kMasksBytes = HWY_TARGET == HWY_AVX3;

HWY_INLINE void StoreRounded(const Vec (&x)[4], const Rounding& rounding, uint8_t* to,
                             [[maybe_unused]] int64_t count = kGroup) {
  // On x86, packing works within each block of a vector, so one permutation at the end puts it
  // right. Its saturation is the lower limit, and takes a NaN there too.
#if HWY_TARGET == HWY_AVX3
  const __m512 high = _mm512_set1_ps(rounding.high);
  const int low = static_cast<int>(rounding.low);
  __m512i halves[2];
  SARD_UNROLL for (int j = 0; j < 2; ++j) {
    halves[j] = _mm512_packs_epi32(_mm512_cvtps_epi32(_mm512_min_ps(high, x[2 * j].raw)),
                                   _mm512_cvtps_epi32(_mm512_min_ps(high, x[2 * j + 1].raw)));
    halves[j] = _mm512_subs_epi16(halves[j], _mm512_set1_epi16(static_cast<int16_t>(low)));
  }
  const __m512i bytes = _mm512_add_epi8(_mm512_packus_epi16(halves[0], halves[1]),
                                        _mm512_set1_epi8(static_cast<char>(low + rounding.zero)));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count), _mm512_permutexvar_epi32(order, bytes));
#elif HWY_TARGET == HWY_AVX2
  const __m256 high = _mm256_set1_ps(rounding.high);
  const __m256i low = _mm256_cvtps_epi32(_mm256_set1_ps(rounding.low));
  const __m256i lows = _mm256_packs_epi32(low, low);
  __m256i halves[2];
  SARD_UNROLL for (int j = 0; j < 2; ++j) {
    halves[j] = _mm256_packs_epi32(_mm256_cvtps_epi32(_mm256_min_ps(high, x[2 * j].raw)),
                                   _mm256_cvtps_epi32(_mm256_min_ps(high, x[2 * j + 1].raw)));
    halves[j] = _mm256_subs_epi16(halves[j], lows);
  }
  const __m256i shift = _mm256_add_epi8(_mm256_shuffle_epi8(low, _mm256_setzero_si256()),
                                        _mm256_set1_epi8(static_cast<char>(rounding.zero)));
  const __m256i bytes = _mm256_add_epi8(_mm256_packus_epi16(halves[0], halves[1]), shift);
  _mm256_storeu_si256(
      reinterpret_cast<__m256i*>(to),
      _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#else
  const hn::Rebind<uint8_t, Tag> bytes;
  SARD_UNROLL for (int j = 0; j < 4; ++j) {
    // The addition rounds, and leaves the integer in the low bits.
    const Ints rounded = hn::BitCast(IntTag(), Limit(x[j], rounding) + Splat(0x1.8p23F));
    hn::StoreU(hn::DemoteTo(bytes, (rounded + SplatInt(rounding.zero)) & SplatInt(0xFF)), bytes,
               to + j * kLanes);
  }
#endif
}

// For less than a group, where a call of memcpy would cost more than the copy.
HWY_INLINE void CopyFewBytes(const uint8_t* from, int64_t count, uint8_t* to) {
  SARD_UNROLL for (int size = kGroup / 2; size > 0; size /= 2) {
    if ((count & size) == 0) continue;
    std::memcpy(to, from, size);
    from += size;
    to += size;
  }
}

// With kMasksBytes, it reads only the lanes whose bits are set in `inside`.
HWY_INLINE Vec LoadCentred(const uint8_t* from, const ByteMeaning& meaning,
                           [[maybe_unused]] uint64_t inside = ~0ULL) {
#if HWY_TARGET == HWY_AVX3
  const Ints bytes = {_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(inside, from))};
#else
  const Ints bytes = LoadByteLanes(from);
#endif
  return hn::ConvertTo(Tag(), (bytes ^ SplatInt(meaning.flip)) - SplatInt(meaning.zero));
}

// One group of columns, down all the rows. Only the first kVectors of it are computed.
template <SumsEpilogue::Kind kKind, int kVectors>
HWY_NOINLINE void FinishGroup(const int32_t* sums, int64_t sums_stride, const SumsEpilogue& given,
                              const Placement& place) {
  constexpr bool kToBytes = kKind == SumsEpilogue::kBytes || kKind == SumsEpilogue::kResidual;
  constexpr int kSize = kToBytes ? 1 : 4;
  const SumsEpilogue epilogue = given;  // Stores of bytes could change anything but a local.
  Ints offsets[kVectors];
  Vec scales[kVectors], bias[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    const int64_t column = place.column + j * kLanes;
    offsets[j] = LoadInts(epilogue.totals + column) * SplatInt(epilogue.zero);
    scales[j] = Load(epilogue.scales + column) * Splat(epilogue.scale);
    bias[j] = Load(epilogue.bias + column);
  }
  const int64_t stride = epilogue.stride * kSize, bytes = place.columns * kSize;
  const bool whole = place.columns == kVectors * kLanes;
  const bool direct = kToBytes ? kMasksBytes || place.columns == kGroup : whole;
  const uint64_t inside = ~0ULL >> (64 - place.columns);
  alignas(64) uint8_t buffer[kGroup * kSize] = {};
  int64_t at = place.row * stride + place.column * kSize;
  for (int64_t left = place.rows; left > 0; --left, sums += sums_stride, at += stride) {
    uint8_t* const output = static_cast<uint8_t*>(epilogue.output) + at;
    uint8_t* const to = direct ? output : buffer;
    const uint8_t* addend = nullptr;
    if (kKind != SumsEpilogue::kBytes && epilogue.addend) {
      addend = static_cast<const uint8_t*>(epilogue.addend) + at;
      if (!whole && !direct) {
        kToBytes ? CopyFewBytes(addend, bytes, buffer) : void(std::memcpy(buffer, addend, bytes));
        addend = buffer;
      }
    }
    Vec x[4];
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Ints sum = LoadInts(sums + j * kLanes) - offsets[j];
      x[j] = kKind == SumsEpilogue::kIntegers
                 ? hn::BitCast(Tag(), sum)
                 : hn::MulAdd(hn::ConvertTo(Tag(), sum), scales[j], bias[j]);
      if (kKind == SumsEpilogue::kResidual)
        x[j] = hn::Round(Limit(x[j], epilogue.rounding)) * Splat(epilogue.rescale);
    }
    if (addend) {
      const ByteMeaning& meaning = epilogue.addend_meaning;
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
        x[j] = kToBytes
                   ? hn::MulAdd(LoadCentred(addend + j * kLanes, meaning, inside >> j * kLanes),
                                Splat(meaning.scale), x[j])
                   : x[j] + Load(reinterpret_cast<const float*>(addend) + j * kLanes);
      }
    }
    if constexpr (kToBytes) {
      SARD_UNROLL for (int j = kVectors; j < 4; ++j) x[j] = x[j % kVectors];
      StoreRounded(x, kKind == SumsEpilogue::kBytes ? epilogue.rounding : epilogue.last_rounding,
                   to, bytes);
      if (!direct) CopyFewBytes(buffer, bytes, output);
    } else {
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
        Store(x[j], reinterpret_cast<float*>(to) + j * kLanes);
      }
      if (!whole) std::memcpy(output, buffer, bytes);
    }
  }
}

// A true division, since a product with the reciprocal would round some ties the other way.
HWY_INLINE void QuantizeGroup(const float* x, float scale, const Rounding& rounding, uint8_t* y) {
  Vec scaled[4];
  SARD_UNROLL for (int j = 0; j < 4; ++j) scaled[j] = Load(x + j * kLanes) / Splat(scale);
  StoreRounded(scaled, rounding, y);
}

}  // namespace

void QuantizeFloats(const float* x, int64_t count, float scale, const Rounding& given, uint8_t* y) {
  const Rounding rounding = given;
  for (; count >= kGroup; count -= kGroup, x += kGroup, y += kGroup)
    QuantizeGroup(x, scale, rounding, y);
  float floats[kGroup] = {};
  uint8_t bytes[kGroup];
  std::copy_n(x, count, floats);
  QuantizeGroup(floats, scale, rounding, bytes);
  std::copy_n(bytes, count, y);
}

void DequantizeBytes(const uint8_t* x, int64_t count, const ByteMeaning& given, float* y) {
  const ByteMeaning meaning = given;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    Store(LoadCentred(x + i, meaning) * Splat(meaning.scale), y + i);
  for (; i < count; ++i)
    y[i] = static_cast<float>((x[i] ^ meaning.flip) - meaning.zero) * meaning.scale;
}

FloatRange FindRange(const float* x, int64_t count) {
  Vec lows[2] = {Splat(0), Splat(0)}, highs[2] = {Splat(0), Splat(0)};
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    SARD_UNROLL for (int j = 0; j < 2; ++j) {
      const Vec values = Load(x + i + j * kLanes);
      lows[j] = Smaller(values, lows[j]);
      highs[j] = Larger(values, highs[j]);
    }
  }
  FloatRange range = {hn::GetLane(hn::MinOfLanes(Tag(), Smaller(lows[0], lows[1]))),
                      hn::GetLane(hn::MaxOfLanes(Tag(), Larger(highs[0], highs[1])))};
  for (; i < count; ++i) range = {std::min(range.low, x[i]), std::max(range.high, x[i])};
  return range;
}

void KeepLargerBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels,
                     bool is_signed, uint8_t* y) {
  const hn::CappedTag<uint8_t, 32> d;
  constexpr int kBytes = static_cast<int>(hn::MaxLanes(d));
  const uint8_t flip = is_signed ? 0x80 : 0;
  const auto flips = hn::Set(d, flip);
  for (; pixels > 0; --pixels, x += stride, y += channels) {
    int64_t c = 0;
    for (; c + kBytes <= channels; c += kBytes) {
      const auto larger = hn::Max(hn::LoadU(d, x + c) ^ flips, hn::LoadU(d, y + c) ^ flips);
      hn::StoreU(larger ^ flips, d, y + c);
    }
    for (; c < channels; ++c) y[c] = std::max(x[c] ^ flip, y[c] ^ flip) ^ flip;
  }
}

void LookUpBytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* y) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // A shuffle looks among 16, and gives 0 for a negative index. With 16 less each time, a byte
  // meets the lines of its half of the table up to its own, whose changes add up to that line.
  const hn::ScalableTag<int8_t> d;
  constexpr int kBytes = static_cast<int>(hn::MaxLanes(d));
  alignas(16) int8_t changes[256];
  for (int k = 0; count >= kBytes && k < 256; ++k)
    changes[k] = static_cast<int8_t>(table[k] ^ (k % 128 < 16 ? 0 : table[k - 16]));
  for (; i + kBytes <= count; i += kBytes) {
    auto low = hn::LoadU(d, reinterpret_cast<const int8_t*>(x + i)), high = low ^ hn::Set(d, -128);
    auto from_low = hn::Zero(d), from_high = hn::Zero(d);
    SARD_UNROLL for (int k = 0; k < 128; k += 16) {
      from_low ^= hn::TableLookupBytesOr0(hn::LoadDup128(d, changes + k), low);
      from_high ^= hn::TableLookupBytesOr0(hn::LoadDup128(d, changes + 128 + k), high);
      low = hn::SaturatedSub(low, hn::Set(d, 16));
      high = hn::SaturatedSub(high, hn::Set(d, 16));
    }
    hn::StoreU(from_low ^ from_high, d, reinterpret_cast<int8_t*>(y + i));
  }
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

void AddBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels, uint8_t flip,
              int32_t* sums) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    Ints sum = LoadInts(sums + c);
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < pixels; ++i) {
      sum += LoadByteLanes(x + i * stride + c) ^ SplatInt(flip);
    }
    StoreInts(sum, sums + c);
  }
  for (; c < channels; ++c) {
    for (int64_t i = 0; i < pixels; ++i) sums[c] += x[i * stride + c] ^ flip;
  }
}

void FinishSums(const int32_t* sums, int64_t stride, const SumsEpilogue& epilogue,
                const Placement& place) {
  using enum SumsEpilogue::Kind;
  using Finisher = decltype(&FinishGroup<kBytes, 4>);
  constexpr Finisher kWhole[] = {&FinishGroup<kIntegers, 4>, &FinishGroup<kFloats, 4>,
                                 &FinishGroup<kBytes, 4>, &FinishGroup<kResidual, 4>};
  constexpr Finisher kHalf[] = {&FinishGroup<kIntegers, 2>, &FinishGroup<kFloats, 2>,
                                &FinishGroup<kBytes, 2>, &FinishGroup<kResidual, 2>};
  for (int64_t c = 0; c < place.columns; c += kGroup) {
    const int64_t columns = std::min<int64_t>(kGroup, place.columns - c);
    (columns > kGroup / 2 ? kWhole : kHalf)[epilogue.kind](
        sums + c, stride, epilogue, {place.row, place.rows, place.column + c, columns});
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void QuantizeFloats(const float* x, int64_t count, float scale, const Rounding& rounding,
                    uint8_t* y) {
  SARD_DISPATCH(QuantizeFloats)(x, count, scale, rounding, y);
}
void DequantizeBytes(const uint8_t* x, int64_t count, const ByteMeaning& meaning, float* y) {
  SARD_DISPATCH(DequantizeBytes)(x, count, meaning, y);
}
FloatRange FindRange(const float* x, int64_t count) { return SARD_DISPATCH(FindRange)(x, count); }
void KeepLargerBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels,
                     bool is_signed, uint8_t* y) {
  SARD_DISPATCH(KeepLargerBytes)(x, stride, pixels, channels, is_signed, y);
}
void LookUpBytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* y) {
  SARD_DISPATCH(LookUpBytes)(x, count, table, y);
}
void AddBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels, uint8_t flip,
              int32_t* sums) {
  SARD_DISPATCH(AddBytes)(x, stride, pixels, channels, flip, sums);
}
void FinishSums(const int32_t* sums, int64_t stride, const SumsEpilogue& epilogue,
                const Placement& place) {
  SARD_DISPATCH(FinishSums)(sums, stride, epilogue, place);
}

}  // namespace sard::simd
#endif
