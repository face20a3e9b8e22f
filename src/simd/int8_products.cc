#include "simd/int8_products.h"

#include <algorithm>

#include "base/processor.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/int8_products.cc"
#include <hwy/foreach_target.h>

#include "simd/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

using ShortTag = hn::ScalableTag<int16_t>;
using Shorts = hn::Vec<ShortTag>;
constexpr int kShorts = static_cast<int>(hn::MaxLanes(ShortTag()));
// 6 rows by 2 vectors make 12 sums. With 2 registers for B, 1 for A and 1 for a product, that is
// all 16 of AVX2's.
constexpr int kRowsOfTile = 6, kColumns = 2 * kLanes;

constexpr bool kMayLimit = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

enum Operands { kPairs, kQuads, kLimitedQuads };

bool MultipliesBytes() {
#if HWY_TARGET == HWY_AVX3
  return ThisProcessor().avx512_vnni;
#elif HWY_TARGET == HWY_AVX2
  return ThisProcessor().avx_vnni;
#elif HWY_TARGET == HWY_NEON
  return ThisProcessor().dot_product;
#else
  return true;
#endif
}

// `factors` has 1 or -1 in each 16 bits. With kInMemory, `b` takes no register.
template <bool kInMemory>
HWY_INLINE void AddLimitedQuads([[maybe_unused]] Ints& sum, [[maybe_unused]] Vec a,
                                [[maybe_unused]] const Ints& b, [[maybe_unused]] Ints factors) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  Ints product;
  if constexpr (kInMemory) {
    asm volatile("vpmaddubsw %2, %1, %0" : "=v"(product.raw) : "v"(a.raw), "m"(b.raw));
  } else {
    asm volatile("vpmaddubsw %2, %1, %0" : "=v"(product.raw) : "v"(a.raw), "v"(b.raw));
  }
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "+v"(product.raw)
               : "v"(factors.raw));
#endif
}

HWY_INLINE Vec SplatWord(const void* from) {
  float word;
  std::memcpy(&word, from, sizeof(word));
  return Splat(word);
}

template <Operands kOperands, int kRows, int kVectors>
HWY_INLINE void Step(const uint8_t* const (&a)[kRows], int64_t at, const uint8_t* b, Ints ones,
                     Ints (&sums)[kRows][kVectors]) {
  Ints weights[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) weights[j] = LoadInts(b + j * kLanes * 4);
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec factor = SplatWord(a[i] + at);
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      if constexpr (kOperands == kPairs) AddPairs(sums[i][j], factor, weights[j]);
      if constexpr (kOperands == kQuads) AddQuads(sums[i][j], factor, weights[j]);
      if constexpr (kOperands == kLimitedQuads) {  // The ones take the second vector's register.
        j == 0
            ? AddLimitedQuads<false>(sums[i][j], factor, weights[j], ones)
            : AddLimitedQuads<true>(sums[i][j], factor, reinterpret_cast<const Ints*>(b)[j], ones);
      }
    }
  }
}

struct Tiles {
  const StagedRows& a;
  const uint8_t* panel;
  const Sums& sums;
  std::span<const int8_t> upcoming;
  int64_t fetched_by_tile;
};

template <Operands kOperands, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Tiles& tiles, int64_t row, int64_t last_row) {
  constexpr int kUnrolled = kHasDotProducts ? 4 : 1, kStepBytes = kColumns * 4;
  const int64_t stride = tiles.sums.stride, length = tiles.a.steps * 4;
  const Ints ones = SplatInt(0x10001);
  for (; row < last_row; row += kRows) {
    const int64_t fetched = std::min<int64_t>(tiles.fetched_by_tile, std::ssize(tiles.upcoming));
    for (int64_t at = 0; at < fetched; at += 64) __builtin_prefetch(&tiles.upcoming[at], 0, 2);
    tiles.upcoming = tiles.upcoming.subspan(fetched);

    const uint8_t* a[kRows];
    Ints sums[kRows][kVectors];
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      a[i] = tiles.a.data + tiles.a.offsets[row + i];
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
    }
    const uint8_t* b = tiles.panel;
    for (int64_t at : tiles.a.taps) {
      const int64_t end = at + length;
      for (const int64_t whole = end - length % (4 * kUnrolled); at != whole; at += 4 * kUnrolled) {
        SARD_UNROLL for (int u = 0; u < kUnrolled; ++u, b += kStepBytes) {
          Step<kOperands>(a, at + 4 * u, b, ones, sums);
        }
      }
      for (; kUnrolled > 1 && at != end; at += 4, b += kStepBytes)
        Step<kOperands>(a, at, b, ones, sums);
    }
    int32_t* c = tiles.sums.data + row * stride;
    if (tiles.sums.accumulates) {
      SARD_UNROLL for (int i = 0; i < kRows; ++i) {
        SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] += LoadInts(c + i * stride + j * kLanes);
        }
      }
    }
    SARD_UNROLL for (int i = 0; i < kRows; ++i, c += stride) {
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) StoreInts(sums[i][j], c + j * kLanes);
    }
  }
}

