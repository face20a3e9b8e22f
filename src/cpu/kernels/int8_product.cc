// Matrix products and convolutions of bytes. A task makes some columns of a patch of the output.
// Its thread first stages the input under that patch, with its padding, unless it still has it from
// the task before. Windows are then read in place. All sums are exact, so no way of cutting up the
// work changes a result.
#include "base/machine.h"
#include "cpu/kernels/int8_weights.h"

namespace sard::cpu {
namespace {

constexpr int64_t kColumnsOfTask = simd::kFusedColumns;
// The steps of a panel that are multiplied at once, and so must stay in the L1 cache.
constexpr int64_t kStepsAtOnce = 256;
// When all of a task's weights fit there, so should the sums, which are then made in chunks.
constexpr int64_t kShallowSteps = 64, kRowsOfChunk = 48;
constexpr int64_t kWinogradChannels = 128, kPoints = 36;
static_assert(kWinogradChannels <= simd::kExactWinogradChannels);

// How one axis of the output is cut into patches, and how their input is staged.
struct Cut {
  Cut(const WindowAxis& axis, int64_t limit, int64_t multiple)
      : size(EvenPiece(axis.output, limit, multiple)),
        count(DivideUp(axis.output, size)),
        skip(axis.kernel == 1 ? axis.stride : 1),
        stride(axis.stride / skip),
        staged((size - 1) * stride + axis.span()) {}

  // Which of the first `windows` starts at this staged place, or -1.
  int64_t WindowAt(int64_t place, int64_t windows) const {
    const int64_t window = stride == 1 ? place : place / stride;
    return window * stride == place && window < windows ? window : -1;
  }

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

// What a thread has staged.
struct Held {
  int64_t patch = -1;
  int64_t excess = 0;  // How many items are in its list.
};

// Limited bytes start this far below their zero point, which leaves the most of them in range.
constexpr int kRoomBelowZero = 76;

// One run of the kernel.
class Convolution {
 public:
  Convolution(StepContext& ctx, const Int8Weights& weights, const Int8Epilogue& epilogue,
              const Window2D& window, int64_t images)
      : x_(ctx.Input(Int8Product::kX)),
        weights_(weights),
        form_(weights.form),
        epilogue_(epilogue),
        zero_(UnsignedZero(ctx, Int8Product::kXZero) - form_.centre),
        base_(form_.limited ? std::clamp(zero_ - kRoomBelowZero, 0, 127) : 0),
        finish_(epilogue.For(ctx, zero_ - base_)),
        window_(window),
        winograd_(SuitsWinograd()),
        fused_(!winograd_ && epilogue.MayFuse(ctx) && !weights.Ones()),
        in_place_(MayReadInPlace()),
        shallow_(weights.taps * weights.steps <= kShallowSteps),
        along_(window.x, PixelsOfPatch(ctx) / (winograd_ ? 4 : 1), winograd_ ? 4 : 1),
        down_(window.y, PixelsOfPatch(ctx) / along_.size, winograd_ ? 4 : 1),
        pixel_(weights.channels * form_.width),
        line_(CheckedMul(along_.staged, pixel_)),
        pixels_(down_.size * along_.size),
        patches_(images * weights.groups * down_.count * along_.count) {}

  void Compute(StepContext& ctx) {
    const int threads = ctx.pool().threads();
    const int64_t tasks = patches_ * DivideUp(weights_.columns, kColumnsOfTask);
    const bool few = tasks < 6 * threads && !(fused_ && tasks % threads == 0);
    const bool narrow = winograd_ || (few && threads > 1);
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
    // Transforming the weights costs about as much as three more tiles.
    const int64_t tiles = DivideUp(window_.y.output, 4) * DivideUp(window_.x.output, 4);
    return weights_.suits_winograd &&
           (tiles + 3) * kPoints < window_.y.output * window_.x.output * 7;
  }

  // Staging would only copy the pixels.
  bool MayReadInPlace() const {
    const auto is_point = [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
    };
    return is_point(window_.y) && is_point(window_.x) && form_.width == 1 && !form_.limited &&
           form_.centre == FlipOf(x_.type()) && weights_.channels % form_.per_step() == 0;
  }

  // Enough to pay for preparing the weights, and few enough for the L2 cache.
  int64_t PixelsOfPatch(StepContext& ctx) const {
    if (winograd_)
      return 16 * std::clamp<int64_t>(Caches().l2 / 2 / (kPoints * 2 * weights_.channels), 16, 48);
    // A thread that keeps to the same pixels from layer to layer finds them in its own cache. But
    // for a few pixels and heavy weights, it is better that each thread reads only some of those.
    const int64_t most = shallow_ ? 240 : 144;
    const int64_t share = DivideUp(window_.y.output * window_.x.output, ctx.pool().threads());
    const bool has_heavy_weights =
        weights_.columns / form_.panel * weights_.panel_size() > Caches().l2 / 2;
    if (share < 4 * simd::kTileRows || (fused_ && has_heavy_weights && share < most / 2))
      return most;
    return EvenPiece(share, most, fused_ ? 1 : simd::kTileRows);
  }

