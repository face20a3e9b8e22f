// The one order in which products of every type pass over their operands.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/partition.h"
#include "cpu/matrix/matrix.h"
#include "simd/tile.h"

namespace sard::cpu {

// What a tile multiplies in one call: a block of rows of A, by some steps of one panel of B.
struct Piece {
  Interval rows, columns;
  Interval steps;           // Counted through all of A's taps, so they are rows of B.
  Interval taps, in_a_tap;  // The same steps, as A has them.
  int64_t panel;
  const float* b;  // The panel, at the first step.
  simd::Upcoming upcoming;
};

// Each panel passes over a block of A, which stays in the cache. The blocks of the depth follow
// from the tile alone, so no choice of rows or columns changes a result.
void ForEachPiece(const simd::Tile& tile, const Matrix& b, int64_t taps, Interval rows,
                  Interval columns, FunctionRef<void(const Piece&)> multiply);

}  // namespace sard::cpu
