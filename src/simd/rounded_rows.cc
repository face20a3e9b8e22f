#include "simd/rounded_rows.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "base/processor.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rounded_rows.cc"
#include <hwy/foreach_target.h>

#include "simd/int8-inl.h"
#include "simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
namespace {

// Steps that are rounded together. Half of them go to a lane of int16, which 16 * 15 * 127 fits.
constexpr int kLongestRun = 32;
// With 16 registers, 4 rows by 2 vectors take 8 for sums and 4 for the halves of the words.
constexpr int kRowsAtOnce = 4, kVectorsAtOnce = HWY_TARGET == HWY_AVX3 ? 4 : 2;

// A row of int8 is followed by these for each run.
struct BlockNotes {
  float sum;   // Of the steps, by which the zero point is taken out.
  float unit;  // What 1 stands for.
};

// Language models have a few huge activations, which would make their whole run coarse. Those are
// taken out and multiplied as floats. Their list ends the prepared row, and a value of 0 ends it.
struct Outlier {
  float value;
  int32_t step;
  int64_t header;  // Where its block starts in a strip.
};

int64_t StartOfOutliers(const NarrowLayout& layout) {
  return layout.depth + 2 * layout.depth / kUnit;
}

void AddOutliers(const NarrowLayout& layout, const float* row, const float* strip, float* totals) {
  const int64_t header_size = layout.HeaderSize();
  for (const float* at = row + StartOfOutliers(layout); *at != 0;
       at += sizeof(Outlier) / sizeof(float)) {
    Outlier outlier = {};
    std::memcpy(&outlier, at, sizeof(outlier));
    const float* header = strip + outlier.header;
    const float* line = header + header_size + (outlier.step & (layout.block - 1)) / kUnit * kStrip;
    Vec zeros[kVectors];
    LoadZeroPoints(layout, header, zeros);
    SARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Words codes = ShiftDown(Bits(Load(line + v * kLanes)), outlier.step % kUnit * 4);
      const Vec weights = (Number(codes & Word(0xF)) - zeros[v]) * LoadScales(layout, header, v);
      Store(hn::MulAdd(weights, Splat(outlier.value), Load(totals + v * kLanes)),
            totals + v * kLanes);
    }
  }
}

// Adds the products of unsigned codes and signed bytes: four to each 32 bits with a dot product,
// and otherwise two to each 16. The totals are exact, and so the same, either way.
template <bool kDot>
HWY_INLINE void AddByteProducts(Ints& sum, Words codes, Words a) {
  if constexpr (kDot) return AddQuads(sum, FromBits(codes), a);
#if HWY_TARGET != HWY_SSE4
  decltype(sum.raw) total = sum.raw, product;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
               : "+v"(total), "=&v"(product)
               : "v"(codes.raw), "v"(a.raw));
  sum.raw = total;
#endif
}

// One mask picks a word's even steps, so a row has a word of those, and then one of the odd.
template <bool kDot, int kRows, int kWidth>
HWY_INLINE void AddLine(const float* a, int64_t stride, const float* line,
                        Ints (&sums)[kRows][kWidth]) {
  Words codes[2][kWidth];
  SARD_UNROLL for (int v = 0; v < kWidth; ++v) {
    Words words = Bits(Load(line + v * kLanes));
    asm("" : "+v"(words.raw));  // Or GCC loads them twice.
    codes[0][v] = words & Word(0x0F0F0F0F);
    codes[1][v] = ShiftDown(words, 4) & Word(0x0F0F0F0F);
  }
  SARD_UNROLL for (int half = 0; half < 2; ++half) {
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      const Words bytes = Bits(Splat(a[i * stride + half]));
      SARD_UNROLL for (int v = 0; v < kWidth; ++v)
          AddByteProducts<kDot>(sums[i][v], codes[half][v], bytes);
    }
  }
}

