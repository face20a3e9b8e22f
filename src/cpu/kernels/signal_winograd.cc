// A long kernel is cut into pieces of 4 taps. Tiles are 4 samples apart too, so piece j of one tile
// reads what piece 0 of the j-th next tile does, and each sample is transformed once. A dilated
// convolution is a plain one on each of its interleaved sequences. As for images, each run
// transforms the weights again, in the cache.
#include "cpu/kernels/signal_winograd.h"

#include "simd/signal_winograd.h"

namespace sard::cpu {
namespace {

constexpr int64_t kTile = simd::kSignalTile, kComponents = simd::kSignalComponents;
constexpr int64_t kChannelBlock = 128;

// In multiplications for each pair of channels, a transform costs about as much as these many.
constexpr double kWeightTransform = 30, kTileTransform = 60, kStartOfASum = 12;

// Of [signals, input, channels].
struct SignalConvolution {
  int64_t signals, input, output, channels;
  int64_t kernel, dilation, pad_begin;
  Matrix weights;
  simd::Epilogue epilogue;
};

int64_t Pieces(const SignalConvolution& conv) { return DivideUp(conv.kernel, kTile); }

// A sequence's tiles are followed by some that have no output, and are there for its later pieces.
int64_t TilesInSequence(const SignalConvolution& conv) {
  return DivideUp(DivideUp(conv.output, conv.dilation), kTile) + Pieces(conv) - 1;
}

class SignalWinograd {
 public:
  SignalWinograd(const SignalConvolution& conv, const ThreadPool& pool)
      : conv_(conv),
        in_sequence_(TilesInSequence(conv)),
        tiles_(conv.signals * conv.dilation * in_sequence_ - (Pieces(conv) - 1)),
        // Rows that lay a power of two apart would fight over the same cache sets.
        input_row_(RoundUp(conv.channels, 32) + 16) {
    // A task transforms its own weights and its own tiles, which must stay cached.
    const int64_t width = conv.weights.panel_width, products = Pieces(conv) * kComponents;
    tasks_ = Partition({.rows = {.size = tiles_,
                                 .overhead = 1.5 * kWeightTransform / kComponents,
                                 .most = 120,
                                 .cached_bytes = kComponents * input_row_ * int64_t{sizeof(float)},
                                 .least = 66},
                        .columns = {conv.weights.columns, width, kTileTransform / Real(products)},
                        .cost = Real(products * conv.channels) / 2},
                       pool);
    const int64_t block = tasks_.rows().longest(), threads = tasks_.threads();
    input_stride_ = (block + Pieces(conv) - 1) * input_row_;
    weight_stride_ = std::min(conv.channels, kChannelBlock) * width + 16;
    sum_stride_ = block * width + 16;
    inputs_ = scratch_.Reserve(kComponents * input_stride_, threads);
    weights_ = scratch_.Reserve((kComponents - 1) * weight_stride_, threads);
    sums_ = scratch_.Reserve(kComponents * sum_stride_, threads);
    peaks_ = scratch_.Reserve<simd::SignalPeaks>(block + Pieces(conv) - 1, threads);
    window_ = scratch_.Reserve((conv.kernel + kTile - 1) * conv.channels, threads);
    zeros_ = scratch_.Reserve(conv.channels);
  }

  void Run(StepContext& ctx) {
    data_ = {ctx, conv_.epilogue};
    scratch_.Allocate(ctx);
    std::fill_n(scratch_.Get(zeros_), conv_.channels, 0.0F);
    tasks_.Run(ctx.pool(), [&](const Task& task) {
      const int64_t count = task.rows.size(), width = conv_.weights.panel_width;
      Place place = PlaceOf(task.rows.begin);
      for (int64_t i = 0; i < count + Pieces(conv_) - 1; ++i, Advance(place)) {
        scratch_.Get(peaks_, task.thread)[i] =
            TransformTile(place, scratch_.Get(inputs_, task.thread) + i * input_row_);
      }
      for (int64_t column = task.columns.begin; column < task.columns.end; column += width) {
        SumPanel(column / width, count, task.thread);
        WritePanel(column / width, task.rows.begin, count, task.thread);
      }
    });
  }

