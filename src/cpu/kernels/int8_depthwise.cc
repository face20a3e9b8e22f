// Depthwise convolution of bytes. A task takes a patch of the output, and a few of its channels at
// a time, so that the sums stay in the L1 cache until they are requantised.
#include "simd/int8_depthwise.h"

#include "cpu/kernels/int8.h"

namespace sard::cpu {
namespace {

class Int8DepthwiseKernel final : public Kernel {
 public:
  explicit Int8DepthwiseKernel(const Request& request)
      : op_(*request.op.As<Int8Product>()), epilogue_(op_) {
    const StoredTensor& source = *request.constants[Int8Product::kWeights];
    kernel_ = ops::SpatialSizes(source.dims);
    const int64_t width = kernel_.back(), taps = kernel_.NumElements(), channels = op_.columns();
    const Bytes loaded = source.data.Loaded();
    const auto* bytes = reinterpret_cast<const uint8_t*>(loaded.data());
    const uint8_t flip = FlipOf(source.type);
    const auto weight = [&](int64_t c, int64_t tap) {
      return (bytes[c * taps + tap] ^ flip) - flip - op_.weight_zeros[c];
    };
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (weight(c, tap) != static_cast<int8_t>(weight(c, tap))) form_.width = 2;
      }
    }
    if (form_.width == 2) form_.centre = 0;

    // The rows that fill up the last step have weights of 0.
    const int rows = simd::RowsInStep(form_), bits = 8 * form_.width;
    steps_ = DivideUp(taps / width, rows);
    weights_.resize(steps_ * width * channels + simd::kFusedColumns);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = tap / width, shift = row % rows * bits;
      int32_t* words = &weights_[(row / rows * width + tap % width) * channels];
      for (int64_t c = 0; c < channels; ++c) {
        words[c] |= (weight(c, tap) & ((1 << bits) - 1)) << shift;
        epilogue_.AddToTotal(c, weight(c, tap));
      }
    }
  }

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape& shape = ctx.Input(Int8Product::kX).shape();
    const Window2D window(op_.conv->window.Resolve(ImageSizes(shape), kernel_));
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t channels = op_.columns(), rows = steps_ * simd::RowsInStep(form_);
    const bool slides = along.kernel == 3 && along.stride <= 2 && along.dilation == 1;
    simd::ConvolveDepthwiseToBytes* const fused = slides && epilogue_.MayFuse(ctx) && !op_.residual
                                                      ? simd::FindFusedDepthwise(form_, down.kernel)
                                                      : nullptr;
    // With no sums to hold, a patch may be larger. Narrow groups take its lines in pairs.
    constexpr int64_t kFusedBytes = 48 << 10, kLongLine = 256;
    const int64_t most_pixels =
        fused ? std::max(kFusedBytes / channels, std::min(2 * along.output, kLongLine))
              : kSums / std::min(channels, kGroup);
    // A patch is whole lines or a part of one, so its pixels follow one another in the output.
    const int64_t lines = most_pixels / along.output;
    const Tasks tasks =
        Partition({.items = shape[0],
                   .rows = {.size = down.output,
                            .unit = fused && channels % kGroup != 0 && lines > 1 ? 2 : 1,
                            .most = lines},
                   .columns = {.size = along.output,
                               .unit = lines > 0 ? along.output : 1,
                               .most = most_pixels},
                   .cost = Real(channels) * Real(rows * along.kernel + 4)},
                  ctx.pool());
    ScratchLayout layout;
    const auto sums = layout.Reserve<int32_t>(2 * kSums + kGroup, tasks.threads());
    const auto starts =
        layout.Reserve<const uint8_t*>(tasks.rows().longest() * rows, tasks.threads());
    const auto blank = layout.Reserve<uint8_t>(
        (down.pad_begin + down.pad_end > 0 ? along.input + 1 : 1) * channels);
    return MakeRoute("int8 depthwise", [=, this](StepContext& ctx) {
      const Tensor& x = ctx.Input(Int8Product::kX);
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      const uint8_t zero = UnsignedZero(ctx, Int8Product::kXZero);
      std::fill_n(scratch.Get(blank), blank.stride, zero ^ FlipOf(x.type()));
      const Data data = {x, scratch.Get(blank), epilogue_.For(ctx, zero - form_.centre)};
      tasks.Run(ctx.pool(), [&](const Task& task) {
        Convolve(window, fused, data, task, scratch.Get(starts, task.thread),
                 scratch.Get(sums, task.thread));
      });
    });
  }
  bool Consumes(int input) const override { return input == Int8Product::kWeights; }

 private:
  static constexpr int64_t kSums = 4096, kGroup = simd::kSumsReadAtOnce;

  struct Data {
    const Tensor& x;
    const uint8_t* blank;  // A line of padding.
    simd::SumsEpilogue epilogue;
  };

  void Convolve(const Window2D& window, simd::ConvolveDepthwiseToBytes* fused, const Data& data,
                const Task& task, const uint8_t** listed, int32_t* totals) const {
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t channels = op_.columns(), rows = steps_ * simd::RowsInStep(form_);
    const int64_t image = task.item, top = task.rows.begin, left = task.columns.begin;
    const int64_t height = task.rows.size(), row_bytes = along.input * channels;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t k = 0; k < rows; ++k) {
        const int64_t row =
            (top + y) * down.stride - down.pad_begin + std::min(k, down.kernel - 1) * down.dilation;
        listed[y * rows + k] = row >= 0 && row < down.input && row_bytes > 0
                                   ? BytesOf(data.x) + (image * down.input + row) * row_bytes
                                   : data.blank;
      }
    }
    simd::DepthwiseLine line = {.rows = listed,
                                .steps = steps_,
                                .width = along.input,
                                .pixel_stride = channels,
                                .first_column = left * along.stride - along.pad_begin,
                                .pixels = task.columns.size(),
                                .kernel_width = along.kernel,
                                .stride = along.stride,
                                .dilation = along.dilation,
                                .flip = static_cast<uint8_t>(FlipOf(data.x.type()) ^ form_.centre),
                                .padding = *data.blank,
                                .weights = weights_.data(),
                                .weight_stride = channels};
    const int64_t first_pixel = (image * down.output + top) * along.output + left;
    if (fused) return fused(line, height, data.epilogue, first_pixel);
    for (int64_t c = 0, count = 0; c < channels; c += count) {
      count = channels - c < kGroup + simd::kLeastDepthwiseChannels ? channels - c : kGroup;
      for (int64_t y = 0; y < height; ++y) {
        line.rows = listed + y * rows;
        simd::MultiplyDepthwise(form_, line, c, {totals + y * line.pixels * count, count, count});
      }
      epilogue_.Finish(totals, count, data.epilogue, {first_pixel, height * line.pixels, c, count});
    }
  }

  const Int8Product& op_;
  Int8Epilogue epilogue_;
  simd::Int8Form form_ = simd::BestByteTile(/*may_limit=*/false).form;
  Shape kernel_;
  int64_t steps_ = 0;
  std::vector<int32_t> weights_;
};

std::unique_ptr<Kernel> MakeInt8Depthwise(const Request& request) {
  return IsDepthwise(request) ? std::make_unique<Int8DepthwiseKernel>(request) : nullptr;
}
SARD_TUNED_KERNEL(Int8Product, MakeInt8Depthwise);

}  // namespace
}  // namespace sard::cpu
