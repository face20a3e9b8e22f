// The tiles whose sums are floats, one for each form of the weights.
#pragma once

#include "simd/narrow.h"
#include "simd/tile.h"

namespace sard::simd {

// A panel of B, from the step where a block starts.
struct Panel {
  const float* data;
  int64_t stride;
  const NarrowLayout& layout;
};

struct FloatTile : Tile {
  // The words that `pack` may write: block_rows of this stride.
  static constexpr int64_t kPackedRows = 48, kPackedStride = 272;
  // With `prepare`, a whole strip stays in the cache while a block of rows passes over it.
  static constexpr int64_t kWholeDepth = int64_t{1} << 40, kPreparedRows = 64;

  // C = epilogue(A * B), for at most one panel.
  void (*multiply)(const Rows& a, const Panel& b, const Epilogue& epilogue, const Block& c,
                   Upcoming upcoming);
  // Unless A is read in place, one of these gives it the form that `multiply` reads. The first
  // takes a block just before its use. The second takes a whole row, once for all panels.
  void (*pack)(const Rows& a, int64_t first_row, int64_t first, int64_t last,
               const Block& words) = nullptr;
  void (*prepare)(const NarrowLayout& layout, const float* a, int64_t depth,
                  float* prepared) = nullptr;
};

// For any rows of A.
FloatTile BestTile(const NarrowLayout& weights);
// For this many that have one tap and no offsets.
FloatTile BestTile(const NarrowLayout& weights, int64_t plain_rows);

}  // namespace sard::simd