template <Operands kOperands>
void MultiplyRows(const StagedRows& a, const void* panel, const Sums& sums,
                  std::span<const int8_t> upcoming) {
  const int64_t rows = std::ssize(a.offsets);
  Tiles tiles = {a, static_cast<const uint8_t*>(panel), sums, upcoming,
                 FetchedByTile(upcoming, rows / kRowsOfTile)};
  int64_t row = 0;
  if constexpr (kLanes > 1) {
    row = rows - rows % kRowsOfTile;
    tiles.sums.columns > kLanes ? MultiplyTiles<kOperands, kRowsOfTile, 2>(tiles, 0, row)
                                : MultiplyTiles<kOperands, kRowsOfTile, 1>(tiles, 0, row);
    if (rows - row >= 4) {
      MultiplyTiles<kOperands, 4, 2>(tiles, row, row + 4);
      row += 4;
    } else if (rows - row >= 2) {
      MultiplyTiles<kOperands, 2, 2>(tiles, row, row + 2);
      row += 2;
    }
  }
  if (row < rows) MultiplyTiles<kOperands, 1, 2>(tiles, row, rows);
}

// A row's sums stay in registers for all the neighbouring items that it has.
template <int kPanels>
void AddExcessTo(std::span<const Excess> excess, int64_t first_row, const int8_t* panels,
                 int64_t panel_size, const Sums& sums) {
  const Ints signs[] = {SplatInt(-1), SplatInt(0x10001)};
  const auto [data, stride, columns, accumulates] = sums;
  for (auto item = excess.begin(); item != excess.end();) {
    const int64_t row = item->row;
    int32_t* const to = data + (row - first_row) * stride;
    Ints totals[2 * kPanels];
    SARD_UNROLL for (int j = 0; j < 2 * kPanels; ++j) totals[j] = LoadInts(to + j * kLanes);
    for (; item != excess.end() && item->row == row; ++item) {
      const Vec bytes = SplatWord(&item->bytes);
      const Ints sign = signs[item->sign > 0];
      SARD_UNROLL for (int j = 0; j < 2 * kPanels; ++j) {
        const auto* b = reinterpret_cast<const Ints*>(panels + item->at + j / 2 * panel_size);
        AddLimitedQuads<true>(totals[j], bytes, b[j % 2], sign);
      }
    }
    SARD_UNROLL for (int j = 0; j < 2 * kPanels; ++j) StoreInts(totals[j], to + j * kLanes);
  }
}

HWY_INLINE Shorts LoadWidened(const int8_t* from) {
  return hn::PromoteTo(ShortTag(), hn::LoadU(hn::Rebind<int8_t, ShortTag>(), from));
}