// For kWidth vectors of a strip, from kFirst on. The rows of `totals` are a strip wide.
template <bool kDot, int kRows, int kWidth, int kFirst>
HWY_NOINLINE void SumTile(const NarrowLayout& given, const float* a, int64_t stride,
                          const float* line, float* totals) {
  const NarrowLayout layout = given;
  const float* notes = a + layout.depth;
  const int64_t header_size = layout.HeaderSize(), run = std::min(layout.block, kLongestRun);
  const float* const last = a + layout.depth / 4;
  const float* header = line;
  SARD_UNROLL for (int i = 0; i < kRows * kWidth; ++i) {
    Store(Splat(0), totals + i / kWidth * kStrip + (kFirst + i % kWidth) * kLanes);
  }
  for (int64_t k = 0; a != last; k += run, notes += sizeof(BlockNotes) / sizeof(float)) {
    if ((k & (layout.block - 1)) == 0) {
      header = line;
      line += header_size;
      if (kFirst == 0) PrefetchAfter<kRows == 1>(header);
    }
    Ints sums[kRows][kWidth];
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      SARD_UNROLL for (int v = 0; v < kWidth; ++v) sums[i][v] = SplatInt(0);
    }
    const float* const end = std::min(a + run / 4, last);
    do {
      if (kFirst == 0) PrefetchAfter<kRows == 1>(line);
      AddLine<kDot>(a, stride, line + kFirst * kLanes, sums);
      line += kStrip;
    } while ((a += 2) != end);
    Vec zeros[kVectors];
    LoadZeroPoints(layout, header, zeros);
    Vec scales[kWidth];
    SARD_UNROLL for (int v = 0; v < kWidth; ++v) scales[v] = LoadScales(layout, header, kFirst + v);
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      const auto& note = *reinterpret_cast<const BlockNotes*>(notes + i * stride);
      const Vec row_sum = Splat(note.sum), unit = Splat(note.unit);
      SARD_UNROLL for (int v = 0; v < kWidth; ++v) {
        const Vec sum = Number(kDot ? sums[i][v] : DotOfPairs(sums[i][v], SplatInt(0x10001)));
        const int at = (kFirst + v) * kLanes;
        Store(hn::MulAdd(hn::NegMulAdd(zeros[kFirst + v], row_sum, sum), scales[v] * unit,
                         Load(totals + i * kStrip + at)),
              totals + i * kStrip + at);
      }
    }
  }
}

template <bool kDot>
void Multiply(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c, Upcoming) {
  for (int64_t row = 0; row < c.rows;) {
    const int rows = c.rows - row >= kRowsAtOnce ? kRowsAtOnce : 1;
    const float* const from = a.data + row * a.stride;
    for (int i = 0; i < rows; ++i) {
      for (int at = 0; at < kStrip; at += 16)
        __builtin_prefetch(c.data + (row + i) * c.stride + at);
    }
    float totals[kRowsAtOnce * kStrip];
    if (rows == 1) {
      SumTile<kDot, 1, kVectors, 0>(b.layout, from, 0, b.data, totals);
    } else {
      SumTile<kDot, kRowsAtOnce, kVectorsAtOnce, 0>(b.layout, from, a.stride, b.data, totals);
      if constexpr (kVectorsAtOnce < kVectors)
        SumTile<kDot, kRowsAtOnce, 2, 2>(b.layout, from, a.stride, b.data, totals);
    }
    for (int i = 0; i < rows; ++i, ++row) {
      AddOutliers(b.layout, from + i * a.stride, b.data, totals + i * kStrip);
      Finish(totals + i * kStrip, epilogue.From(row, 0).addend, epilogue.bias,
             c.data + row * c.stride, c.columns);
    }
  }
  if (epilogue.activation.kind != Activation::kIdentity)
    simd::Activate(epilogue.activation, {c.data, c.stride}, c);
}

