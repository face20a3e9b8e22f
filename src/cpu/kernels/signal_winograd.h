#pragma once

#include <optional>

#include "cpu/matrix/matrix.h"
#include "kernel/kernel.h"
#include "ops/window.h"

namespace sard::cpu {

// An ungrouped, channels-last convolution of [signals, input, channels] with a stride of 1. The
// weights are packed as for a direct one.
struct SignalConvolution {
  const float* x;
  int64_t signals, input, output, channels;
  int64_t kernel, dilation, pad_begin;
  Matrix weights;
  simd::Epilogue epilogue;
  float* y;
};

// Nothing unless the window lies along one axis, as a 1x7 one does too, and Winograd's method would
// be faster.
std::optional<SignalConvolution> ForSignalWinograd(const Tensor& x,
                                                   const ops::WindowGeometry& geometry,
                                                   const Matrix& weights,
                                                   const simd::Epilogue& epilogue, Tensor& y);
void ConvolveByWinograd(const SignalConvolution& conv, StepContext& ctx);

}  // namespace sard::cpu
