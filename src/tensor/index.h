// Walking over the positions of a shape.
#pragma once

#include <cstdint>

#include "sard/shape.h"

namespace sard {

// For an axis that a shape rule has checked.
constexpr int NormalizeAxis(int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// Steps `index` to the next position in row-major order. After the last, it returns false.
bool NextIndex(Shape& index, const Shape& shape);
int64_t Offset(const Shape& index, const Shape& strides);
// The strides with which a tensor of `shape` is read when it is broadcast to `rank` axes.
Shape BroadcastStrides(const Shape& shape, int rank);

// A shape seen as [outer, length, inner] around a run of axes. Each of the outer * inner rows has
// `length` elements.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis) : AxisSplit(shape, axis, axis + 1) {}
  AxisSplit(const Shape& shape, int first, int last)
      : outer(shape.Product(0, first)),
        length(shape.Product(first, last)),
        inner(shape.Product(last, shape.rank())) {}

  int64_t rows() const { return outer * inner; }
  int64_t At(int64_t row, int64_t k) const {
    return (row / inner * length + k) * inner + row % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace sard