// The transforms along one axis, for the points 0, 1, -1, 2, -2 and infinity. The pixels' grows a
// number 10 times at most and the weights' 7 times, so after two axes both still fit in 16 bits.
HWY_INLINE void TransformPixels(Shorts (&d)[6]) {
  const Shorts even = d[4] - d[2], odd = d[3] - d[1];
  const Shorts near_even = d[4] - hn::ShiftLeft<2>(d[2]), near_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  d[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even;
  d[5] = d[5] - d[3] - hn::ShiftLeft<2>(odd);
  d[1] = near_even + near_odd;
  d[2] = near_even - near_odd;
  d[3] = even + odd + odd;
  d[4] = even - odd - odd;
}

// The weights' transform leaves out the factors 1/4, -1/6, -1/6, 1/24, 1/24 and 1. This has them,
// times 24. Unsigned numbers wrap.
using WordTag = hn::RebindToUnsigned<Tag>;
using Words = hn::Vec<WordTag>;
HWY_INLINE void Untransform(Words (&m)[6]) {
  const Words near_even = hn::ShiftLeft<2>(m[1] + m[2]), near_odd = hn::ShiftLeft<2>(m[1] - m[2]);
  const Words even = m[3] + m[4], odd = m[3] - m[4];
  m[0] = m[0] * hn::Set(WordTag(), 6) + even - near_even;
  m[1] = odd + odd - near_odd;
  m[2] = hn::ShiftLeft<2>(even) - near_even;
  m[3] = m[5] * hn::Set(WordTag(), 24) + hn::ShiftLeft<3>(odd) - near_odd;
}

}  // namespace

ByteTile BestByteTile([[maybe_unused]] bool may_limit) {
  // This many steps of a panel stay in the L1 cache.
  constexpr int64_t kSteps = 256;
  const auto shape = [](std::string_view name, int depth) {
    return Tile{name, kRowsOfTile, kColumns, depth, kSteps * depth, int64_t{4} * depth, INT32_MAX};
  };
  if constexpr (kMayLimit) {
    if (may_limit && !MultipliesBytes())
      return {shape("limited bytes", 4), {1, 0, true}, MultiplyRows<kLimitedQuads>};
  }
  if constexpr (kHasDotProducts) {
    if (!MultipliesBytes()) return {shape("16-bit pairs", 2), {2, 128}, MultiplyRows<kPairs>};
  }
#if HWY_TARGET == HWY_NEON
  if (ThisProcessor().int8_matrix) return ByteMatrixTile();
  return {shape("sdot", 4), {1, 128}, MultiplyRows<kQuads>};
#else
  return {shape(kHasDotProducts ? "VNNI" : "bytes", 4), {1, 0}, MultiplyRows<kQuads>};
#endif
}

void StageRuns(const ByteRuns& runs, const Int8Form& form, uint8_t* target) {
  const bool joined = runs.stride == runs.length;
  const int64_t count = joined ? 1 : runs.count, length = runs.length * (joined ? runs.count : 1);
  const auto flip = static_cast<int8_t>(runs.flip ^ form.centre);
  for (int64_t run = 0; run < count; ++run, target += length * form.width) {
    const auto* from = reinterpret_cast<const int8_t*>(runs.data + run * runs.stride);
    int64_t i = 0;
    if (form.width == 1) {
      const hn::ScalableTag<int8_t> d;
      constexpr int kBytes = static_cast<int>(hn::MaxLanes(d));
      auto* to = reinterpret_cast<int8_t*>(target);
      for (; i + kBytes <= length; i += kBytes)
        hn::StoreU(hn::LoadU(d, from + i) ^ hn::Set(d, flip), d, to + i);
      for (; i < length; ++i) to[i] = static_cast<int8_t>(from[i] ^ flip);
    } else {
      auto* to = reinterpret_cast<int16_t*>(target);
      for (; i + kShorts <= length; i += kShorts)
        hn::StoreU(LoadWidened(from + i) ^ hn::Set(ShortTag(), flip), ShortTag(), to + i);
      for (; i < length; ++i) to[i] = static_cast<int16_t>(from[i] ^ flip);
    }
  }
}

void WidenWeights(const int8_t* weights, int64_t count, int16_t* target) {
  for (int64_t i = 0; i < count; i += 2 * kShorts) {
    __builtin_prefetch(weights + i + 1024);  // The hardware's own prefetch stops at each page.
    hn::StoreU(LoadWidened(weights + i), ShortTag(), target + i);
    hn::StoreU(LoadWidened(weights + i + kShorts), ShortTag(), target + i + kShorts);
  }
}

