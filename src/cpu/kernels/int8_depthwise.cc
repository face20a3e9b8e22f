// Depthwise convolution of bytes. A task takes some channels of a patch of the image. It keeps the
// lines under the window in a ring, with each byte beside that of the next tap, so that one
// multiplication of 16-bit pairs does two taps.
#include <numeric>

#include "cpu/kernels/int8.h"

namespace sard::cpu {
namespace {

class Int8DepthwiseKernel final : public Kernel {
 public:
  explicit Int8DepthwiseKernel(const Request& request)
      : op_(*request.op.As<Int8Product>()),
        epilogue_(op_),
        weight_stride_(RoundUp(op_.columns(), kLeastChannels)) {
    const StoredTensor& weights = *request.constants[Int8Product::kWeights];
    kernel_ = ops::SpatialSizes(weights.dims);
    const int64_t width = kernel_.back(), taps = kernel_.NumElements();
    pairs_ = DivideUp(width, 2);
    weights_ = Tensor(kInt32, {taps / width * pairs_, weight_stride_});
    const auto* bytes = reinterpret_cast<const uint8_t*>(weights.data.data());
    const uint8_t flip = FlipOf(weights.type);
    auto* packed = reinterpret_cast<uint32_t*>(weights_.bytes());
    for (int64_t c = 0; c < op_.columns(); ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int weight = (*bytes++ ^ flip) - flip - op_.weight_zeros[c];
        const int64_t step = tap / width * pairs_ + tap % width / 2;
        packed[step * weight_stride_ + c] |= (weight & 0xFFFFU) << (tap % width % 2 * 16);
        epilogue_.AddToTotal(c, weight);
      }
    }
  }