 private:
  struct Place {
    int64_t signal, phase, tile;
  };

  Place PlaceOf(int64_t tile) const {
    const int64_t sequence = tile / in_sequence_;
    return {sequence / conv_.dilation, sequence % conv_.dilation, tile % in_sequence_};
  }
  void Advance(Place& place) const {
    if (++place.tile < in_sequence_) return;
    place = place.phase + 1 < conv_.dilation ? Place{place.signal, place.phase + 1, 0}
                                             : Place{place.signal + 1, 0, 0};
  }
  int64_t FirstOutput(const Place& place) const {
    return place.phase + place.tile * kTile * conv_.dilation;
  }

  const float* Sample(const Place& place, int64_t index) const {
    const int64_t at = FirstOutput(place) + index * conv_.dilation - conv_.pad_begin;
    return at >= 0 && at < conv_.input
               ? data_.x + (place.signal * conv_.input + at) * conv_.channels
               : scratch_.Get(zeros_);
  }

  simd::SignalPeaks TransformTile(const Place& place, float* components) const {
    const float* samples[kComponents];
    for (int64_t i = 0; i < kComponents; ++i) samples[i] = Sample(place, i);
    return simd::SignalInput(samples, conv_.channels, components, input_stride_);
  }

  // All of a tile's outputs may read one huge sample, and then they look alike. But each would get
  // the rounding errors of the others' taps, which matters where its own weighs that sample little.
  bool HasOutlier(const Place& place, const simd::SignalPeaks* peaks) const {
    constexpr float kMostRatio = 64;
    float least = INFINITY, most = 0;
    for (int64_t piece = 0, last = Pieces(conv_); piece <= last; ++piece) {
      const float peak = piece < last ? peaks[piece].head : peaks[last - 1].tail;
      const int64_t start = FirstOutput(place) + piece * kTile * conv_.dilation - conv_.pad_begin;
      const bool is_padding = start >= conv_.input || start + (kTile - 1) * conv_.dilation < 0;
      if (!is_padding) least = std::min(least, peak);
      most = std::max(most, peak);
    }
    return most > kMostRatio * least;
  }

  void SumPanel(int64_t p, int64_t count, int thread) const {
    const Matrix& matrix = conv_.weights;
    const int64_t channels = conv_.channels, width = matrix.Stride(p),
                  tap_stride = channels * width;
    const float* inputs = scratch_.Get(inputs_, thread);
    float *weights = scratch_.Get(weights_, thread), *sums = scratch_.Get(sums_, thread);
    if (conv_.kernel < kTile) std::fill_n(sums + (kComponents - 1) * sum_stride_, count * width, 0);
    for (int64_t piece = 0; piece < Pieces(conv_); ++piece) {
      const int64_t taps = std::min(kTile, conv_.kernel - piece * kTile);
      const float* start = matrix.Panel(p) + piece * kTile * tap_stride;
      for (int64_t c = 0; c < channels; c += kChannelBlock) {
        const int64_t depth = std::min(kChannelBlock, channels - c);
        const float* given = start + c * width;
        const float* next =
            c + depth < channels ? given + depth * width : start + taps * tap_stride;
        simd::SignalWeights(given, tap_stride, taps, depth * width, weights, weight_stride_);
        // A piece with no fourth tap adds nothing to the last component.
        for (int64_t i = 0; i < (taps == kTile ? kComponents : kComponents - 1); ++i) {
          float* sum = sums + i * sum_stride_;
          simd::MultiplyPanel(
              {inputs + i * input_stride_ + piece * input_row_ + c, input_row_, depth},
              i + 1 < kComponents ? weights + i * weight_stride_ : given + 3 * tap_stride, width,
              {.addend = piece > 0 || c > 0 ? sum : nullptr, .addend_stride = width},
              {sum, width, count, width}, {next + i * tap_stride, i < kTile ? depth * width : 0});
        }
      }
    }
  }

