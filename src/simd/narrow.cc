#include "simd/narrow.h"

#include <algorithm>

#include "base/processor.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/narrow.cc"
#include <hwy/foreach_target.h>

#include "simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

using HalfTag = hn::Rebind<uint16_t, Tag>;
using Halves = hn::Vec<HalfTag>;

HWY_INLINE Words LoadHalves(const uint16_t* from) {
  return hn::PromoteTo(WordTag(), hn::LoadU(HalfTag(), from));
}

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
using Float16Tag = hn::Rebind<hwy::float16_t, Tag>;

HWY_INLINE Vec LoadFloat16(const uint16_t* from) {
  return hn::PromoteTo(Tag(), hn::BitCast(Float16Tag(), hn::LoadU(HalfTag(), from)));
}
HWY_INLINE Halves ToFloat16(Vec x) { return hn::BitCast(HalfTag(), hn::DemoteTo(Float16Tag(), x)); }
#else
// Highway's stand-ins for the instructions truncate, and know neither infinity nor NaN.
constexpr uint32_t kBiasGap = (127 - 15) << 23;

HWY_INLINE Vec LoadFloat16(const uint16_t* from) {
  const Words half = LoadHalves(from), size = half & Word(0x7FFF);
  Words bits = hn::ShiftLeft<13>(size) +
               hn::IfThenElse(size > Word(0x7BFF), Word(2 * kBiasGap), Word(kBiasGap));
  bits = hn::IfThenElse(size < Word(0x400), Bits(Number(size) * Splat(0x1p-24F)), bits);
  return FromBits(bits | hn::ShiftLeft<16>(half ^ size));
}

HWY_INLINE Halves ToFloat16(Vec x) {
  const Words given = Bits(hn::Abs(x)), size = hn::Min(given, Bits(Splat(65536)));
  Words half = ShiftDown(size + Word(0xFFF - kBiasGap) + (ShiftDown(size, 13) & Word(1)), 13);
  // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
  half = hn::IfThenElse(size < Bits(Splat(0x1p-14F)),
                        Bits(FromBits(size) + Splat(0.5F)) - Bits(Splat(0.5F)), half);
  half = hn::IfThenElse(given > Bits(Splat(INFINITY)), Word(0x7E00), half);
  return hn::DemoteTo(HalfTag(), half | ShiftDown(Bits(x) ^ given, 16));
}
#endif

HWY_INLINE Halves ToBFloat16(Vec x) {
  const Words top = ShiftDown(Bits(x), 16);
  const Words carry = ShiftDown((Bits(x) & Word(0xFFFF)) + Word(0x7FFF) + (top & Word(1)), 16);
  const auto is_nan = Bits(hn::Abs(x)) > Bits(Splat(INFINITY));
  return hn::DemoteTo(HalfTag(), hn::IfThenElse(is_nan, top | Word(0x40), top + carry));
}

// A code is masked where it lies, which saves a shift, and so comes out too large. This undoes
// that. The last in a word needs a shift but no mask.
constexpr float Shrink(Narrow format, int step) {
  const int steps = NarrowLayout::StepsInWord(format), place = step % steps;
  if (!NarrowLayout::HasCodes(format) || place == steps - 1) return 1;
  return 1 / static_cast<float>(1 << (32 / steps * place));
}

// For each code of a word but the last. The compiler is kept from knowing them, as it would hold
// them in registers that the sums need.
template <Narrow kFormat>
HWY_INLINE const uint32_t* Masks() {
  static constexpr uint32_t kNibbles[] = {0xF, 0xF0, 0xF00, 0xF000, 0xF0000, 0xF00000, 0xF000000};
  static constexpr uint32_t kBytes[] = {0xFF, 0xFF00, 0xFF0000};
  const uint32_t* masks = kFormat == Narrow::kCodes4 ? kNibbles : kBytes;
  if constexpr (kFormat == Narrow::kCodes4) asm volatile("" : "+r"(masks));
  return masks;
}