  void Allocate(StepContext& ctx) {
    const int threads = ctx.pool().threads();
    const int64_t tiles = pixels_ / 16;
    const int64_t points = winograd_ ? kPoints : 0;
    // A spare line between the points keeps them from sharing a set of the cache.
    point_stride_ = RoundUp(tiles * pixel_, 128) + 64;
    product_stride_ = RoundUp(tiles * form_.panel, 32) + 16;
    taps_ = scratch_.Reserve<int64_t>(weights_.taps);
    held_ = scratch_.Reserve<Held>(1, threads);
    offsets_ = scratch_.Reserve<int64_t>(pixels_, threads);
    // The last step of a tap may read on, into what has weights of 0.
    const int64_t staged = CheckedMul(down_.staged, line_);
    staged_ = scratch_.Reserve<uint8_t>(CheckedAdd(staged, 32), threads);
    if (form_.limited) {  // Little of this is ever touched.
      staged_excess_ = scratch_.Reserve<simd::Excess>(staged / 2 + 1, threads);
      excess_ = scratch_.Reserve<simd::Excess>(
          CheckedMul(2 * pixels_, weights_.taps * weights_.steps), threads);
    }
    widened_ = scratch_.Reserve<int16_t>(
        std::max({kShallowSteps * 2 * kColumnsOfTask, kStepsAtOnce * 2 * form_.panel,
                  winograd_ ? 6 * kWinogradChannels * form_.panel : 0}),
        threads);
    sums_ = scratch_.Reserve<int32_t>(pixels_ * columns_ + simd::kSumsReadAtOnce, threads);
    row_sums_ = scratch_.Reserve<int32_t>(weights_.Ones() ? pixels_ * form_.panel : 0, threads);
    points_ = scratch_.Reserve<uint8_t>(points * point_stride_, threads);
    products_ = scratch_.Reserve<int32_t>(points * product_stride_, threads);
    scratch_.Allocate(ctx);
    for (int thread = 0; thread < threads; ++thread) *scratch_.Get(held_, thread) = {};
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
    if (std::exchange(scratch_.Get(held_, thread)->patch, patch) != patch) {
      if (!in_place_) Stage(task);
      winograd_ ? TransformPatch(task) : ListWindows(task);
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
        std::fill(staged + from, staged + to, static_cast<uint8_t>(zero_));
      } else {
        std::fill_n(reinterpret_cast<int16_t*>(staged + from), (to - from) / 2, zero_);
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
                      form_, staged + start);
      done = y * line_ + columns.last * pixel_;
    }
    pad(done, down_.staged * line_ + 4);
  }

  void ListWindows(const Task& task) const {
    int64_t* offsets = scratch_.Get(offsets_, task.thread);
    int64_t start = 0, across = along_.stride * pixel_, down = down_.stride * line_;
    if (in_place_) {
      const int64_t pixel = x_.shape().back(), line = window_.x.input * pixel;
      across = window_.x.stride * pixel;
      down = window_.y.stride * line;
      start = task.image * window_.y.input * line + task.top * down + task.left * across +
              task.group * weights_.channels;
    }
    for (int64_t y = 0, width = task.width; y < task.height; ++y, start += down) {
      for (int64_t x = 0; x < width; ++x) *offsets++ = start + x * across;
    }
    if (form_.limited) Limit(task);
    if (!weights_.Ones()) return;
    Multiply(task, 0, task.height * task.width, weights_.Ones(),
             {scratch_.Get(row_sums_, task.thread), form_.panel, 1});
  }

  // Lists each excess once for every window that it is in. For a 1x1 window, the rows are in order.
  void Limit(const Task& task) const {
    simd::Excess* const staged = scratch_.Get(staged_excess_, task.thread);
    const int64_t found = simd::LimitBytes(scratch_.Get(staged_, task.thread), down_.staged * line_,
                                           static_cast<uint8_t>(base_), staged);
    simd::Excess* const list = scratch_.Get(excess_, task.thread);
    const WindowAxis &down = window_.y, &along = window_.x;
    const bool is_one_line = down_.staged == 1 && along.kernel == 1;
    int64_t count = 0;
    for (const simd::Excess& item : std::span(staged, found)) {
      const int64_t place = item.at / pixel_, start = place * pixel_;
      if (is_one_line) {
        list[count++] = {item.bytes, item.sign, (item.at - start) * form_.panel, place};
        continue;
      }
      const int64_t y = place / along_.staged, x = place % along_.staged;
      for (int64_t ky = 0, above = y; ky < down.kernel && above >= 0;
           ++ky, above -= down.dilation) {
        const int64_t row = down_.WindowAt(above, task.height);
        for (int64_t kx = 0, left = x; row >= 0 && kx < along.kernel && left >= 0;
             ++kx, left -= along.dilation) {
          const int64_t column = along_.WindowAt(left, task.width);
          if (column < 0) continue;
          const int64_t depth = (ky * along.kernel + kx) * pixel_ + item.at - start;
          list[count++] = {item.bytes, item.sign, depth * form_.panel, row * task.width + column};
        }
      }
    }
    scratch_.Get(held_, task.thread)->excess = count;
  }

