// The right-hand side of a matrix product, packed for the vector loops.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "sard/stored_tensor.h"
#include "simd/narrow.h"

namespace sard::cpu {

class CodedMatrix;

// A [depth, columns] matrix, cut into panels of columns. Each panel is row-major, so that a product
// reads it straight through. The last is padded with zeros to a whole number of vectors.
struct Matrix {
  Matrix() = default;
  Matrix(int64_t depth, int64_t columns, float* data = nullptr)
      : data(data),
        depth(depth),
        columns(columns),
        panel_width(simd::PanelWidth()),
        padded_columns(RoundUp(columns, simd::Lanes())) {}
  // Here the panels are strips, and `data` holds their words.
  Matrix(int64_t depth, int64_t columns, const simd::NarrowLayout& narrow)
      : depth(depth),
        columns(columns),
        panel_width(narrow.width),
        padded_columns(RoundUp(columns, narrow.width)),
        narrow(narrow) {}

  bool is_narrow() const { return narrow.format != simd::Narrow::kNone; }
  float* Strip(int64_t p) const { return data + p * narrow.Offset(narrow.depth); }

  int64_t size() const {
    return is_narrow() ? panels() * narrow.Offset(narrow.depth) : depth * padded_columns;
  }
  int64_t panels() const { return DivideUp(columns, panel_width); }
  float* Panel(int64_t p) const { return data + p * panel_width * depth; }
  int64_t Columns(int64_t p) const { return std::min(panel_width, columns - p * panel_width); }
  int64_t Stride(int64_t p) const {
    return std::min(panel_width, padded_columns - p * panel_width);
  }
  // Matrices of one shape lie one after another.
  Matrix Item(int64_t index) const {
    Matrix item = *this;
    item.data += index * size();
    return item;
  }

  // Each fills a part from a source that need not be aligned. Strides count floats.
  void PackRows(const void* source, int64_t stride, int64_t first_row, int64_t last_row) const;
  // Here the source has the matrix's columns as its rows.
  void PackTransposed(const void* source, int64_t stride, int64_t panel) const;

  float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t panel_width = 0;
  int64_t padded_columns = 0;
  simd::NarrowLayout narrow;
};

struct NarrowOptions {
  bool transposed;  // Whether the source's rows are the columns.
  bool may_round;
  // A transposed source may be [items, columns, channels, taps], as for FromColumns.
  int64_t items = 1;
  int64_t taps = 1;
};

// The size of the pieces, if `total` is cut evenly into the fewest that are at most `limit`.
inline int64_t EvenPiece(int64_t total, int64_t limit, int64_t multiple = 1) {
  return RoundUp(DivideUp(total, DivideUp(total, std::max(limit, multiple))), multiple);
}

// Uninitialised memory for packed weights.
std::shared_ptr<std::byte> AllocateWeights(int64_t bytes);

// Packed weights, with their memory. Packing gives back the mapped pages that it has read, so a
// weight is never held twice.
class PackedWeights {
 public:
  PackedWeights() = default;

  // From [depth, columns].
  static PackedWeights FromRows(const Bytes& source, int64_t depth, int64_t columns,
                                ThreadPool& pool);
  // From [items, columns, channels, taps], as convolutions and recurrent layers store theirs. Each
  // item becomes a matrix whose depth runs over the taps, and within each over the channels.
  static PackedWeights FromColumns(const Bytes& source, int64_t items, int64_t columns,
                                   int64_t channels, int64_t taps, ThreadPool& pool);
  // The result is as narrow as the source, or bfloat16 if that is float.
  static PackedWeights FromCodes(const CodedMatrix& source, const NarrowOptions& options,
                                 ThreadPool& pool);

  const Matrix& matrix() const { return matrix_; }

 private:
  PackedWeights(int64_t items, const Matrix& shape);

  Matrix matrix_;
  std::shared_ptr<std::byte> memory_;
};

// The elements, or zeros if there is no tensor, padded to whole panels.
std::vector<float> PackBias(const StoredTensor* bias, int64_t size);

}  // namespace sard::cpu