// Scales a run to the range of int8.
BlockNotes RoundToBytes(const float* a, int64_t count, float* words) {
  Vec largest = Splat(0), sum = largest;
  for (int64_t k = 0; k < count; k += kLanes) {
    largest = hn::Max(largest, hn::Abs(LoadFirst(a + k, count - k)));
  }
  const float unit = std::max(hn::GetLane(hn::MaxOfLanes(Tag(), largest)) / 127, 0x1p-120F);
  int8_t bytes[kLongestRun];
  for (int64_t k = 0; k < count; k += kLanes) {
    const Vec x = LoadFirst(a + k, count - k);
    const Words whole = hn::NearestInt(x * Splat(1 / unit));
    const hn::Rebind<int8_t, Tag> d;
    hn::StoreU(hn::DemoteTo(d, whole), d, bytes + k);
    sum += hn::MulAdd(x, Splat(0), Number(whole));  // A step that is not finite makes it NaN.
  }
  constexpr int8_t kEvenThenOdd[kUnit] = {0, 2, 4, 6, 1, 3, 5, 7};
  const hn::Full64<int8_t> d;
  for (int64_t k = 0; k < count; k += kUnit) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, bytes + k), hn::LoadU(d, kEvenThenOdd)), d,
               reinterpret_cast<int8_t*>(words) + k);
  }
  return {Sum(sum), unit};
}

// Each is over this many times the mean size, so there are at most a row's steps divided by that.
void TakeOutOutliers(const NarrowLayout& layout, float* row) {
  constexpr float kRatio = 16;
  Vec sizes = Splat(0);
  for (int64_t k = 0; k < layout.depth; k += kLanes)
    sizes += hn::Abs(LoadFirst(row + k, layout.depth - k));
  const float least = std::max(Sum(sizes) / static_cast<float>(layout.depth) * kRatio, FLT_MIN);
  float* list = row + StartOfOutliers(layout);
  for (int64_t k = 0; k < layout.depth; k += kLanes) {
    if (hn::AllFalse(Tag(), hn::Abs(LoadFirst(row + k, layout.depth - k)) > Splat(least))) continue;
    for (int64_t step = k; step < std::min<int64_t>(k + kLanes, layout.depth); ++step) {
      if (!(std::abs(row[step]) > least)) continue;
      const Outlier outlier = {std::exchange(row[step], 0.0F), static_cast<int32_t>(step),
                               layout.Offset(step & -layout.block)};
      std::memcpy(list, &outlier, sizeof(outlier));
      list += sizeof(outlier) / sizeof(float);
    }
  }
  *list = 0;
}

void Prepare(const NarrowLayout& layout, const float* a, int64_t depth, float* prepared) {
  PadRow(layout, a, depth, prepared);
  TakeOutOutliers(layout, prepared);
  auto* notes = reinterpret_cast<BlockNotes*>(prepared + layout.depth);
  const int64_t run = std::min(layout.block, kLongestRun);
  for (int64_t k = 0; k < layout.depth; k += run) {
    *notes++ = RoundToBytes(prepared + k, std::min(run, layout.depth - k), prepared + k / 4);
  }
}

}  // namespace

std::optional<FloatTile> BestRoundedTile() {
  const auto tile = [](std::string_view name, decltype(FloatTile::multiply) multiply) {
    return FloatTile{{name, kRowsAtOnce, kVectorsAtOnce * kLanes, 4, FloatTile::kWholeDepth, 1,
                      FloatTile::kPreparedRows},
                     multiply,
                     nullptr,
                     Prepare};
  };
  // The oldest target spells the dot product out, so that any machine can test that path.
  if constexpr (HWY_TARGET != HWY_SSE4) {
    const Processor& processor = ThisProcessor();
    if (!(HWY_TARGET == HWY_AVX3 ? processor.avx512_vnni : processor.avx_vnni))
      return tile("4-bit by int8", Multiply<false>);
  }
  return tile("4-bit by int8", Multiply<true>);
}
#else
std::optional<FloatTile> BestRoundedTile() { return std::nullopt; }
#endif
}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

std::optional<FloatTile> RoundedRowsTile(const NarrowLayout& weights) {
  if (!weights.may_round || weights.format != Narrow::kCodes4) return std::nullopt;
  return SARD_DISPATCH(BestRoundedTile)();
}

}  // namespace sard::simd
#endif