// One step of one vector of a line.
template <Narrow kFormat>
HWY_INLINE Vec Field(const float* line, const uint32_t* masks, int vector, int step) {
  if constexpr (kFormat == Narrow::kFloat16) {
    return LoadFloat16(reinterpret_cast<const uint16_t*>(line) + step * kStrip + vector * kLanes);
  }
  const Vec words = Load(line + vector * kLanes);
  if constexpr (kFormat == Narrow::kBFloat16) return step == 0 ? LowBf16(words) : HighBf16(words);
  constexpr int kSteps = NarrowLayout::StepsInWord(kFormat), kBits = 32 / kSteps;
  return Number(step == kSteps - 1 ? ShiftDown(Bits(words), 32 - kBits)
                                   : Bits(words) & Word(masks[step]));
}

// One step of one vector of a line, less its zero point. Taking the zero point out of the whole sum
// instead would be quicker, but then a large feature would disturb columns that weigh it by 0.
template <Narrow kFormat>
HWY_INLINE Vec Weight(const float* line, const uint32_t* masks, int vector, int step, Vec zero) {
  const Vec field = Field<kFormat>(line, masks, vector, step);
  return NarrowLayout::HasCodes(kFormat) ? hn::MulSub(field, Splat(Shrink(kFormat, step)), zero)
                                         : field;
}

// The sums over `count` steps of a block. Decoding codes takes long enough to hide the latency of
// an FMA. For floats, two sums for each vector do that.
template <Narrow kFormat>
HWY_INLINE void SumBlock(const float* a, const float* line, int64_t count,
                         const Vec (&zeros)[kVectors], Vec (&sums)[kVectors]) {
  constexpr int kSteps = NarrowLayout::StepsInWord(kFormat);
  constexpr bool kTwoSums = !NarrowLayout::HasCodes(kFormat);
  Vec odd[kVectors];
  SARD_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = odd[v] = Splat(0);
  const float* const end = a + count;
  do {
    PrefetchAfter(line);
    const uint32_t* masks = Masks<kFormat>();
    SARD_UNROLL for (int step = 0; step < kSteps; ++step) {
      const Vec factor = Splat(a[step]);
      SARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        AddProduct(kTwoSums && step % 2 ? odd[v] : sums[v], factor,
                   Weight<kFormat>(line, masks, v, step, zeros[v]));
      }
    }
    line += kStrip;
  } while ((a += kSteps) != end);
  SARD_UNROLL for (int v = 0; kTwoSums && v < kVectors; ++v) sums[v] += odd[v];
}

template <Narrow kFormat>
HWY_NOINLINE void SumStrip(const NarrowLayout& given, const float* a, const float* header,
                           float* totals) {
  const NarrowLayout layout = given;
  const int64_t header_size = layout.HeaderSize(), block_size = layout.Offset(layout.block);
  SARD_UNROLL for (int v = 0; v < kVectors; ++v) Store(Splat(0), totals + v * kLanes);
  for (int64_t k = 0; k < layout.depth; k += layout.block, header += block_size) {
    const int64_t count = std::min<int64_t>(layout.block, layout.depth - k);
    Vec sums[kVectors], zeros[kVectors] = {};
    if constexpr (NarrowLayout::HasCodes(kFormat)) {
      PrefetchAfter(header);
      LoadZeroPoints(layout, header, zeros);
    }
    SumBlock<kFormat>(a + k, header + header_size, count, zeros, sums);
    SARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      if constexpr (NarrowLayout::HasCodes(kFormat)) sums[v] *= LoadScales(layout, header, v);
      Store(sums[v] + Load(totals + v * kLanes), totals + v * kLanes);
    }
  }
}

