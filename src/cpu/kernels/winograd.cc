// Transformed weights are four times as large, and streaming them from memory costs more than
// transforming them again. So each run does that a panel at a time, in the cache. One packing then
// serves both this and the direct method, and the choice can follow the image's size.
#include "cpu/kernels/winograd.h"

#include <array>

#include "simd/winograd.h"

namespace sard::cpu {
namespace {

constexpr int64_t kComponents = simd::kWinogradComponents;
constexpr int64_t kChannelBlock = 128;

// Components that lay a power of two apart would fight over the same cache sets.
int64_t Staggered(int64_t size) { return RoundUp(size, 32) + 16; }

// In multiplications for each pair of channels, a transform costs about as much as these many.
constexpr double kWeightTransform = 150, kTileTransform = 400;

struct ImageConvolution {
  int64_t batch, channels;
  Window2D window;
  Matrix weights;
  simd::Epilogue epilogue;
};

class Winograd {
 public:
  Winograd(const ImageConvolution& conv, const ThreadPool& pool)
      : conv_(conv),
        across_(DivideUp(conv.window.x.output, 4)),
        per_image_(across_ * DivideUp(conv.window.y.output, 4)),
        tiles_(per_image_ * conv.batch),
        input_row_(conv.channels % 256 == 0 ? conv.channels + 16 : conv.channels) {
    const int64_t width = conv.weights.panel_width, maps = conv.weights.columns;
    // A block of tiles fetches and transforms the weights again, and its sums must stay cached.
    Work work = {.rows = {.size = tiles_,
                          .overhead = 1.5 * kWeightTransform / kComponents,
                          .most = 114,
                          .cached_bytes = kComponents * width * int64_t{sizeof(float)},
                          .least = 54},
                 .columns = {maps, width, 1},
                 .cost = Real(kComponents * conv.channels) / 2};
    // With a block for each thread, a task transforms its own tiles, and finds them in its cache.
    if (Partition(work, ThisProcessor().caches, 1).count() >= pool.threads())
      work.columns.unit = maps;
    tasks_ = Partition(work, pool);
    const int64_t block = tasks_.rows().longest(), threads = tasks_.threads();
    if (SharesTiles()) {
      transforms_ =
          Partition({.columns = {tiles_}, .cost = kTileTransform * Real(conv.channels) / 2}, pool);
    }
    input_stride_ = Staggered((SharesTiles() ? tiles_ : block) * input_row_);
    weight_stride_ = Staggered(std::min(conv.channels, kChannelBlock) * width);
    sum_stride_ = Staggered(block * width);
    inputs_ = scratch_.Reserve(kComponents * input_stride_, SharesTiles() ? 1 : threads);
    weights_ = scratch_.Reserve(kComponents * weight_stride_, threads);
    sums_ = scratch_.Reserve(kComponents * sum_stride_, threads);
    patch_ = scratch_.Reserve(kComponents * conv.channels, threads);
    zeros_ = scratch_.Reserve(conv.channels);
  }

  void Run(StepContext& ctx) {
    data_ = {ctx, conv_.epilogue};
    scratch_.Allocate(ctx);
    std::fill_n(scratch_.Get(zeros_), conv_.channels, 0.0F);
    transforms_.Run(ctx.pool(), [&](const Task& task) {
      TransformTiles(task.columns, scratch_.Get(inputs_) + task.columns.begin * input_row_);
    });
    tasks_.Run(ctx.pool(), [&](const Task& task) {
      float* const inputs = SharesTiles() ? scratch_.Get(inputs_) + task.rows.begin * input_row_
                                          : scratch_.Get(inputs_, task.thread);
      if (!SharesTiles()) TransformTiles(task.rows, inputs);
      const int64_t width = conv_.weights.panel_width;
      for (int64_t column = task.columns.begin; column < task.columns.end; column += width)
        ComputePanel(column / width, task.rows.begin, task.rows.size(), inputs, task.thread);
    });
  }

 private:
  struct Place {
    int64_t image, top, left;
  };

  // Then they are all transformed beforehand.
  bool SharesTiles() const { return tasks_.columns().pieces > 1; }

  Place PlaceOf(int64_t tile) const {
    return {tile / per_image_, tile % per_image_ / across_ * 4, tile % across_ * 4};
  }

  std::array<const float*, kComponents> PatchOf(int64_t tile) const {
    const auto [image, top, left] = PlaceOf(tile);
    const auto& [down, along] = conv_.window;
    std::array<const float*, kComponents> pixels;  // NOLINT(*-member-init): all are set below.
    for (int i = 0; i < kComponents; ++i) {
      const int64_t y = top + i / 6 - down.pad_begin, x = left + i % 6 - along.pad_begin;
      const bool inside = y >= 0 && y < down.input && x >= 0 && x < along.input;
      pixels[i] = inside ? data_.x + ((image * down.input + y) * along.input + x) * conv_.channels
                         : scratch_.Get(zeros_);
    }
    return pixels;
  }