int64_t LimitBytes([[maybe_unused]] uint8_t* staged, [[maybe_unused]] int64_t size,
                   [[maybe_unused]] uint8_t base, [[maybe_unused]] Excess* excess) {
  int64_t count = 0;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const __m256i bases = _mm256_set1_epi8(static_cast<char>(base)), zero = _mm256_setzero_si256();
  for (int64_t at = 0; at < size; at += 32) {
    auto* const place = reinterpret_cast<__m256i*>(staged + at);
    const __m256i x = _mm256_loadu_si256(place);
    const __m256i lacking = _mm256_subs_epu8(bases, x), left = _mm256_subs_epu8(x, bases);
    const __m256i too_large =
        _mm256_cmpgt_epi16(_mm256_maddubs_epi16(left, _mm256_set1_epi8(1)), _mm256_set1_epi16(256));
    const __m256i tops =
        _mm256_and_si256(_mm256_and_si256(left, too_large), _mm256_set1_epi8(-128));
    _mm256_storeu_si256(place, _mm256_xor_si256(left, tops));
    const auto flags = [&](__m256i words) HWY_ATTR {
      return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(words, zero))) ^ 0xFF;
    };
    const int inside = size - at < 32 ? (1 << (size - at) / 4) - 1 : 0xFF;
    int changed = flags(_mm256_or_si256(lacking, tops)) & inside;
    if (changed == 0) continue;
    uint32_t words[2][8];
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(words[0]), lacking);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(words[1]), tops);
    for (; changed != 0; changed &= changed - 1) {
      const int i = __builtin_ctz(changed);
      SARD_UNROLL for (int side = 0; side < 2; ++side) {
        excess[count] = {words[side][i], 2 * side - 1, at + 4 * i};
        count += words[side][i] != 0;
      }
    }
  }
#endif
  return count;
}

void AddExcess(std::span<const Excess> excess, int64_t first_row, const int8_t* panels,
               int64_t panel_size, const Sums& sums) {
  if constexpr (kMayLimit) {
    for (int64_t c = 0, count = 0; c < sums.columns; c += count * kColumns) {
      const int64_t left = (sums.columns - c + kColumns - 1) / kColumns;
      count = left >= 4 ? 4 : left >= 2 ? 2 : 1;
      (count == 4   ? AddExcessTo<4>
       : count == 2 ? AddExcessTo<2>
                    : AddExcessTo<1>)(excess, first_row, panels + c / kColumns * panel_size,
                                      panel_size, {sums.data + c, sums.stride});
    }
  }
}

void SubtractProducts(const int32_t* row_factors, int64_t rows, const int32_t* column_factors,
                      const Sums& sums) {
  for (int64_t c = 0; c < sums.columns; c += kLanes) {
    const Ints factors = LoadInts(column_factors + c);
    for (int64_t row = 0; row < rows; ++row) {
      int32_t* at = sums.data + row * sums.stride + c;
      StoreInts(LoadInts(at) - factors * SplatInt(row_factors[row * kColumns]), at);
    }
  }
}

void TransformInt8Tile(const uint8_t* pixels, int64_t line_stride, int64_t channels,
                       uint8_t* points, int64_t point_stride) {
  for (int64_t c = 0; kHasDotProducts && c < channels; c += kShorts) {
    Shorts lines[6][6];
    for (int y = 0; y < 6; ++y) {
      const auto* line = reinterpret_cast<const int16_t*>(pixels + y * line_stride) + c;
      Shorts d[6];
      SARD_UNROLL for (int x = 0; x < 6; ++x) d[x] = hn::LoadU(ShortTag(), line + x * channels);
      TransformPixels(d);
      SARD_UNROLL for (int x = 0; x < 6; ++x) lines[x][y] = d[x];
    }
    for (int x = 0; x < 6; ++x) {
      Shorts d[6];
      SARD_UNROLL for (int y = 0; y < 6; ++y) d[y] = lines[x][y];
      TransformPixels(d);
      SARD_UNROLL for (int y = 0; y < 6; ++y) {
        hn::StoreU(d[y], ShortTag(),
                   reinterpret_cast<int16_t*>(points + (y * 6 + x) * point_stride) + c);
      }
    }
  }
}

