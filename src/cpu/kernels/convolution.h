// What the routes of a convolution of floats start from.
#pragma once

#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/matrix.h"
#include "cpu/operators/fused.h"

namespace sard::cpu {

// Channels are last. One packing of the weights serves every route.
struct Convolution {
  ops::WindowGeometry geometry;
  int64_t batch, channels;
  Matrix weights;
  simd::Epilogue epilogue;  // With no addend yet.
};

// The tensors of one run.
struct ConvolutionData {
  ConvolutionData() = default;
  ConvolutionData(StepContext& ctx, const simd::Epilogue& settled)
      : x(ctx.Input(FusedConv::kX).data<float>()),
        y(ctx.Output(0).data<float>()),
        epilogue(settled) {
    epilogue.addend = FloatsOrNull(ctx, FusedConv::kAddend);
  }

  const float* x = nullptr;
  float* y = nullptr;
  simd::Epilogue epilogue;
};

}  // namespace sard::cpu
