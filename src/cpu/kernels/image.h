#pragma once

#include <cstdint>

#include "ops/window.h"

namespace sard::cpu {

// One spatial axis of a window that has been placed on an image.
struct WindowAxis {
  int64_t input = 1, output = 1;
  int64_t kernel = 1, stride = 1, dilation = 1;
  int64_t pad_begin = 0, pad_end = 0;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
};

// An axis before the first is one of size 1.
inline WindowAxis AxisOf(const ops::WindowGeometry& geometry, int axis) {
  if (axis < 0) return {};
  return {geometry.input[axis],   geometry.output[axis],    geometry.kernel[axis],
          geometry.strides[axis], geometry.dilations[axis], geometry.pads_begin[axis],
          geometry.pads_end[axis]};
}

// The last two axes of a window. A signal is an image of one row.
struct Window2D {
  explicit Window2D(const ops::WindowGeometry& geometry)
      : y(AxisOf(geometry, geometry.rank() - 2)), x(AxisOf(geometry, geometry.rank() - 1)) {}

  WindowAxis y, x;
};

}  // namespace sard::cpu