void TransformInt8Weights(const int8_t* weights, int64_t tap_stride, int64_t count, int row,
                          int16_t* points) {
  constexpr int16_t kPoints[] = {0, 1, -1, 2, -2, 0};
  const Shorts point = hn::Set(ShortTag(), kPoints[row]);
  const bool is_edge = kPoints[row] == 0;
  if (row == 5) weights += 6 * tap_stride;
  for (int64_t i = 0; kHasDotProducts && i < count; i += kShorts) {
    Shorts g[3];
    SARD_UNROLL for (int x = 0; x < 3; ++x) g[x] = LoadWidened(weights + x * tap_stride + i);
    if (!is_edge) {
      SARD_UNROLL for (int x = 0; x < 3; ++x) {
        const int8_t* below = weights + (x + 3) * tap_stride + i;
        g[x] += point * (LoadWidened(below) + point * LoadWidened(below + 3 * tap_stride));
      }
    }
    const Shorts near = g[0] + g[2], far = g[0] + hn::ShiftLeft<2>(g[2]), twice = g[1] + g[1];
    const Shorts results[] = {g[0], near + g[1], near - g[1], far + twice, far - twice, g[2]};
    SARD_UNROLL for (int x = 0; x < 6; ++x) {
      hn::StoreU(results[x], ShortTag(), points + x * count + i);
    }
  }
}

void UntransformInt8Tile(const int32_t* points, int64_t point_stride, const Sums& sums,
                         int64_t width) {
  const Words inverse_of_nine = hn::Set(WordTag(), 0x38E38E39);
  const auto [data, stride, columns, accumulates] = sums;
  for (int c = 0; kHasDotProducts && c < columns; c += kLanes) {
    Words lines[4][6];
    for (int x = 0; x < 6; ++x) {
      Words m[6];
      SARD_UNROLL for (int y = 0; y < 6; ++y) {
        m[y] = hn::BitCast(WordTag(), LoadInts(points + (y * 6 + x) * point_stride + c));
      }
      Untransform(m);
      SARD_UNROLL for (int y = 0; y < 4; ++y) lines[y][x] = m[y];
    }
    for (int y = 0; y < 4; ++y) {
      Words m[6];
      SARD_UNROLL for (int x = 0; x < 6; ++x) m[x] = lines[y][x];
      Untransform(m);
      SARD_UNROLL for (int x = 0; x < 4; ++x) {
        int32_t* to = data + (y * width + x) * stride + c;
        const Ints sum = hn::ShiftRight<6>(hn::BitCast(IntTag(), m[x] * inverse_of_nine));
        StoreInts(accumulates ? sum + LoadInts(to) : sum, to);
      }
    }
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

ByteTile BestByteTile(bool may_limit) { return SARD_DISPATCH(BestByteTile)(may_limit); }
void StageRuns(const ByteRuns& runs, const Int8Form& form, uint8_t* target) {
  SARD_DISPATCH(StageRuns)(runs, form, target);
}
void WidenWeights(const int8_t* weights, int64_t count, int16_t* target) {
  SARD_DISPATCH(WidenWeights)(weights, count, target);
}
int64_t LimitBytes(uint8_t* staged, int64_t size, uint8_t base, Excess* excess) {
  return SARD_DISPATCH(LimitBytes)(staged, size, base, excess);
}
void AddExcess(std::span<const Excess> excess, int64_t first_row, const int8_t* panels,
               int64_t panel_size, const Sums& sums) {
  SARD_DISPATCH(AddExcess)(excess, first_row, panels, panel_size, sums);
}
void TransformInt8Tile(const uint8_t* pixels, int64_t line_stride, int64_t channels,
                       uint8_t* points, int64_t point_stride) {
  SARD_DISPATCH(TransformInt8Tile)(pixels, line_stride, channels, points, point_stride);
}
void TransformInt8Weights(const int8_t* weights, int64_t tap_stride, int64_t count, int row,
                          int16_t* points) {
  SARD_DISPATCH(TransformInt8Weights)(weights, tap_stride, count, row, points);
}
void UntransformInt8Tile(const int32_t* points, int64_t point_stride, const Sums& sums,
                         int64_t width) {
  SARD_DISPATCH(UntransformInt8Tile)(points, point_stride, sums, width);
}
void SubtractProducts(const int32_t* row_factors, int64_t rows, const int32_t* column_factors,
                      const Sums& sums) {
  SARD_DISPATCH(SubtractProducts)(row_factors, rows, column_factors, sums);
}

}  // namespace sard::simd
#endif
