// The right-hand side of a matrix product, packed for the vector loops.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "simd/narrow.h"

namespace sard::cpu {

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

  int64_t size() const {
    return is_narrow() ? panels() * narrow.Offset(narrow.depth) : depth * padded_columns;
  }
  int64_t panels() const { return DivideUp(columns, panel_width); }
  // Where a step lies in a whole panel.
  int64_t Offset(int64_t step) const {
    return is_narrow() ? narrow.Offset(step) : step * panel_width;
  }
  float* Panel(int64_t p) const { return data + p * Offset(is_narrow() ? narrow.depth : depth); }
  float* At(int64_t p, int64_t step) const {
    return Panel(p) + (is_narrow() ? narrow.Offset(step) : step * Stride(p));
  }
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

  // Each fills a part from a source that need not be aligned. Strides count floats. The source may
  // lack its first `skipped` rows.
  void PackRows(const void* source, int64_t stride, int64_t first_row, int64_t last_row,
                int64_t skipped = 0) const;
  // Here the source has the matrix's columns as its rows. Each runs over [channels, taps], and the
  // depth over [taps, channels].
  void PackTransposed(const void* source, int64_t stride, int64_t panel, int64_t taps = 1,
                      int64_t skipped = 0) const;

  float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t panel_width = 0;
  int64_t padded_columns = 0;
  simd::NarrowLayout narrow;
};

// Where a float lies in a source that need not be aligned.
inline const char* FloatAt(const void* source, int64_t index) {
  return static_cast<const char*>(source) + index * sizeof(float);
}

// The size of the pieces, if `total` is cut evenly into the fewest that are at most `limit`.
inline int64_t EvenPiece(int64_t total, int64_t limit, int64_t multiple = 1) {
  return RoundUp(DivideUp(total, DivideUp(total, std::max(limit, multiple))), multiple);
}

}  // namespace sard::cpu