template <Narrow kFormat>
HWY_NOINLINE void Decode(const NarrowLayout& layout, const float* header, int first_vector,
                         int64_t steps, float* panel) {
  constexpr int kSteps = NarrowLayout::StepsInWord(kFormat);
  constexpr bool kHasCodes = NarrowLayout::HasCodes(kFormat);
  const int64_t block = layout.block, block_size = layout.Offset(block);
  const int64_t header_size = layout.HeaderSize();
  const uint32_t* masks = Masks<kFormat>();
  for (int64_t k = 0; k < steps; k += block, header += block_size, panel += block * kPanel) {
    Vec zeros[kVectors];
    if constexpr (kHasCodes) LoadZeroPoints(layout, header, zeros);
    for (int v = first_vector; v < first_vector + kPanelVectors; ++v) {
      const Vec scale = kHasCodes ? LoadScales(layout, header, v) : Splat(1);
      const Vec zero = kHasCodes ? zeros[v] : Splat(0);
      const float* line = header + header_size;
      float* out = panel + (v - first_vector) * kLanes;
      for (int64_t left = std::min(block, steps - k); left > 0; left -= kSteps, line += kStrip) {
        Vec x[kSteps];
        SARD_UNROLL for (int step = 0; step < kSteps; ++step) {
          x[step] = Weight<kFormat>(line, masks, v, step, zero);
          if (kHasCodes) x[step] *= scale;
        }
        SARD_UNROLL for (int step = 0; step < kSteps; ++step, out += kPanel) Store(x[step], out);
      }
    }
  }
}

}  // namespace

void MultiplyStrip(const NarrowLayout& layout, const float* prepared, const float* strip,
                   const Epilogue& epilogue, float* c, int64_t columns) {
  const auto sum = layout.format == Narrow::kCodes4    ? SumStrip<Narrow::kCodes4>
                   : layout.format == Narrow::kCodes8  ? SumStrip<Narrow::kCodes8>
                   : layout.format == Narrow::kFloat16 ? SumStrip<Narrow::kFloat16>
                                                       : SumStrip<Narrow::kBFloat16>;
  float totals[kStrip];
  sum(layout, prepared, strip, totals);
  Finish(totals, epilogue.addend, epilogue.bias, c, columns);
}

void DecodePanel(const NarrowLayout& layout, const float* blocks, int64_t column, int64_t steps,
                 float* panel) {
  const auto decode = layout.format == Narrow::kCodes4    ? Decode<Narrow::kCodes4>
                      : layout.format == Narrow::kCodes8  ? Decode<Narrow::kCodes8>
                      : layout.format == Narrow::kFloat16 ? Decode<Narrow::kFloat16>
                                                          : Decode<Narrow::kBFloat16>;
  decode(layout, blocks, static_cast<int>(column / kLanes), steps, panel);
}

// vdpbf16ps is two FMAs, of the high halves and then of the low. It differs from these only in that
// it takes subnormal numbers for 0.
void EmulateBf16Product(const Rows& a, const float* lines, const Epilogue& epilogue,
                        const Block& c) {
  for (int64_t row = 0; row < c.rows; ++row) {
    float totals[kStrip];
    for (int at = 0; at < kStrip; at += kLanes) {
      Vec sum = Splat(0);
      for (int64_t k = 0; k < a.depth; ++k) {
        const Vec x = Splat(a.data[row * a.stride + k]), y = Load(lines + k * kStrip + at);
        sum = hn::MulAdd(LowBf16(x), LowBf16(y), hn::MulAdd(HighBf16(x), HighBf16(y), sum));
      }
      Store(sum, totals + at);
    }
    Finish(totals, epilogue.From(row, 0).addend, epilogue.bias, c.data + row * c.stride, c.columns);
  }
  simd::Activate(epilogue.activation, {c.data, c.stride}, c);
}

