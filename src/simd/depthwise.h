#pragma once

#include <cstdint>

#include "simd/elementwise.h"

namespace sard::simd {

// A depthwise convolution over one panel of channels. Each pixel of the input, and each tap of the
// weights, is one whole panel of floats. The input holds its own padding.
struct Depthwise {
  const float* input;
  int64_t input_row_stride;  // In floats.
  const float* weights;
  const float* bias;  // A whole panel.
  int64_t kernel_height, kernel_width;
  int64_t stride_y, stride_x;
  int64_t dilation_y, dilation_x;
  Activation activation;
  float* output;
  int64_t height, width;  // Of the output, whose rows follow one another.
  int64_t output_pixel_stride;
  int64_t channels;
};

void ConvolveDepthwise(const Depthwise& task);

}  // namespace sard::simd
