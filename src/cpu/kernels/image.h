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

// A window over one or two axes. A signal is an image of one row.
struct Window2D {
  explicit Window2D(const ops::WindowGeometry& geometry) {
    for (int axis = 0; axis < geometry.rank(); ++axis) {
      (axis == geometry.rank() - 1 ? x : y) = {geometry.input[axis],     geometry.output[axis],
                                               geometry.kernel[axis],    geometry.strides[axis],
                                               geometry.dilations[axis], geometry.pads_begin[axis],
                                               geometry.pads_end[axis]};
    }
  }

  WindowAxis y, x;
};

}  // namespace sard::cpu