void WidenHalves(Narrow format, const uint16_t* halves, float* floats, int64_t count) {
  const auto widen = [format](const uint16_t* from) HWY_ATTR {
    return format == Narrow::kFloat16 ? LoadFloat16(from)
                                      : FromBits(hn::ShiftLeft<16>(LoadHalves(from)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(widen(halves + i), floats + i);
  if (i == count) return;
  uint16_t rest[kLanes] = {};
  std::memcpy(rest, halves + i, (count - i) * sizeof(uint16_t));
  StoreFirst(widen(rest), floats + i, count - i);
}

void RoundToHalves(Narrow format, const float* floats, uint16_t* halves, int64_t count) {
  const auto round = [format](Vec x, uint16_t* to) HWY_ATTR {
    hn::StoreU(format == Narrow::kFloat16 ? ToFloat16(x) : ToBFloat16(x), HalfTag(), to);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) round(Load(floats + i), halves + i);
  if (i == count) return;
  uint16_t rest[kLanes];
  round(LoadFirst(floats + i, count - i), rest);
  std::memcpy(halves + i, rest, (count - i) * sizeof(uint16_t));
}

// The instruction rounds as ToBFloat16 does, but for subnormal numbers, which products take for 0.
HWY_INLINE void RoundRun(const float* floats, uint16_t* halves, int64_t count,
                         [[maybe_unused]] bool native) {
#if HWY_TARGET == HWY_AVX3
  for (; native && count > 0; count -= 2 * kLanes, floats += 2 * kLanes, halves += 2 * kLanes) {
    const __mmask32 inside = _bzhi_u32(~0U, std::min<int64_t>(count, 2 * kLanes));
    __m512i rounded;
    asm("vcvtne2ps2bf16 %1, %2, %0"
        : "=v"(rounded)
        : "v"(_mm512_maskz_loadu_ps(inside, floats)),
          "v"(_mm512_maskz_loadu_ps(inside >> kLanes, floats + kLanes)));
    _mm512_mask_storeu_epi16(halves, inside, rounded);
  }
#endif
  if (count > 0) RoundToHalves(Narrow::kBFloat16, floats, halves, count);
}

void RoundToPairs(const Rows& a, int64_t first_row, int64_t first, int64_t last, const Block& words,
                  bool native) {
  const int64_t first_tap = first / a.depth;
  for (int64_t i = 0, row = first_row; i < words.rows; ++i, ++row) {
    const float* start = a.data + (a.offsets ? a.offsets[row] : row * a.stride);
    auto* halves = reinterpret_cast<uint16_t*>(words.data + i * words.stride);
    if ((last - first) % 2 == 1) halves[last - first] = 0;
    for (int64_t tap = first_tap, k = first; k < last; ++tap) {
      const int64_t skipped = k - tap * a.depth, count = std::min(a.depth - skipped, last - k);
      RoundRun(start + a.taps[tap] + skipped, halves + k - first, count, native);
      k += count;
    }
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {
namespace {

bool emulates_bf16 = false;

bool HasBf16Instruction() {
  return ActiveTarget() == Target::kAvx512 && ThisProcessor().avx512_bf16;
}

}  // namespace

void MultiplyStrip(const NarrowLayout& layout, const float* prepared, const float* strip,
                   const Epilogue& epilogue, float* c, int64_t columns) {
  SARD_DISPATCH(MultiplyStrip)(layout, prepared, strip, epilogue, c, columns);
}
void DecodePanel(const NarrowLayout& layout, const float* blocks, int64_t column, int64_t steps,
                 float* panel) {
  SARD_DISPATCH(DecodePanel)(layout, blocks, column, steps, panel);
}
bool HasBf16() { return emulates_bf16 || HasBf16Instruction(); }
void EmulateBf16(bool emulates) { emulates_bf16 = emulates; }
void RoundToPairs(const Rows& a, int64_t first_row, int64_t first, int64_t last,
                  const Block& words) {
  SARD_DISPATCH(RoundToPairs)(a, first_row, first, last, words, HasBf16Instruction());
}
void MultiplyBf16(const Rows& a, const float* lines, int64_t width, const Epilogue& epilogue,
                  const Block& c, Upcoming upcoming) {
  if (HasBf16Instruction()) return MultiplyBf16Panel(a, lines, width, epilogue, c, upcoming);
  SARD_DISPATCH(EmulateBf16Product)(a, lines, epilogue, c);
}
void WidenHalves(Narrow format, const void* halves, float* floats, int64_t count) {
  SARD_DISPATCH(WidenHalves)(format, static_cast<const uint16_t*>(halves), floats, count);
}
void RoundToHalves(Narrow format, const float* floats, void* halves, int64_t count) {
  SARD_DISPATCH(RoundToHalves)(format, floats, static_cast<uint16_t*>(halves), count);
}

}  // namespace sard::simd
#endif
