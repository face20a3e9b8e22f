// Matrix products and convolutions of bytes. A task makes some columns of a patch of the output.
// Its thread first stages the input under that patch, with its padding, unless it still has it from
// the task before. Windows are then read in place. All sums are exact, so no way of cutting up the
// work changes a result.
#include "base/machine.h"
#include "cpu/kernels/int8_weights.h"

namespace sard::cpu {
namespace {

constexpr int64_t kColumnsOfTask = 64;
// The steps of a panel that are multiplied at once, and so must stay in the L1 cache.
constexpr int64_t kStepsAtOnce = 256;
// When all of a task's weights fit there, so should the sums, which are then made in chunks.
constexpr int64_t kShallowSteps = 64, kRowsOfChunk = 24;
constexpr int64_t kWinogradChannels = 128, kPoints = 36;
static_assert(kWinogradChannels <= simd::kExactWinogradChannels);

// A quarter of a matrix, plus `sign` times another. They are numbered along the rows.
struct Quarters {
  int first, sign = 0, second = 0;
};
constexpr struct {
  Quarters a, b;
} kStrassenProducts[] = {{{0, 1, 3}, {0, 1, 3}}, {{2, 1, 3}, {0}}, {{0}, {1, -1, 3}},
                         {{3}, {2, -1, 0}},      {{0, 1, 1}, {3}}, {{2, -1, 0}, {0, 1, 1}},
                         {{1, -1, 3}, {2, 1, 3}}};

// How one axis of the output is cut into patches, and how their input is staged.
struct Cut {
  Cut(const WindowAxis& axis, int64_t limit, int64_t multiple)
      : size(EvenPiece(axis.output, limit, multiple)),
        count(DivideUp(axis.output, size)),
        skip(axis.kernel == 1 ? axis.stride : 1),
        stride(axis.stride / skip),
        staged((size - 1) * stride + axis.span()) {}

  int64_t size, count;
  int64_t skip;    // The step through the input, which leaves out what no window reads.
  int64_t stride;  // Of the window, through what is staged.
  int64_t staged;
};

struct Task {
  int64_t image, group;
  int64_t top, left, height, width;
  int64_t column, columns;  // Within the group.
  int thread;
};

// One run of the kernel.
class Convolution {
 public:
  Convolution(KernelContext& ctx, const Int8Weights& weights, const Int8Epilogue& epilogue,
              const Window2D& window, int64_t images)
      : x_(ctx.Input(Int8Product::kX)),
        weights_(weights),
        form_(weights.form),
        epilogue_(epilogue),
        finish_(epilogue.For(ctx, UnsignedZero(ctx, Int8Product::kXZero) - form_.centre)),
        window_(window),
        winograd_(SuitsWinograd()),
        shallow_(weights.taps * weights.steps <= kShallowSteps),
        along_(window.x, PixelsOfPatch() / (winograd_ ? 4 : 1), winograd_ ? 4 : 1),
        down_(window.y, PixelsOfPatch() / along_.size, winograd_ ? 4 : 1),
        pixel_(weights.channels * form_.width),
        line_(CheckedMul(along_.staged, pixel_)),
        pixels_(down_.size * along_.size),
        patches_(images * weights.groups * down_.count * along_.count) {}

  void Compute(KernelContext& ctx) {
    const int threads = ctx.pool().threads();
    const bool few = patches_ * DivideUp(weights_.columns, kColumnsOfTask) < 6 * threads;
    strassen_ = SuitsStrassen() && patches_ * weights_.columns >= threads * kColumnsOfTask;
    const bool narrow = winograd_ || (few && threads > 1 && !strassen_);
    columns_ = narrow ? kColumnsOfTask / 2 : kColumnsOfTask;
    Allocate(ctx);
    const int64_t parts = DivideUp(weights_.columns, columns_);
    const double products = static_cast<double>(ctx.Output(0).size()) *
                            static_cast<double>(weights_.taps * weights_.steps * form_.per_step());
    ShareOut(ctx.pool(), patches_ * parts, products, [&](int64_t index, int thread) {
      Run(index / parts, index % parts * columns_, thread);
    });
  }

 private:
  bool SuitsWinograd() const {
    for (const WindowAxis& axis : {window_.y, window_.x}) {
      if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return false;
    }
    // Transforming the weights costs about as much as three more tiles.
    const int64_t tiles = DivideUp(window_.y.output, 4) * DivideUp(window_.x.output, 4);
    return form_.width == 2 && !weights_.Ones() && weights_.channels % form_.panel == 0 &&
           weights_.channels >= 32 &&
           (tiles + 3) * kPoints < window_.y.output * window_.x.output * 7;
  }

