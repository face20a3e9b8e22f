// Depthwise convolution. A task takes one panel of channels over a band of rows. It brings that
// much of the input into a padded buffer that fits the cache, by copying it or by computing the 1x1
// convolution that makes it, and slides the window over the buffer with no checks at the edges.
#include "simd/depthwise.h"

#include "base/machine.h"
#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/operators/fused.h"
#include "simd/packing.h"

namespace sard::cpu {
namespace {

class DepthwiseKernel final : public SimpleKernel {
 public:
  explicit DepthwiseKernel(const Request& request) : op_(*request.op.As<FusedConv>()) {
    const StoredTensor& weights = *request.constants[FusedConv::kWeights];
    kernel_ = ops::SpatialSizes(weights.dims);
    const int64_t channels = weights.dims[0], taps = kernel_.NumElements();
    bias_ = PackBias(ConstantInput(request, FusedConv::kBias), channels);
    weights_ = Tensor(kFloat32, {taps * std::ssize(bias_)});
    const Bytes source = weights.data.Loaded();
    for (int64_t c = 0; c < channels; c += panel_) {
      simd::Transpose(
          source.data() + c * taps * sizeof(float), taps,
          {weights_.data<float>() + c * taps, panel_, taps, std::min(panel_, channels - c)});
    }
    if (!op_.expansion) return;
    const StoredTensor& expansion = *request.constants[FusedConv::kExpansionWeights];
    expansion_ =
        PackedWeights::FromColumns(expansion.data, 1, channels, expansion.dims[1], 1, request.pool);
    expansion_bias_ = PackBias(ConstantInput(request, FusedConv::kExpansionBias), channels);
  }

  void Run(StepContext& ctx) const override {
    const Tensor& x = ctx.Input(FusedConv::kX);
    Tensor& y = ctx.Output(0);
    const Window2D window(op_.conv.window.Resolve(ImageSizes(x.shape()), kernel_));
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t channels = y.shape().back(), panels = DivideUp(channels, panel_);
    const int64_t line = CheckedMul(along.pad_begin + along.input + along.pad_end, panel_);

    // Rows that two bands share are made twice, so bands are as tall as the cache allows.
    const int64_t lines_in_cache = Caches().l2 / 4 / sizeof(float) / std::max<int64_t>(line, 1);
    const int64_t tallest = std::max<int64_t>((lines_in_cache - down.span()) / down.stride + 1, 4);
    int64_t bands = DivideUp(down.output, tallest);
    if (x.shape()[0] * bands * panels < 4 * ctx.pool().threads()) bands *= ctx.pool().threads();
    const int64_t band = DivideUp(down.output, bands);
    bands = DivideUp(down.output, band);

    ScratchLayout scratch;
    const int64_t lines = (band - 1) * down.stride + down.span();
    const auto buffers = scratch.Reserve(CheckedMul(lines, line), ctx.pool().threads());
    const auto expanded = scratch.Reserve(kExpandedPixels * panel_, ctx.pool().threads());
    scratch.Allocate(ctx);
    ctx.pool().For(x.shape()[0] * bands * panels, [&](int64_t task, int thread) {
      const int64_t image = task / panels / bands, top = task / panels % bands * band,
                    c = task % panels * panel_;
      const int64_t height = std::min(band, down.output - top);
      const Band source = {
          .image = x.data<float>() + image * down.input * along.input * x.shape().back(),
          .pixel_stride = x.shape().back(),
          .first_channel = c,
          .channels = std::min(panel_, channels - c),
          .first_row = top * down.stride - down.pad_begin,
          .rows = (height - 1) * down.stride + down.span(),
          .expansion = expansion_.matrix()};
      float* buffer = scratch.Get(buffers, thread);
      Fill(source, window, buffer, scratch.Get(expanded, thread));
      simd::ConvolveDepthwise(
          {.input = buffer,
           .input_row_stride = line,
           .weights = weights_.data<float>() + c * down.kernel * along.kernel,
           .bias = &bias_[c],
           .kernel_height = down.kernel,
           .kernel_width = along.kernel,
           .stride_y = down.stride,
           .stride_x = along.stride,
           .dilation_y = down.dilation,
           .dilation_x = along.dilation,
           .activation = op_.activation,
           .output = y.data<float>() + (image * down.output + top) * along.output * channels + c,
           .height = height,
           .width = along.output,
           .output_pixel_stride = channels,
           .channels = source.channels});
    });
  }
  std::string_view name() const override {
    return op_.expansion ? "1x1 and depthwise" : "depthwise";
  }
  bool Consumes(int input) const override { return input != FusedConv::kX; }

