#include "tensor/index.h"

namespace sard {

bool NextIndex(Shape& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t Offset(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

Shape BroadcastStrides(const Shape& shape, int rank) {
  Shape strides = Shape::Filled(rank, 0);
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) strides[rank - shape.rank() + axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace sard
