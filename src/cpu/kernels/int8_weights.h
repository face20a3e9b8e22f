#pragma once

#include <span>

#include "cpu/kernels/int8.h"
#include "cpu/matrix/packed_weights.h"

namespace sard::cpu {

// The weights of a product as signed bytes, in panels of [taps, steps, columns, bytes of a step].
// A tap is a row of the window, or one place in it if its columns are dilated.
class Int8Weights {
 public:
  // It also gives the epilogue its totals.
  Int8Weights(const Request& request, Int8Epilogue& epilogue);

  int64_t panel_size() const { return taps * steps * tile.columns * tile.depth; }
  Matrix Group(int64_t group) const { return packed_.matrix().Item(group); }
  // That of this column of this group.
  const int8_t* Panel(int64_t group, int64_t column) const {
    return reinterpret_cast<const int8_t*>(Group(group).Panel(column / tile.columns));
  }
  // As much of that size as there is from `start` on.
  std::span<const int8_t> From(const int8_t* start, int64_t size) const {
    return {start, static_cast<size_t>(std::clamp<int64_t>(Panel(groups, 0) - start, 0, size))};
  }
  // If some zero point is not 0: a column of ones, which sums the rows of A.
  const Matrix* Ones() const { return zeros.empty() ? nullptr : &ones_.matrix(); }

  simd::ByteTile tile = simd::BestByteTile(false);
  bool suits_winograd = false;  // If the image is large enough.
  int64_t groups = 1;
  int64_t channels = 0, columns = 0;  // Of one group.
  int64_t taps = 1, steps = 0;
  int64_t places_in_tap = 1;
  std::vector<int32_t> zeros;  // Of the signed bytes. Empty if all are 0.

 private:
  struct Packed {
    PackedWeights weights;
    std::vector<int64_t> totals;  // Of each column's signed bytes.
  };

  Matrix ShapeOf(int64_t count) const;
  // Where each of a column's weights goes in its panel, in the order in which the source has them.
  std::vector<int64_t> Targets(int64_t depth) const;
  Packed Pack(const StoredTensor& source, bool by_rows, ThreadPool& pool) const;

  PackedWeights packed_, ones_;
};

}  // namespace sard::cpu
