#pragma once

#include "cpu/kernels/image.h"
#include "cpu/matrix/matrix.h"
#include "kernel/kernel.h"

namespace sard::cpu {

// An ungrouped, channels-last convolution. The weights are packed as for a direct one.
struct ImageConvolution {
  const float* x;
  int64_t batch;
  int64_t channels;
  Window2D window;
  Matrix weights;
  simd::Epilogue epilogue;
  float* y;
};

// For a window that HasWinogradWindow: whether the method applies, and would be faster.
bool SuitsWinograd(const ImageConvolution& conv);
void ConvolveByWinograd(const ImageConvolution& conv, StepContext& ctx);

}  // namespace sard::cpu