  void Run(KernelContext& ctx) const override {
    const Tensor& x = ctx.Input(Int8Product::kX);
    const Window2D window(op_.conv->window.Resolve(ImageSizes(x.shape()), kernel_));
    const WindowAxis &down = window.y, &along = window.x;
    const int64_t all_channels = op_.columns(), threads = ctx.pool().threads();

    // A line of this many sums, and the ring for a 3x3 window, fit in the L1 cache.
    constexpr int64_t kSumsInLine = 1024, kBand = 32;
    const int64_t width = EvenPiece(along.output, kSumsInLine / kLeastChannels);
    const int64_t channels = EvenPiece(
        all_channels, kSumsInLine / kLeastChannels / width * kLeastChannels, kLeastChannels);
    const int64_t groups = DivideUp(all_channels, channels), strips = DivideUp(along.output, width);
    // Each thread takes the lines whose input it has probably made.
    const int64_t band = EvenPiece(down.output, std::min(kBand, DivideUp(down.output, threads)));
    const int64_t bands = DivideUp(down.output, band);
    // Pairs start only at multiples of this.
    const int64_t unit = pairs_ == 1 ? along.stride : std::gcd(along.stride, 2 * along.dilation);
    const auto entries = [&](int64_t pixels) {
      return ((pixels - 1) * along.stride + (pairs_ - 1) * 2 * along.dilation) / unit + 1;
    };
    const int64_t line = CheckedMul(entries(width), channels), steps = down.kernel * pairs_;

    ScratchLayout scratch;
    const auto rings = scratch.Reserve<int32_t>(CheckedMul(down.span(), line), threads);
    const auto sums = scratch.Reserve<int32_t>(width * channels + simd::kSumsReadAtOnce, threads);
    const auto starts = scratch.Reserve<const int32_t*>(steps, threads);
    scratch.Allocate(ctx);
    const uint8_t zero = UnsignedZero(ctx, Int8Product::kXZero);
    const simd::SumsEpilogue epilogue = epilogue_.For(ctx, zero);
    const int64_t pair_stride = 2 * along.dilation / unit * channels;

    const auto convolve = [&](int64_t task, int thread) {
      const int64_t c = task % groups * channels, left = task / groups % strips * width;
      const int64_t top = task / groups / strips % bands * band,
                    image = task / groups / strips / bands;
      const int64_t pixels = std::min(width, along.output - left);
      const int64_t start = left * along.stride - along.pad_begin, count = entries(pixels);
      const Line source = {.pairs = {.pixel_stride = unit * all_channels,
                                     .channels = std::min(channels, all_channels - c),
                                     .flip = FlipOf(x.type()),
                                     .zero = zero},
                           .count = count,
                           .low = {start, unit, count, along.input},
                           .high = {start + along.dilation, unit, count, along.input},
                           .low_offset = start * all_channels + c,
                           .high_offset = (start + along.dilation) * all_channels + c};
      int32_t* ring = scratch.Get(rings, thread);
      const int32_t** lines = scratch.Get(starts, thread);
      const simd::Sums line_sums = {scratch.Get(sums, thread), channels, source.pairs.channels};
      int64_t staged = 0;  // This counts lines of the padded image.
      for (int64_t y = top; y < std::min(top + band, down.output); ++y) {
        const int64_t first = y * down.stride;
        for (staged = std::max(staged, first); staged < first + down.span(); ++staged) {
          const int64_t row = staged - down.pad_begin;
          const bool inside = row >= 0 && row < down.input;
          source.Stage(inside ? BytesOf(x) + (image * down.input + row) * along.input * all_channels
                              : nullptr,
                       ring + staged % down.span() * line, channels);
        }
        for (int64_t ky = 0; ky < down.kernel; ++ky) {
          const int32_t* at = ring + (first + ky * down.dilation) % down.span() * line;
          for (int64_t t = 0; t < pairs_; ++t) lines[ky * pairs_ + t] = at + t * pair_stride;
        }
        simd::MultiplyPairs({{lines, lines + steps},
                             pixels,
                             along.stride / unit * channels,
                             weights_.data<int32_t>() + c,
                             weight_stride_},
                            line_sums);
        epilogue_.Finish(
            line_sums.data, channels, epilogue,
            {(image * down.output + y) * along.output + left, pixels, c, line_sums.columns});
      }
    };
    ShareOut(ctx.pool(), x.shape()[0] * bands * strips * groups,
             static_cast<double>(ctx.Output(0).size()) * static_cast<double>(4 * steps), convolve);
  }
  std::string_view name() const override { return "int8 depthwise"; }
  bool Consumes(int input) const override { return input == Int8Product::kWeights; }

 private:
  static constexpr int64_t kLeastChannels = 32;

  // The pairs that a task takes from each line, and which of their sides are on the image.
  struct Line {
    // `row` is null for a line of padding.
    void Stage(const uint8_t* row, int32_t* target, int64_t stride) const {
      for (int64_t i = 0; i < count;) {
        int64_t end = count;
        for (const int64_t edge : {low.first, low.last, high.first, high.last}) {
          if (edge > i) end = std::min(end, edge);
        }
        simd::TapPairs run = pairs;
        run.pixels = end - i;
        if (row && low.Has(i)) run.low = row + (low_offset + i * run.pixel_stride);
        if (row && high.Has(i)) run.high = row + (high_offset + i * run.pixel_stride);
        simd::StagePairs(run, target + i * stride, stride);
        i = end;
      }
    }

    simd::TapPairs pairs;
    int64_t count;
    Inside low, high;
    int64_t low_offset, high_offset;
  };

  const Int8Product& op_;
  Int8Epilogue epilogue_;
  int64_t weight_stride_;
  Shape kernel_;
  int64_t pairs_ = 0;  // In a row of the window. An odd tap out is paired with a weight of 0.
  Tensor weights_;     // [steps, channels]
};

std::unique_ptr<Kernel> MakeInt8Depthwise(const Request& request) {
  return IsDepthwise(request) ? std::make_unique<Int8DepthwiseKernel>(request) : nullptr;
}
SARD_TUNED_KERNEL(Int8Product, MakeInt8Depthwise);

}  // namespace
}  // namespace sard::cpu
