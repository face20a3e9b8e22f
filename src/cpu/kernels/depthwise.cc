// Depthwise convolution. A task takes a band of rows, one panel of channels at a time. It brings
// that much of the input into a padded buffer that fits the cache, by copying it or by computing
// the 1x1 convolution that makes it, and slides the window over the buffer with no checks at the
// edges.
#include "simd/depthwise.h"

#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/operators/fused.h"
#include "simd/packing.h"

namespace sard::cpu {
namespace {

class DepthwiseKernel final : public Kernel {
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

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape& x = ctx.Input(FusedConv::kX).shape();
    const Window2D window(op_.conv.window.Resolve(ImageSizes(x), kernel_));
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t line = LineOf(window), channels = ctx.Output(0).shape().back();
    // For one channel: making the input under a row of the output, and sliding the window along it.
    const double making =
        Real(down.stride) * Real(along.input) * (Real(expansion_.matrix().depth) / 2 + 4);
    const double sliding = Real(along.output) * (Real(down.kernel * along.kernel) + 4);
    // Rows that two bands share are made twice. A band's buffer takes a quarter of the cache.
    const double shared_rows =
        Real(std::max<int64_t>(down.span() - down.stride, 0)) / Real(down.stride);
    const Tasks tasks = Partition(
        {.items = x[0],
         .rows = {.size = down.output,
                  .overhead = shared_rows * making / (making + sliding),
                  .cached_bytes = CheckedMul(CheckedMul(line, down.stride), 2 * sizeof(float)),
                  .least = 4},
         .columns = {channels, panel_},
         .cost = making + sliding},
        ctx.pool());
    ScratchLayout layout;
    const int64_t lines = (tasks.rows().longest() - 1) * down.stride + down.span();
    const auto buffers = layout.Reserve(CheckedMul(lines, line), tasks.threads());
    const auto expanded = layout.Reserve(kExpandedPixels * panel_, tasks.threads());
    const auto run = [=, this](StepContext& ctx) {
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      tasks.Run(ctx.pool(), [&](const Task& task) {
        for (int64_t c = task.columns.begin; c < task.columns.end; c += panel_) {
          Convolve(ctx, window, task, c, scratch.Get(buffers, task.thread),
                   scratch.Get(expanded, task.thread));
        }
      });
    };
    return MakeRoute(op_.expansion ? "1x1 and depthwise" : "depthwise", run);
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

  // The floats in a row of the buffer.
  int64_t LineOf(const Window2D& window) const {
    return CheckedMul(window.x.pad_begin + window.x.input + window.x.pad_end, panel_);
  }

  // The task's band, for the panel that starts at channel `c`.
  void Convolve(StepContext& ctx, const Window2D& window, const Task& task, int64_t c,
                float* buffer, float* expanded) const {
    const Tensor& x = ctx.Input(FusedConv::kX);
    Tensor& y = ctx.Output(0);
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t channels = y.shape().back(), top = task.rows.begin;
    const Band source = {
        .image = x.data<float>() + task.item * down.input * along.input * x.shape().back(),
        .pixel_stride = x.shape().back(),
        .first_channel = c,
        .channels = std::min(panel_, channels - c),
        .first_row = top * down.stride - down.pad_begin,
        .rows = (task.rows.size() - 1) * down.stride + down.span(),
        .expansion = expansion_.matrix()};
    Fill(source, window, buffer, expanded);
    simd::ConvolveDepthwise(
        {.input = buffer,
         .input_row_stride = LineOf(window),
         .weights = weights_.data<float>() + c * down.kernel * along.kernel,
         .bias = &bias_[c],
         .kernel_height = down.kernel,
         .kernel_width = along.kernel,
         .stride_y = down.stride,
         .stride_x = along.stride,
         .dilation_y = down.dilation,
         .dilation_x = along.dilation,
         .activation = op_.activation,
         .output = y.data<float>() + (task.item * down.output + top) * along.output * channels + c,
         .height = task.rows.size(),
         .width = along.output,
         .output_pixel_stride = channels,
         .channels = source.channels});
  }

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
    const int64_t line = LineOf(window);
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