  // It saves an eighth of the multiplications, less the additions, which need long sides to vanish.
  bool SuitsStrassen() const {
    return form_.width == 2 && window_.y.kernel == 1 && window_.x.kernel == 1 && pixels_ >= 96 &&
           weights_.channels >= 384 && weights_.channels % (2 * form_.panel) == 0 &&
           weights_.columns >= 256 && weights_.columns % (2 * form_.panel) == 0;
  }

  // Enough to pay for preparing the weights, and few enough for the L2 cache.
  int64_t PixelsOfPatch() const {
    if (!winograd_) return shallow_ ? 240 : 144;
    return 16 * std::clamp<int64_t>(Caches().l2 / 2 / (kPoints * 2 * weights_.channels), 16, 48);
  }

  void Allocate(KernelContext& ctx) {
    const int threads = ctx.pool().threads();
    const int64_t tiles = pixels_ / 16, half = DivideUp(pixels_, 2);
    const int64_t points = winograd_ ? kPoints : strassen_ ? std::ssize(kStrassenProducts) : 0;
    // A spare line between the points keeps them from sharing a set of the cache.
    point_stride_ = RoundUp(winograd_ ? tiles * pixel_ : half * pixel_ / 2, 128) + 64;
    product_stride_ = RoundUp(winograd_ ? tiles * form_.panel : half * columns_ / 2, 32) + 16;
    taps_ = scratch_.Reserve<int64_t>(weights_.taps);
    held_ = scratch_.Reserve<int64_t>(1, threads);
    offsets_ = scratch_.Reserve<int64_t>(pixels_, threads);
    // The last step of a tap may read on, into what has weights of 0. A spare pixel makes the count
    // of rows even.
    staged_ =
        scratch_.Reserve<uint8_t>(CheckedAdd(CheckedMul(down_.staged, line_), pixel_ + 4), threads);
    widened_ = scratch_.Reserve<int16_t>(
        std::max({kShallowSteps * 2 * kColumnsOfTask, kStepsAtOnce * 2 * form_.panel,
                  winograd_ ? 6 * kWinogradChannels * form_.panel : 0}),
        threads);
    sums_ = scratch_.Reserve<int32_t>(2 * half * columns_ + simd::kSumsReadAtOnce, threads);
    row_sums_ = scratch_.Reserve<int32_t>(weights_.Ones() ? pixels_ * form_.panel : 0, threads);
    points_ = scratch_.Reserve<uint8_t>(points * point_stride_, threads);
    products_ = scratch_.Reserve<int32_t>(points * product_stride_, threads);
    scratch_.Allocate(ctx);
    for (int thread = 0; thread < threads; ++thread) *scratch_.Get(held_, thread) = -1;
    const int64_t across = weights_.taps / window_.y.kernel;
    for (int64_t tap = 0; tap < weights_.taps; ++tap) {
      scratch_.Get(taps_)[tap] =
          tap / across * window_.y.dilation * line_ + tap % across * window_.x.dilation * pixel_;
    }
  }

  void Run(int64_t patch, int64_t column, int thread) const {
    const int64_t item = patch / along_.count / down_.count;
    const int64_t top = patch / along_.count % down_.count * down_.size,
                  left = patch % along_.count * along_.size;
    const Task task = {.image = item / weights_.groups,
                       .group = item % weights_.groups,
                       .top = top,
                       .left = left,
                       .height = std::min(down_.size, window_.y.output - top),
                       .width = std::min(along_.size, window_.x.output - left),
                       .column = column,
                       .columns = std::min(columns_, weights_.columns - column),
                       .thread = thread};
    if (std::exchange(*scratch_.Get(held_, thread), patch) != patch) {
      Stage(task);
      winograd_ ? TransformPatch(task) : ListWindows(task);
      if (strassen_) AddQuarters(task);
    }
    winograd_ ? MultiplyPoints(task) : MultiplyWindows(task);
  }