 private:
  // Narrow images are expanded several rows at a time, to make whole tiles.
  static constexpr int64_t kWideRow = 22, kExpandedPixels = 84;

  // Rows of the input. Those above and below the image are padding.
  struct Band {
    const float* image;
    int64_t pixel_stride;
    int64_t first_channel, channels;
    int64_t first_row, rows;
    const Matrix& expansion;
  };

  // Computes the 1x1 convolution for some pixels, in whole vectors.
  void Expand(const Band& band, const float* pixels, int64_t count,
              const simd::Activation& activation, float* target, bool prefetches) const {
    const Matrix& matrix = band.expansion;
    const int64_t p = band.first_channel / panel_;
    simd::MultiplyPanel({pixels, band.pixel_stride, matrix.depth}, matrix.Panel(p),
                        matrix.Stride(p),
                        {.bias = &expansion_bias_[band.first_channel], .activation = activation},
                        {target, panel_, count, matrix.Stride(p)},
                        {matrix.Panel(p + 1), prefetches ? matrix.depth * panel_ : 0});
  }

  void Fill(const Band& band, const Window2D& window, float* buffer, float* expanded) const {
    const int64_t width = window.x.input, before = window.x.pad_begin * panel_;
    const int64_t line = before + (width + window.x.pad_end) * panel_;
    const int64_t top = std::clamp<int64_t>(-band.first_row, 0, band.rows);
    const int64_t bottom =
        width == 0 ? top : std::clamp(window.y.input - band.first_row, top, band.rows);
    const int64_t whole_vectors = RoundUp(band.channels, simd::Lanes());
    // The lanes past the last channel are computed too, and stale bits could be slow denormals.
    const bool ragged = !op_.expansion && whole_vectors != band.channels;
    float* zeros_from = buffer;
    for (int64_t row = top; row < bottom; ++row) {
      const float* pixels = band.image + (band.first_row + row) * width * band.pixel_stride;
      float* target = buffer + row * line + before;
      std::fill(zeros_from, ragged ? target + width * panel_ : target, 0.0F);
      zeros_from = target + width * panel_;
      if (!op_.expansion) {
        simd::Activate({}, {pixels + band.first_channel, band.pixel_stride},
                       {target, panel_, width, band.channels});
      } else if (width >= kWideRow) {
        Expand(band, pixels, width, *op_.expansion, target, row == top);
      } else {
        const int64_t step = kExpandedPixels / width, place = (row - top) % step;
        if (place == 0)
          Expand(band, pixels, std::min(step, bottom - row) * width, {}, expanded, row == top);
        simd::Activate(*op_.expansion, {expanded + place * width * panel_, panel_},
                       {target, panel_, width, whole_vectors});
      }
    }
    std::fill(zeros_from, buffer + band.rows * line, 0.0F);
  }

  const FusedConv& op_;
  const int64_t panel_ = simd::PanelWidth();
  Shape kernel_;
  Tensor weights_;  // [panels, taps, channels of a panel]
  std::vector<float> bias_;
  PackedWeights expansion_;
  std::vector<float> expansion_bias_;
};

std::unique_ptr<Kernel> MakeDepthwise(const Request& request) {
  const bool is_flat = request.constants[FusedConv::kWeights]->dims.size() <= 4;
  if (!request.op.As<FusedConv>()->depthwise || !is_flat) return nullptr;
  return std::make_unique<DepthwiseKernel>(request);
}
SARD_TUNED_KERNEL(FusedConv, MakeDepthwise);

}  // namespace
}  // namespace sard::cpu