  void TransformTiles(Interval tiles, float* components) const {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, components += input_row_)
      simd::WinogradInput(PatchOf(tile).data(), conv_.channels, components, input_stride_);
  }

  // For the maps of a panel from `done` on, where Winograd's method would lose digits.
  void ConvolveDirectly(int64_t tile, int64_t p, int64_t done, const simd::OutputTile& out,
                        int thread) const {
    const Matrix& matrix = conv_.weights;
    const int64_t channels = conv_.channels, line = 6 * channels, taps[] = {0, line, 2 * line};
    float *const patch = scratch_.Get(patch_, thread), *end = patch;
    for (const float* pixel : PatchOf(tile)) end = std::copy_n(pixel, channels, end);
    for (int64_t y = 0; y < out.rows; ++y) {
      const int64_t at = y * out.row_stride + done;
      simd::MultiplyPanel(
          {patch + y * line, channels, 3 * channels, taps}, matrix.Panel(p) + done,
          matrix.Stride(p),
          {conv_.epilogue.bias + p * matrix.panel_width + done,
           out.addend ? out.addend + at : nullptr, out.column_stride, conv_.epilogue.activation},
          {out.data + at, out.column_stride, out.columns, matrix.Stride(p) - done});
    }
  }

  void ComputePanel(int64_t p, int64_t first, int64_t count, const float* inputs,
                    int thread) const {
    const Matrix& matrix = conv_.weights;
    const int64_t channels = conv_.channels, width = matrix.Stride(p),
                  tap_stride = channels * width;
    float* weights = scratch_.Get(weights_, thread);
    float* sums = scratch_.Get(sums_, thread);
    for (int64_t c = 0; c < channels; c += kChannelBlock) {
      const int64_t depth = std::min(kChannelBlock, channels - c);
      const float* taps = matrix.Panel(p) + c * width;
      simd::WinogradWeights(taps, tap_stride, depth * width, weights, weight_stride_);
      const float* next_taps = c + depth < channels ? taps + depth * width : matrix.Panel(p + 1);
      for (int64_t i = 0; i < kComponents; ++i) {
        // Four products in turn fetch each of the next block's 9 taps.
        const int64_t quarter = depth * width / 4;
        float* sum = sums + i * sum_stride_;
        simd::MultiplyPanel({inputs + i * input_stride_ + c, input_row_, depth},
                            weights + i * weight_stride_, width,
                            {.addend = c > 0 ? sum : nullptr, .addend_stride = width},
                            {sum, width, count, width},
                            {next_taps + i / 4 * tap_stride + i % 4 * quarter, quarter});
      }
    }
    const auto& [down, along] = conv_.window;
    const simd::Epilogue& epilogue = data_.epilogue;
    const int64_t column = p * matrix.panel_width;
    for (int64_t i = 0; i < count; ++i) {
      const auto [image, top, left] = PlaceOf(first + i);
      const int64_t at =
          ((image * down.output + top) * along.output + left) * matrix.columns + column;
      const simd::OutputTile out = {.data = data_.y + at,
                                    .addend = epilogue.addend ? epilogue.addend + at : nullptr,
                                    .rows = std::min<int64_t>(4, down.output - top),
                                    .row_stride = along.output * matrix.columns,
                                    .columns = std::min<int64_t>(4, along.output - left),
                                    .column_stride = matrix.columns};
      const int64_t done = simd::WinogradOutput(sums + i * width, sum_stride_, width,
                                                epilogue.bias + column, epilogue.activation, out);
      if (done < width) ConvolveDirectly(first + i, p, done, out, thread);
    }
  }

  ImageConvolution conv_;
  ConvolutionData data_;
  int64_t across_, per_image_, tiles_;
  int64_t input_row_, input_stride_, weight_stride_, sum_stride_;
  Tasks transforms_, tasks_;
  ScratchLayout scratch_;
  ScratchLayout::Part<float> inputs_, weights_, sums_, patch_, zeros_;
};

bool SuitsWinograd(const ImageConvolution& conv) {
  const auto& [down, along] = conv.window;
  const int64_t channels = conv.channels, maps = conv.weights.columns;
  if (channels % simd::Lanes() != 0 || maps % simd::Lanes() != 0) return false;
  const double tiles = Real(conv.batch * DivideUp(down.output, 4) * DivideUp(along.output, 4));
  const double per_tile =
      kComponents + kTileTransform / Real(channels) + kTileTransform / Real(maps);
  return kWeightTransform + tiles * per_tile < 9 * Real(conv.batch * down.output * along.output);
}

}  // namespace

std::shared_ptr<const Route> WinogradRoute(const Convolution& conv, const ThreadPool& pool) {
  const ImageConvolution images = {conv.batch, conv.channels, Window2D(conv.geometry), conv.weights,
                                   conv.epilogue};
  return SuitsWinograd(images) ? RouteOfPlan("Winograd 4x4", Winograd(images, pool)) : nullptr;
}

}  // namespace sard::cpu
