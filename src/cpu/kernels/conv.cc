// Convolution over any number of axes, as a matrix product that reads each window in place.
#include <utility>

#include "cpu/fused_ops.h"
#include "cpu/kernels/tuned.h"
#include "cpu/kernels/winograd.h"
#include "cpu/multiply.h"

namespace sard::cpu {
namespace {

// Copies images into the middle of larger ones of zeros. `padded` is [batch, spatial..., channels].
void PadImages(const Tensor& x, const Shape& pads, const Shape& padded, float* target,
               ThreadPool& pool) {
  const int last = pads.rank() - 1;
  const int64_t channels = padded.back(), line = padded[last + 1] * channels;
  const int64_t before = pads[last] * channels, length = x.shape()[last + 1] * channels;
  const Shape lines = padded.Slice(0, last + 1), strides = x.shape().Strides();
  pool.ForRanges(lines.NumElements(), line, [&](int64_t begin, int64_t end) {
    Shape index = IndexAt(begin, lines);
    for (int64_t i = begin; i < end; ++i, NextIndex(index, lines)) {
      bool inside = true;
      int64_t offset = index[0] * strides[0];
      for (int axis = 0; axis < last; ++axis) {
        const int64_t at = index[axis + 1] - pads[axis];
        inside &= at >= 0 && at < x.shape()[axis + 1];
        offset += at * strides[axis + 1];
      }
      float* out = std::fill_n(target + i * line, before, 0.0F);
      if (inside) out = std::copy_n(x.data<float>() + offset, length, out);
      std::fill(out, target + (i + 1) * line, 0.0F);
    }
  });
}

// Writes dot(index, steps) for each position in `shape`.
void ListOffsets(const Shape& shape, const Shape& steps, int64_t* offsets) {
  const Shape lines = shape.Slice(0, shape.rank() - 1);
  const int64_t length = shape.back(), step = steps.back();
  Shape index = Shape::Filled(lines.rank(), 0);
  do {
    const int64_t start = Offset(index, steps);
    for (int64_t i = 0; i < length; ++i) *offsets++ = start + i * step;
  } while (NextIndex(index, lines));
}

class ConvKernel final : public Kernel {
 public:
  explicit ConvKernel(const Request& request) : op_(*request.op.As<FusedConv>()) {
    const StoredTensor& weights = *request.constants[FusedConv::kWeights];
    kernel_ = ops::SpatialSizes(weights.dims);
    const int64_t maps = weights.dims[0], channels = weights.dims[1], taps = kernel_.NumElements();
    const int64_t groups = op_.conv.group;
    weights_ = op_.may_round
                   ? PackedWeights::FromCodes(
                         {{32, maps, channels * taps}, weights},
                         {.transposed = true, .may_round = true, .items = groups, .taps = taps},
                         request.pool)
                   : PackedWeights::FromColumns(weights.data, groups, maps / groups, channels, taps,
                                                request.pool);
    bias_ = PackBias(ConstantInput(request, FusedConv::kBias), weights.dims[0]);
  }

  void Run(KernelContext& ctx) const override {
    const Tensor& x = ctx.Input(FusedConv::kX);
    Tensor& y = ctx.Output(0);
    const ops::WindowGeometry geometry = op_.conv.window.Resolve(ImageSizes(x.shape()), kernel_);
    const int64_t maps = y.shape().back();
    const simd::Epilogue epilogue = {bias_.data(), FloatsOrNull(ctx, FusedConv::kAddend), maps,
                                     op_.activation};
    if (geometry.rank() == 2 && op_.conv.group == 1 && !op_.may_round) {
      const ImageConvolution conv = {x.data<float>(),    x.shape()[0],      x.shape().back(),
                                     Window2D(geometry), weights_.matrix(), epilogue,
                                     y.data<float>()};
      if (SuitsWinograd(conv)) return ConvolveByWinograd(conv, ctx);
    }
    const simd::Rows windows = Windows(ctx, geometry);
    const Matrix& matrix = weights_.matrix();
    Multiply(ctx.pool(), op_.conv.group, [&](int64_t group) {
      const int64_t column = group * matrix.columns;
      MatrixProduct product = {windows,  y.size() / maps,          matrix.Item(group),
                               epilogue, y.data<float>() + column, maps};
      product.a.data += group * windows.depth;
      product.epilogue.bias += column;
      if (epilogue.addend) product.epilogue.addend += column;
      return product;
    });
  }
  std::string_view name() const override { return "convolution"; }
  bool Consumes(int input) const override {
    return input == FusedConv::kWeights || input == FusedConv::kBias;
  }
  bool MayOverwrite(int input) const override { return input == FusedConv::kAddend; }

 private:
  // The first group's window for each output pixel.
  simd::Rows Windows(KernelContext& ctx, const ops::WindowGeometry& geometry) const {
    const Tensor& x = ctx.Input(FusedConv::kX);
    const int rank = geometry.rank();
    const int64_t channels = x.shape().back();
    simd::Rows rows = {x.data<float>(), channels, channels / op_.conv.group};
    Shape padded = x.shape();
    for (int axis = 0; axis < rank; ++axis)
      padded[axis + 1] += geometry.pads_begin[axis] + geometry.pads_end[axis];
    const bool pads = padded != x.shape();
    if (!pads && kernel_.NumElements() == 1 && geometry.output == geometry.input) return rows;

    // Neighbouring pixels follow one another in memory, so a whole row of the window is one tap.
    Shape taps = kernel_;
    if (op_.conv.group == 1 && geometry.dilations.back() == 1)
      rows.depth *= std::exchange(taps[rank - 1], 1);
    const Shape pixels = ctx.Output(0).shape().Slice(0, rank + 1);
    ScratchLayout scratch;
    const auto image = scratch.Reserve(pads ? padded.NumElements() : 0);
    const auto tap_offsets = scratch.Reserve<int64_t>(taps.NumElements());
    const auto row_offsets = scratch.Reserve<int64_t>(pixels.NumElements());
    scratch.Allocate(ctx);
    if (pads) {
      PadImages(x, geometry.pads_begin, padded, scratch.Get(image), ctx.pool());
      rows.data = scratch.Get(image);
    }
    Shape pixel_steps = padded.Strides().Slice(0, rank + 1),
          tap_steps = pixel_steps.Slice(1, rank + 1);
    for (int axis = 0; axis < rank; ++axis) {
      pixel_steps[axis + 1] *= geometry.strides[axis];
      tap_steps[axis] *= geometry.dilations[axis];
    }
    ListOffsets(taps, tap_steps, scratch.Get(tap_offsets));
    ListOffsets(pixels, pixel_steps, scratch.Get(row_offsets));
    rows.taps = {scratch.Get(tap_offsets), static_cast<size_t>(taps.NumElements())};
    rows.offsets = scratch.Get(row_offsets);
    return rows;
  }

  const FusedConv& op_;
  Shape kernel_;
  PackedWeights weights_;
  std::vector<float> bias_;
};

std::unique_ptr<Kernel> MakeConv(const Request& request) {
  return request.op.As<FusedConv>()->depthwise ? nullptr : std::make_unique<ConvKernel>(request);
}
SARD_TUNED_KERNEL(FusedConv, MakeConv);

}  // namespace
}  // namespace sard::cpu
