#include "simd/float_tiles.h"

#include <algorithm>

#include "base/memory.h"
#include "simd/rounded_rows.h"

namespace sard::simd {
namespace {

constexpr int64_t kDecodedDepth = 2 * NarrowLayout::kLargestBlock;
// A row of words is a little longer than its pairs, so that rows do not share cache sets.
constexpr int64_t kBf16Depth = 2 * (FloatTile::kPackedStride - 16);

std::string_view NameOf(Narrow format) {
  constexpr std::string_view kNames[] = {"f32", "4-bit", "8-bit", "float16", "bfloat16"};
  return kNames[static_cast<int>(format)];
}

void MultiplyFloats(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c,
                    Upcoming upcoming) {
  MultiplyPanel(a, b.data, b.stride, epilogue, c, upcoming);
}

void MultiplyPairs(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c,
                   Upcoming upcoming) {
  MultiplyBf16(a, b.data, b.stride, epilogue, c, upcoming);
}

// The weights are decoded into the L1 cache, and multiplied there as floats.
void MultiplyDecoded(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c,
                     Upcoming upcoming) {
  alignas(kAlignment) float panel[kDecodedDepth * kWidestPanel];
  const int64_t width = PanelWidth();
  for (int64_t at = 0; at < c.columns; at += width) {
    DecodePanel(b.layout, b.data, at, a.depth, panel);
    MultiplyPanel(a, panel, width, epilogue.From(0, at),
                  {c.data + at, c.stride, c.rows, std::min(width, c.columns - at)}, upcoming);
  }
}

// The weights are decoded in registers, again for each row.
void MultiplyEachRow(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c,
                     Upcoming) {
  for (int64_t i = 0; i < c.rows; ++i) {
    MultiplyStrip(b.layout, a.data + i * a.stride, b.data, epilogue.From(i, 0),
                  c.data + i * c.stride, c.columns);
  }
  if (epilogue.activation.kind != Activation::kIdentity)
    Activate(epilogue.activation, {c.data, c.stride}, c);
}

}  // namespace

FloatTile BestTile(const NarrowLayout& weights) {
  const int columns = PanelWidth();
  if (weights.format == Narrow::kNone)
    return {{"f32", kTileRows, columns, 1, kDepthBlock, 16}, MultiplyFloats};
  if (weights.format == Narrow::kBFloat16 && weights.may_round) {
    return {{"bf16 pairs", kTileRows, columns, 2, kBf16Depth, 16, FloatTile::kPackedRows},
            MultiplyPairs,
            RoundToPairs};
  }
  return {
      {NameOf(weights.format), kTileRows, columns, 1, kDecodedDepth, NarrowLayout::kLargestBlock},
      MultiplyDecoded};
}

FloatTile BestTile(const NarrowLayout& weights, int64_t plain_rows) {
  constexpr int kFewRows = 4;
  if (const std::optional<FloatTile> rounded = RoundedRowsTile(weights)) return *rounded;
  if (weights.format == Narrow::kNone || plain_rows > kFewRows) return BestTile(weights);
  return {{NameOf(weights.format), 1, static_cast<int>(weights.width), 1, FloatTile::kWholeDepth, 1,
           FloatTile::kPreparedRows},
          MultiplyEachRow,
          nullptr,
          PadRow};
}

}  // namespace sard::simd