  void Stage(const Task& task) const {
    const WindowAxis &down = window_.y, &along = window_.x;
    const int64_t top = task.top * down.stride - down.pad_begin,
                  left = task.left * along.stride - along.pad_begin;
    const Inside rows(top, down_.skip, down_.staged, down.input);
    const Inside columns(left, along_.skip, along_.staged, along.input);
    const int64_t channels = x_.shape().back();
    uint8_t* const staged = scratch_.Get(staged_, task.thread);
    const auto pad = [&](int64_t from, int64_t to) {
      if (form_.width == 1) {
        std::fill(staged + from, staged + to, static_cast<uint8_t>(finish_.zero));
      } else {
        std::fill_n(reinterpret_cast<int16_t*>(staged + from), (to - from) / 2, finish_.zero);
      }
    };
    int64_t done = 0;
    for (int64_t y = rows.first; y < rows.last && columns.first < columns.last; ++y) {
      const int64_t row = task.image * down.input + top + y * down_.skip;
      const int64_t first = row * along.input + left + columns.first * along_.skip;
      const int64_t start = y * line_ + columns.first * pixel_;
      pad(done, start);
      simd::StageRuns({BytesOf(x_) + first * channels + task.group * weights_.channels,
                       columns.last - columns.first, along_.skip * channels, weights_.channels,
                       FlipOf(x_.type())},
                      staged + start);
      done = y * line_ + columns.last * pixel_;
    }
    pad(done, down_.staged * line_ + pixel_);
  }

  void ListWindows(const Task& task) const {
    int64_t* offsets = scratch_.Get(offsets_, task.thread);
    for (int64_t y = 0; y < task.height; ++y) {
      for (int64_t x = 0; x < task.width; ++x)
        *offsets++ = y * down_.stride * line_ + x * along_.stride * pixel_;
    }
    if (!weights_.Ones()) return;
    Multiply(task, 0, task.height * task.width, weights_.Ones(),
             {scratch_.Get(row_sums_, task.thread), form_.panel, 1});
  }

  // Multiplies some rows by as many neighbouring panels as `sums` has columns for.
  void Multiply(const Task& task, int64_t row, int64_t rows, const int8_t* panels,
                const simd::Sums& sums) const {
    const int64_t taps = weights_.taps, steps = weights_.steps, size = weights_.panel_size();
    const int64_t steps_at_once = EvenPiece(steps, kStepsAtOnce, 4);
    const int64_t taps_at_once = EvenPiece(taps, kStepsAtOnce / steps);
    const int64_t count = DivideUp(sums.columns, form_.panel);
    for (int64_t tap = 0; tap < taps; tap += taps_at_once) {
      for (int64_t step = 0; step < steps; step += steps_at_once) {
        const simd::StagedRows a = {
            scratch_.Get(staged_, task.thread) + step * 4,
            std::span(scratch_.Get(offsets_, task.thread) + row, rows),
            std::span(scratch_.Get(taps_) + tap, std::min(taps_at_once, taps - tap)),
            std::min(steps_at_once, steps - step)};
        const int64_t done = (tap * steps + step) * weights_.step_size();
        const int64_t length = std::ssize(a.taps) * a.steps * weights_.step_size();
        for (int64_t p = 0; p < count; ++p) {
          const int8_t* bytes = panels + p * size + done;
          const void* b = bytes;
          if (form_.width == 2) {
            // Shallow panels stay widened for the chunks of rows that follow.
            int16_t* widened = scratch_.Get(widened_, task.thread) + (shallow_ ? p * size : 0);
            if (row == 0) simd::WidenWeights(bytes, length, widened);
            b = widened;
          }
          const int8_t* next = p + 1 < count          ? bytes + size
                               : done + length < size ? panels + done + length
                                                      : panels + count * size;
          simd::MultiplyStaged(
              a, b,
              {sums.data + p * form_.panel, sums.stride, sums.columns - p * form_.panel, done > 0},
              weights_.From(next, row == 0 ? length : 0));
        }
      }
    }
  }

  void MultiplyWindows(const Task& task) const {
    int32_t* const sums = scratch_.Get(sums_, task.thread);
    const int64_t pixels = task.height * task.width, chunk = shallow_ ? kRowsOfChunk : pixels;
    const int64_t column = task.group * weights_.columns + task.column;
    for (int64_t row = 0; row < pixels; row += chunk) {
      const int64_t rows = std::min(chunk, pixels - row);
      const simd::Sums block = {sums, columns_, task.columns};
      strassen_ ? MultiplyQuarters(task, block)
                : Multiply(task, row, rows, weights_.Panel(task.group, task.column), block);
      if (weights_.Ones()) {
        simd::SubtractProducts(scratch_.Get(row_sums_, task.thread) + row * form_.panel, rows,
                               &weights_.zeros[column], block);
      }
      // A patch is whole lines or a part of one, so its pixels follow one another in the output.
      epilogue_.Finish(sums, columns_, finish_,
                       {FirstPixel(task) + row, rows, column, task.columns});
    }
  }

