// The inner loop of exact depthwise convolution of bytes, which reads the image in place.
//
// A step takes one channel of neighbouring rows, in one column of the window: three rows where the
// processor has a dot product of bytes, and otherwise two, as 16-bit numbers.
#pragma once

#include <cstdint>

#include "simd/int8_products.h"

namespace sard::simd {

// A line needs at least this many channels.
inline constexpr int64_t kLeastDepthwiseChannels = 16;

inline int RowsInStep(const Int8Form& form) { return form.width == 1 ? 3 : 2; }

// Some pixels of one line of the output.
struct DepthwiseLine {
  const uint8_t* const* rows;  // Under the window, for whole steps. Each starts at column 0.
  int64_t steps;               // In a column of the window.
  int64_t width, pixel_stride;
  int64_t first_column, pixels;  // The first may be in the padding.
  int64_t kernel_width, stride, dilation;
  uint8_t flip, padding;   // As bytes of the image: what they are flipped by, and the zero point.
  const int32_t* weights;  // [steps, kernel_width, channels]
  int64_t weight_stride;
};

// Sums `sums.columns` channels, from `channel`, for each pixel.
void MultiplyDepthwise(const Int8Form& form, const DepthwiseLine& line, int64_t channel,
                       const Sums& sums);

}  // namespace sard::simd