  const uint8_t* Source(const Task& task) const {
    return in_place_ ? BytesOf(x_) : scratch_.Get(staged_, task.thread);
  }

  // Multiplies some rows by as many neighbouring panels as `sums` has columns for.
  void Multiply(const Task& task, int64_t row, int64_t rows, const int8_t* panels,
                const simd::Sums& sums) const {
    const int64_t taps = weights_.taps, steps = weights_.steps, size = weights_.panel_size();
    const int64_t steps_at_once = shallow_ ? steps : EvenPiece(steps, kStepsAtOnce, 4);
    const int64_t taps_at_once = shallow_ ? taps : EvenPiece(taps, kStepsAtOnce / steps);
    const int64_t count = DivideUp(sums.columns, form_.panel);
    for (int64_t tap = 0; tap < taps; tap += taps_at_once) {
      for (int64_t step = 0; step < steps; step += steps_at_once) {
        const simd::StagedRows a = {
            Source(task) + step * 4, std::span(scratch_.Get(offsets_, task.thread) + row, rows),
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
              form_, a, b,
              {sums.data + p * form_.panel, sums.stride, sums.columns - p * form_.panel, done > 0},
              weights_.From(next, row == 0 ? length : 0));
        }
      }
    }
    if (!form_.limited || scratch_.Get(held_, task.thread)->excess == 0) return;
    const std::span excess(scratch_.Get(excess_, task.thread),
                           scratch_.Get(held_, task.thread)->excess);
    const auto from = [&](int64_t first) {
      return std::partition_point(excess.begin(), excess.end(),
                                  [&](const simd::Excess& item) { return item.row < first; });
    };
    simd::AddExcess({from(row), from(row + rows)}, row, panels, size, sums);
  }

  void MultiplyWindows(const Task& task) const {
    int32_t* const sums = scratch_.Get(sums_, task.thread);
    const bool in_order = !form_.limited || window_.y.kernel * window_.x.kernel == 1;
    const int64_t pixels = task.height * task.width;
    const int64_t chunk = shallow_ && in_order ? kRowsOfChunk : pixels;
    const int64_t column = task.group * weights_.columns + task.column;
    if (fused_) {
      const int8_t* panels = weights_.Panel(task.group, task.column);
      const int64_t size = DivideUp(task.columns, form_.panel) * weights_.panel_size();
      return simd::MultiplyToBytes(
          {Source(task), std::span(scratch_.Get(offsets_, task.thread), pixels),
           std::span(scratch_.Get(taps_), weights_.taps), weights_.steps},
          panels, weights_.panel_size(), finish_, {FirstPixel(task), pixels, column, task.columns},
          weights_.From(panels + size, size));
    }
    for (int64_t row = 0; row < pixels; row += chunk) {
      const int64_t rows = std::min(chunk, pixels - row);
      const simd::Sums block = {sums, columns_, task.columns};
      Multiply(task, row, rows, weights_.Panel(task.group, task.column), block);
      if (weights_.Ones()) {
        simd::SubtractProducts(scratch_.Get(row_sums_, task.thread) + row * form_.panel, rows,
                               &weights_.zeros[column], block);
      }
      // A patch is whole lines or a part of one, so its pixels follow one another in the output.
      epilogue_.Finish(sums, columns_, finish_,
                       {FirstPixel(task) + row, rows, column, task.columns});
    }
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
              form_,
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
  const int zero_, base_;  // As staged, and what LimitBytes then takes away.
  const simd::SumsEpilogue finish_;
  const Window2D& window_;
  const bool winograd_, fused_, in_place_, shallow_;
  const Cut along_, down_;
  const int64_t pixel_, line_;  // In staged bytes.
  const int64_t pixels_;        // Of a whole patch.
  const int64_t patches_;
  int64_t columns_ = 0;  // Of a whole task.
  // Winograd's method multiplies at several points, and then joins the products.
  int64_t point_stride_ = 0, product_stride_ = 0;
  ScratchLayout scratch_;
  ScratchLayout::Part<int64_t> taps_ = {}, offsets_ = {};
  ScratchLayout::Part<Held> held_ = {};
  ScratchLayout::Part<simd::Excess> staged_excess_ = {}, excess_ = {};
  ScratchLayout::Part<uint8_t> staged_ = {}, points_ = {};
  ScratchLayout::Part<int16_t> widened_ = {};
  ScratchLayout::Part<int32_t> sums_ = {}, row_sums_ = {}, products_ = {};
};

class Int8ProductKernel final : public SimpleKernel {
 public:
  explicit Int8ProductKernel(const Request& request)
      : op_(*request.op.As<Int8Product>()),
        epilogue_(op_),
        weights_(op_, *request.constants[Int8Product::kWeights], epilogue_, request.pool),
        kernel_(ops::SpatialSizes(request.constants[Int8Product::kWeights]->dims)) {}

  void Run(StepContext& ctx) const override {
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
