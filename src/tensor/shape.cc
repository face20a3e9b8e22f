#include "sard/shape.h"

#include <algorithm>

#include "base/format.h"

namespace sard {

Shape::Shape(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) push_back(size);
}

Shape Shape::Filled(int rank, int64_t size) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(size);
  return shape;
}

void Shape::push_back(int64_t size) {
  if (rank_ < static_cast<int>(local_.size())) {
    local_[rank_] = size;
  } else {
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(size);
  }
  ++rank_;
}

int64_t Shape::Product(int first, int last) const {
  // Zeros are set aside, so that no part of a valid shape's product can overflow either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : std::span(begin() + first, begin() + last)) {
    if (size < 0) Fail<ShapeError>("the shape {} has a negative size. Sizes are 0 or more.", *this);
    empty |= size == 0;
    if (size > 0 && __builtin_mul_overflow(product, size, &product)) {
      Fail<LimitError>("the shape {} is too large: its element count overflows 64 bits.", *this);
    }
  }
  return empty ? 0 : product;
}

Shape Shape::Slice(int first, int last) const {
  return Shape(std::span(begin() + first, begin() + last));
}

Shape Shape::Strides() const {
  NumElements();  // Refuses sizes whose product overflows.
  Shape strides = Filled(rank_, 1);
  for (int axis = rank_ - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * (*this)[axis];
  return strides;
}

bool Shape::operator==(const Shape& other) const {
  return std::equal(begin(), end(), other.begin(), other.end());
}

std::string ToString(const Shape& shape) { return ToString(shape.ToVector()); }

}  // namespace sard