  void WritePanel(int64_t p, int64_t first, int64_t count, int thread) const {
    const Matrix& matrix = conv_.weights;
    const simd::Epilogue& epilogue = data_.epilogue;
    const int64_t column = p * matrix.panel_width;
    Place place = PlaceOf(first);
    for (int64_t i = 0; i < count; ++i, Advance(place)) {
      const int64_t output = FirstOutput(place), left = conv_.output - output;
      if (left <= 0) continue;
      const int64_t at = (place.signal * conv_.output + output) * matrix.columns + column;
      const int64_t rows = left >= kTile * conv_.dilation ? kTile : DivideUp(left, conv_.dilation);
      const simd::Block y = {data_.y + at, conv_.dilation * matrix.columns, rows,
                             matrix.Columns(p)};
      const simd::Epilogue own = {epilogue.bias + column,
                                  epilogue.addend ? epilogue.addend + at : nullptr, y.stride,
                                  epilogue.activation};
      const int64_t done =
          HasOutlier(place, scratch_.Get(peaks_, thread) + i)
              ? 0
              : simd::SignalOutput(scratch_.Get(sums_, thread) + i * matrix.Stride(p), sum_stride_,
                                   own.bias, own.addend, own.activation, y);
      if (done == y.columns) continue;
      // Winograd's method would lose digits in the other columns, so they are convolved directly.
      float* window = scratch_.Get(window_, thread);
      for (int64_t k = 0; k < conv_.kernel + rows - 1; ++k) {
        std::copy_n(Sample(place, k), conv_.channels, window + k * conv_.channels);
      }
      simd::MultiplyPanel({window, conv_.channels, matrix.depth}, matrix.Panel(p) + done,
                          matrix.Stride(p), own.From(0, done),
                          {y.data + done, y.stride, rows, y.columns - done});
    }
  }

  SignalConvolution conv_;
  ConvolutionData data_;
  int64_t in_sequence_, tiles_, input_row_;
  Tasks tasks_;
  int64_t input_stride_, weight_stride_, sum_stride_;
  ScratchLayout scratch_;
  ScratchLayout::Part<float> inputs_, weights_, sums_, window_, zeros_;
  ScratchLayout::Part<simd::SignalPeaks> peaks_ = {};
};

bool IsFasterByWinograd(const SignalConvolution& conv) {
  const double channels = Real(conv.channels), pieces = Real(Pieces(conv));
  const double products = pieces * (kComponents - 1) + Real(conv.kernel / kTile);
  const double per_tile = products * (1 + kStartOfASum / std::min<double>(channels, 128)) +
                          kTileTransform / channels + kTileTransform / Real(conv.weights.columns);
  const double tiles = Real(conv.signals) * Real(conv.dilation) * Real(TilesInSequence(conv));
  return pieces * kWeightTransform * (1 + tiles / 100) + tiles * per_tile <
         0.9 * Real(conv.kernel) * Real(conv.signals * conv.output);
}

}  // namespace

std::shared_ptr<const Route> SignalWinogradRoute(const Convolution& conv, const ThreadPool& pool) {
  const ops::WindowGeometry& geometry = conv.geometry;
  const Shape& kernel = geometry.kernel;
  const auto along =
      static_cast<int>(std::max_element(kernel.begin(), kernel.end()) - kernel.begin());
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const bool idle = kernel[axis] == 1 && geometry.input[axis] == geometry.output[axis];
    if (geometry.strides[axis] != 1 || idle == (axis == along)) return nullptr;
  }
  // The axes after the window's only spread its taps.
  const int64_t spread = geometry.input.Product(along + 1, geometry.rank());
  if (geometry.dilations[along] > geometry.output[along]) return nullptr;
  const SignalConvolution signals = {.signals = conv.batch * geometry.input.Product(0, along),
                                     .input = geometry.input[along] * spread,
                                     .output = geometry.output[along] * spread,
                                     .channels = conv.channels,
                                     .kernel = kernel[along],
                                     .dilation = geometry.dilations[along] * spread,
                                     .pad_begin = CheckedMul(geometry.pads_begin[along], spread),
                                     .weights = conv.weights,
                                     .epilogue = conv.epilogue};
  if (!IsFasterByWinograd(signals)) return nullptr;
  return RouteOfPlan("Winograd 1x4", SignalWinograd(signals, pool));
}

}  // namespace sard::cpu