  // The rows of a 1x1 window are staged one after another. This makes each product's left side.
  void AddQuarters(const Task& task) const {
    const int64_t rows = DivideUp(task.height * task.width, 2), length = pixel_ / 2;
    for (int64_t row = 0; row < rows; ++row) {
      const auto quarter = [&](int index) {
        return scratch_.Get(staged_, task.thread) + (index / 2 * rows + row) * pixel_ +
               index % 2 * length;
      };
      uint8_t* target = scratch_.Get(points_, task.thread) + row * length;
      for (const auto& [a, b] : kStrassenProducts) {
        simd::AddStaged(quarter(a.first), a.sign, quarter(a.second), length, target);
        target += point_stride_;
      }
      scratch_.Get(offsets_, task.thread)[row] = row * length;
    }
  }

  void MultiplyQuarters(const Task& task, const simd::Sums& sums) const {
    const int64_t rows = DivideUp(task.height * task.width, 2), columns = task.columns / 2;
    const int64_t steps = weights_.steps / 2, at_once = EvenPiece(steps, kStepsAtOnce, 4);
    const int64_t panel = form_.panel, step_size = weights_.step_size();
    const uint8_t* left = scratch_.Get(points_, task.thread);
    int16_t* const right = scratch_.Get(widened_, task.thread);
    int32_t* product = scratch_.Get(products_, task.thread);
    const int8_t* upcoming = weights_.Panel(task.group, task.column + task.columns);
    for (const auto& [a, b] : kStrassenProducts) {
      for (int64_t step = 0; step < steps; step += at_once) {
        const int64_t count = std::min(at_once, steps - step);
        for (int64_t column = 0; column < columns; column += panel) {
          const auto quarter = [&](int index) {
            return weights_.Panel(task.group, task.column + index % 2 * columns + column) +
                   (index / 2 * steps + step) * step_size;
          };
          simd::AddWeights(quarter(b.first), b.sign, quarter(b.second), count * step_size, right);
          // Over all the products, this fetches the next task's four quarters.
          const std::span<const int8_t> fetched =
              weights_.From(upcoming, count * step_size * 4 / 7);
          upcoming += fetched.size();
          simd::MultiplyStaged(
              {left + step * 4, std::span(scratch_.Get(offsets_, task.thread), rows), simd::kOneTap,
               count},
              right, {product + column, columns, panel, step > 0}, fetched);
        }
      }
      left += point_stride_;
      product += product_stride_;
    }
    simd::JoinSevenProducts(scratch_.Get(products_, task.thread), product_stride_, rows, sums);
  }

  int64_t FirstPixel(const Task& task) const {
    return (task.image * window_.y.output + task.top) * window_.x.output + task.left;
  }

  void TransformPatch(const Task& task) const {
    int64_t tile = 0;
    for (int64_t y = 0; y < task.height; y += 4) {
      for (int64_t x = 0; x < task.width; x += 4, ++tile) {
        scratch_.Get(offsets_, task.thread)[tile] = tile * pixel_;
        simd::TransformInt8Tile(scratch_.Get(staged_, task.thread) + y * line_ + x * pixel_, line_,
                                weights_.channels,
                                scratch_.Get(points_, task.thread) + tile * pixel_, point_stride_);
      }
    }
  }

  // The weights are transformed as they are needed. Stored, they would take 8 times the memory.
  void MultiplyPoints(const Task& task) const {
    const int64_t channels = weights_.channels, panel = form_.panel;
    const int64_t tiles = DivideUp(task.height, 4) * DivideUp(task.width, 4);
    const int64_t at_once = EvenPiece(channels, kWinogradChannels, panel);
    const int64_t share = DivideUp(weights_.panel_size(), DivideUp(channels, at_once) * kPoints);
    int16_t* const transformed = scratch_.Get(widened_, task.thread);
    int32_t* const products = scratch_.Get(products_, task.thread);
    int32_t* const sums = scratch_.Get(sums_, task.thread);
    for (int64_t column = 0; column < task.columns; column += panel) {
      const int8_t* weights = weights_.Panel(task.group, task.column + column);
      const int8_t* upcoming = weights + weights_.panel_size();
      for (int64_t c = 0; c < channels; c += at_once) {
        const int64_t count = std::min(at_once, channels - c);
        for (int point = 0; point < kPoints; ++point) {
          if (point % 6 == 0) {
            simd::TransformInt8Weights(weights + c * panel, channels * panel, count * panel,
                                       point / 6, transformed);
          }
          const std::span<const int8_t> fetched = weights_.From(upcoming, share);
          upcoming += fetched.size();
          simd::MultiplyStaged(
              {scratch_.Get(points_, task.thread) + point * point_stride_ + c * 2,
               std::span(scratch_.Get(offsets_, task.thread), tiles), simd::kOneTap, count / 2},
              transformed + point % 6 * count * panel,
              {products + point * product_stride_, panel, panel}, fetched);
        }
        const int32_t* tile = products;
        for (int64_t y = 0; y < task.height; y += 4) {
          for (int64_t x = 0; x < task.width; x += 4, tile += panel) {
            simd::UntransformInt8Tile(
                tile, product_stride_,
                {sums + (y * along_.size + x) * columns_ + column, columns_, panel, c > 0},
                along_.size);
          }
        }
      }
    }
    for (int64_t y = 0; y < task.height; ++y) {
      epilogue_.Finish(sums + y * along_.size * columns_, columns_, finish_,
                       {FirstPixel(task) + y * window_.x.output, task.width,
                        task.group * weights_.columns + task.column, task.columns});
    }
  }

  const Tensor& x_;
  const Int8Weights& weights_;
  const simd::Int8Form form_;
  const Int8Epilogue& epilogue_;
  const simd::SumsEpilogue finish_;
  const Window2D& window_;
  const bool winograd_, shallow_;
  const Cut along_, down_;
  const int64_t pixel_, line_;  // In staged bytes.
  const int64_t pixels_;        // Of a whole patch.
  const int64_t patches_;
  bool strassen_ = false;
  int64_t columns_ = 0;  // Of a whole task.
  // Winograd's and Strassen's methods multiply at several points, and then join the products.
  int64_t point_stride_ = 0, product_stride_ = 0;
  ScratchLayout scratch_;
  ScratchLayout::Part<int64_t> taps_ = {}, held_ = {}, offsets_ = {};
  ScratchLayout::Part<uint8_t> staged_ = {}, points_ = {};
  ScratchLayout::Part<int16_t> widened_ = {};
  ScratchLayout::Part<int32_t> sums_ = {}, row_sums_ = {}, products_ = {};
};

class Int8ProductKernel final : public Kernel {
 public:
  explicit Int8ProductKernel(const Request& request)
      : op_(*request.op.As<Int8Product>()),
        epilogue_(op_),
        weights_(op_, *request.constants[Int8Product::kWeights], epilogue_, request.pool),
        kernel_(ops::SpatialSizes(request.constants[Int8Product::kWeights]->dims)) {}

  void Run(KernelContext& ctx) const override {
    const Shape& x = ctx.Input(Int8Product::kX).shape();
    Window2D window(op_.conv ? op_.conv->window.Resolve(ImageSizes(x), kernel_)
                             : ops::WindowGeometry());
    int64_t images = x[0];
    const auto is_plain = [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input;
    };
    if (is_plain(window.y) && is_plain(window.x)) {  // Then all the pixels are one long line.
      const int64_t rows = ctx.Output(0).size() / op_.columns();
      window.y = {};
      window.x = {.input = rows, .output = rows};
      images = 1;
    }
    Convolution(ctx, weights_, epilogue_, window, images).Compute(ctx);
  }
  std::string_view name() const override { return op_.conv ? "int8 convolution" : "int8 gemm"; }
  bool Consumes(int input) const override { return input == Int8Product::kWeights; }
  bool MayOverwrite(int input) const override { return input == Int8Product::kAddend; }

 private:
  const Int8Product& op_;
  Int8Epilogue epilogue_;
  Int8Weights weights_;
  Shape kernel_;
};

std::unique_ptr<Kernel> MakeInt8Product(const Request& request) {
  return IsDepthwise(request) ? nullptr : std::make_unique<Int8ProductKernel>(request);
}
SARD_TUNED_KERNEL(Int8Product, MakeInt8Product);

}  // namespace
}  // namespace sard::cpu
