// Matrix products and convolutions of bytes. A task makes some columns of a patch of the output.
// Its thread first stages the input under that patch, with its padding, unless it still has it from
// the task before. Windows are then read in place. All sums are exact, so no way of cutting up the
// work changes a result.
#include "cpu/kernels/int8_weights.h"
#include "cpu/matrix/pieces.h"

namespace sard::cpu {
namespace {

constexpr int64_t kColumnsOfTask = simd::kFusedColumns;
// When all of a task's weights fit in the L1 cache, so should the sums, which are then made in
// chunks.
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

// Some columns of a patch.
struct Patch {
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

class Int8Convolution {
 public:
  Int8Convolution(StepContext& ctx, const Int8Weights& weights, const Int8Epilogue& epilogue,
                  const Window2D& window, int64_t images)
      : weights_(weights),
        tile_(weights.tile),
        form_(tile_.form),
        epilogue_(epilogue),
        window_(window),
        winograd_(SuitsWinograd()),
        fused_(!winograd_ && epilogue.MayFuse(ctx) && !weights.Ones()
                   ? simd::FindFusedProduct(form_, weights.columns,
                                            window.y.kernel * window.x.kernel, weights.steps)
                   : nullptr),
        in_place_(MayReadInPlace(ctx.Input(Int8Product::kX).type())),
        shallow_(weights.taps * weights.steps <= kShallowSteps),
        // The work is cut as if its pixels were one line, and patches of about that size follow.
        ideal_(Partition(WorkOf(images), ctx.pool())),
        along_(window.x, ideal_.rows().longest() / (winograd_ ? 4 : 1), winograd_ ? 4 : 1),
        down_(window.y, ideal_.rows().longest() / along_.size, winograd_ ? 4 : 1),
        pixel_(weights.channels * form_.width),
        line_(CheckedMul(along_.staged, pixel_)),
        pixels_(down_.size * along_.size),
        columns_(RoundUp(ideal_.columns().longest(), kColumnsOfTask / 2)),
        tasks_(images * weights.groups * down_.count * along_.count, {}, ideal_.columns(),
               ideal_.threads()) {
    Reserve();
  }

  std::string Method() const { return winograd_ ? "Winograd 4x4" : tile_.Label(); }

  void Run(StepContext& ctx) {
    x_ = &ctx.Input(Int8Product::kX);
    zero_ = UnsignedZero(ctx, Int8Product::kXZero) - form_.centre;
    base_ = form_.limited ? std::clamp(zero_ - kRoomBelowZero, 0, 127) : 0;
    finish_ = epilogue_.For(ctx, zero_ - base_);
    scratch_.Allocate(ctx);
    for (int thread = 0; thread < tasks_.threads(); ++thread) *scratch_.Get(held_, thread) = {};
    const int64_t across = weights_.taps / window_.y.kernel;
    for (int64_t tap = 0; tap < weights_.taps; ++tap) {
      scratch_.Get(taps_)[tap] =
          tap / across * window_.y.dilation * line_ + tap % across * window_.x.dilation * pixel_;
    }
    tasks_.Run(ctx.pool(), [&](const Task& task) { Compute(task); });
  }

 private:
  bool SuitsWinograd() const {
    // Transforming the weights costs about as much as three more tiles.
    const int64_t tiles = DivideUp(window_.y.output, 4) * DivideUp(window_.x.output, 4);
    return weights_.suits_winograd &&
           (tiles + 3) * kPoints < window_.y.output * window_.x.output * 7;
  }

  // Staging would only copy the pixels.
  bool MayReadInPlace(ElementType type) const {
    const auto is_point = [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
    };
    return is_point(window_.y) && is_point(window_.x) && form_.width == 1 && !form_.limited &&
           form_.centre == FlipOf(type) && weights_.channels % tile_.depth == 0;
  }

  // Each patch reads the weights again, which costs more if they are heavy or must be transformed.
  Work WorkOf(int64_t images) const {
    const WindowAxis &down = window_.y, &along = window_.x;
    const bool is_heavy =
        weights_.Group(0).panels() * weights_.panel_size() > ThisProcessor().caches.l2 / 2;
    WorkAxis pixels = {down.output * along.output, fused_ && !form_.limited ? 1 : tile_.rows,
                       is_heavy ? 24.0 : 6.0, shallow_ ? 240 : 144};
    if (winograd_) {
      pixels = {.size = RoundUp(down.output, 4) * RoundUp(along.output, 4),
                .unit = 16,
                .overhead = 16 * 3,
                .most = 16 * 48,
                .cached_bytes = kPoints * 2 * weights_.channels / 16,
                .least = 16 * 16};
    }
    return {.items = images * weights_.groups,
            .rows = pixels,
            .columns = {weights_.columns, kColumnsOfTask / 2, 4,
                        winograd_ ? kColumnsOfTask / 2 : kColumnsOfTask},
            .cost = Real(weights_.taps * weights_.steps) / (winograd_ ? 4 : 1) + 4};
  }

  void Reserve() {
    const int threads = tasks_.threads();
    const int64_t tiles = pixels_ / 16;
    const int64_t points = winograd_ ? kPoints : 0;
    // A spare line between the points keeps them from sharing a set of the cache.
    point_stride_ = RoundUp(tiles * pixel_, 128) + 64;
    product_stride_ = RoundUp(tiles * tile_.columns, 32) + 16;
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
        std::max({kShallowSteps * 2 * kColumnsOfTask, tile_.block_depth * tile_.columns,
                  winograd_ ? 6 * kWinogradChannels * tile_.columns : 0}),
        threads);
    sums_ = scratch_.Reserve<int32_t>(pixels_ * columns_ + simd::kSumsReadAtOnce, threads);
    row_sums_ = scratch_.Reserve<int32_t>(weights_.Ones() ? pixels_ * tile_.columns : 0, threads);
    points_ = scratch_.Reserve<uint8_t>(points * point_stride_, threads);
    products_ = scratch_.Reserve<int32_t>(points * product_stride_, threads);
  }

  void Compute(const Task& task) const {
    const int64_t item = task.item / along_.count / down_.count;
    const int64_t top = task.item / along_.count % down_.count * down_.size,
                  left = task.item % along_.count * along_.size;
    const Patch patch = {.image = item / weights_.groups,
                         .group = item % weights_.groups,
                         .top = top,
                         .left = left,
                         .height = std::min(down_.size, window_.y.output - top),
                         .width = std::min(along_.size, window_.x.output - left),
                         .column = task.columns.begin,
                         .columns = task.columns.size(),
                         .thread = task.thread};
    if (std::exchange(scratch_.Get(held_, task.thread)->patch, task.item) != task.item) {
      if (!in_place_) Stage(patch);
      winograd_ ? TransformPatch(patch) : ListWindows(patch);
    }
    winograd_ ? MultiplyPoints(patch) : MultiplyWindows(patch);
  }

  void Stage(const Patch& patch) const {
    const WindowAxis &down = window_.y, &along = window_.x;
    const int64_t top = patch.top * down.stride - down.pad_begin,
                  left = patch.left * along.stride - along.pad_begin;
    const Inside rows(top, down_.skip, down_.staged, down.input);
    const Inside columns(left, along_.skip, along_.staged, along.input);
    const int64_t channels = x_->shape().back();
    uint8_t* const staged = scratch_.Get(staged_, patch.thread);
    const auto pad = [&](int64_t from, int64_t to) {
      if (form_.width == 1) {
        std::fill(staged + from, staged + to, static_cast<uint8_t>(zero_));
      } else {
        std::fill_n(reinterpret_cast<int16_t*>(staged + from), (to - from) / 2, zero_);
      }
    };
    int64_t done = 0;
    for (int64_t y = rows.first; y < rows.last && columns.first < columns.last; ++y) {
      const int64_t row = patch.image * down.input + top + y * down_.skip;
      const int64_t first = row * along.input + left + columns.first * along_.skip;
      const int64_t start = y * line_ + columns.first * pixel_;
      pad(done, start);
      simd::StageRuns({BytesOf(*x_) + first * channels + patch.group * weights_.channels,
                       columns.last - columns.first, along_.skip * channels, weights_.channels,
                       FlipOf(x_->type())},
                      form_, staged + start);
      done = y * line_ + columns.last * pixel_;
    }
    pad(done, down_.staged * line_ + 8);
  }

  void ListWindows(const Patch& patch) const {
    int64_t* offsets = scratch_.Get(offsets_, patch.thread);
    int64_t start = 0, across = along_.stride * pixel_, down = down_.stride * line_;
    if (in_place_) {
      const int64_t pixel = x_->shape().back(), line = window_.x.input * pixel;
      across = window_.x.stride * pixel;
      down = window_.y.stride * line;
      start = patch.image * window_.y.input * line + patch.top * down + patch.left * across +
              patch.group * weights_.channels;
    }
    for (int64_t y = 0, width = patch.width; y < patch.height; ++y, start += down) {
      for (int64_t x = 0; x < width; ++x) *offsets++ = start + x * across;
    }
    if (form_.limited) Limit(patch);
    if (!weights_.Ones()) return;
    Multiply(patch, {0, patch.height * patch.width}, *weights_.Ones(), 0,
             {scratch_.Get(row_sums_, patch.thread), tile_.columns, 1});
  }

  // Lists each excess once for every window that it is in. For a 1x1 window, the rows are in order.
  void Limit(const Patch& patch) const {
    simd::Excess* const staged = scratch_.Get(staged_excess_, patch.thread);
    const int64_t found =
        simd::LimitBytes(scratch_.Get(staged_, patch.thread), down_.staged * line_,
                         static_cast<uint8_t>(base_), staged);
    simd::Excess* const list = scratch_.Get(excess_, patch.thread);
    const WindowAxis &down = window_.y, &along = window_.x;
    const bool is_one_line = down_.staged == 1 && along.kernel == 1;
    int64_t count = 0;
    for (const simd::Excess& item : std::span(staged, found)) {
      const int64_t place = item.at / pixel_, start = place * pixel_;
      if (is_one_line) {
        list[count++] = {item.bytes, item.sign, (item.at - start) * tile_.columns, place};
        continue;
      }
      const int64_t y = place / along_.staged, x = place % along_.staged;
      for (int64_t ky = 0, above = y; ky < down.kernel && above >= 0;
           ++ky, above -= down.dilation) {
        const int64_t row = down_.WindowAt(above, patch.height);
        for (int64_t kx = 0, left = x; row >= 0 && kx < along.kernel && left >= 0;
             ++kx, left -= along.dilation) {
          const int64_t column = along_.WindowAt(left, patch.width);
          if (column < 0) continue;
          const int64_t depth = (ky * along.kernel + kx) * pixel_ + item.at - start;
          list[count++] = {item.bytes, item.sign, depth * tile_.columns,
                           row * patch.width + column};
        }
      }
    }
    scratch_.Get(held_, patch.thread)->excess = count;
  }

  const uint8_t* Source(const Patch& patch) const {
    return in_place_ ? BytesOf(*x_) : scratch_.Get(staged_, patch.thread);
  }

  std::span<const simd::Excess> ExcessOf(const Patch& patch) const {
    if (!form_.limited) return {};
    return {scratch_.Get(excess_, patch.thread),
            static_cast<size_t>(scratch_.Get(held_, patch.thread)->excess)};
  }

  // Multiplies some rows by as many columns of b, from `column` on, as `sums` has.
  void Multiply(const Patch& patch, Interval rows, const Matrix& b, int64_t column,
                const simd::Sums& sums) const {
    const auto multiply = [&](const Piece& piece) {
      const simd::StagedRows a = {
          Source(patch) + piece.in_a_tap.begin * form_.width,
          std::span(scratch_.Get(offsets_, patch.thread) + rows.begin, rows.size()),
          std::span(scratch_.Get(taps_) + piece.taps.begin, piece.taps.size()),
          piece.in_a_tap.size() / tile_.depth};
      const int64_t at = piece.columns.begin - column;
      const void* panel = piece.b;
      if (form_.width == 2) {
        // Shallow panels stay widened for the chunks of rows that follow.
        int16_t* widened = scratch_.Get(widened_, patch.thread) + (shallow_ ? at * b.depth : 0);
        if (rows.begin == 0) {
          simd::WidenWeights(static_cast<const int8_t*>(panel), piece.steps.size() * tile_.columns,
                             widened);
        }
        panel = widened;
      }
      tile_.multiply(a, panel,
                     {sums.data + at, sums.stride, sums.columns - at, piece.steps.begin > 0},
                     {reinterpret_cast<const int8_t*>(piece.upcoming.data),
                      rows.begin == 0 ? piece.upcoming.size * sizeof(float) : 0});
    };
    ForEachPiece(tile_, b, weights_.taps, rows, {column, column + sums.columns}, multiply);
    const std::span excess = ExcessOf(patch);
    if (excess.empty()) return;
    const auto from = [&](int64_t first) {
      return std::partition_point(excess.begin(), excess.end(),
                                  [&](const simd::Excess& item) { return item.row < first; });
    };
    simd::AddExcess({from(rows.begin), from(rows.end)}, rows.begin,
                    reinterpret_cast<const int8_t*>(b.Panel(column / tile_.columns)),
                    weights_.panel_size(), sums);
  }

  void MultiplyWindows(const Patch& patch) const {
    int32_t* const sums = scratch_.Get(sums_, patch.thread);
    const bool in_order = !form_.limited || window_.y.kernel * window_.x.kernel == 1;
    const int64_t pixels = patch.height * patch.width;
    const int64_t chunk = shallow_ && in_order ? kRowsOfChunk : pixels;
    const int64_t column = patch.group * weights_.columns + patch.column;
    if (fused_) {
      const int8_t* panels = weights_.Panel(patch.group, patch.column);
      const int64_t size = DivideUp(patch.columns, tile_.columns) * weights_.panel_size();
      const simd::StagedRows a = {Source(patch),
                                  std::span(scratch_.Get(offsets_, patch.thread), pixels),
                                  std::span(scratch_.Get(taps_), weights_.taps), weights_.steps};
      return fused_(
          {a, ExcessOf(patch), panels, weights_.panel_size(), weights_.From(panels + size, size)},
          finish_, {FirstPixel(patch), pixels, column, patch.columns});
    }
    for (int64_t row = 0; row < pixels; row += chunk) {
      const int64_t rows = std::min(chunk, pixels - row);
      const simd::Sums block = {sums, columns_, patch.columns};
      Multiply(patch, {row, row + rows}, weights_.Group(patch.group), patch.column, block);
      if (weights_.Ones()) {
        simd::SubtractProducts(scratch_.Get(row_sums_, patch.thread) + row * tile_.columns, rows,
                               &weights_.zeros[column], block);
      }
      // A patch is whole lines or a part of one, so its pixels follow one another in the output.
      epilogue_.Finish(sums, columns_, finish_,
                       {FirstPixel(patch) + row, rows, column, patch.columns});
    }
  }

  int64_t FirstPixel(const Patch& patch) const {
    return (patch.image * window_.y.output + patch.top) * window_.x.output + patch.left;
  }

  void TransformPatch(const Patch& patch) const {
    int64_t tile = 0;
    for (int64_t y = 0; y < patch.height; y += 4) {
      for (int64_t x = 0; x < patch.width; x += 4, ++tile) {
        scratch_.Get(offsets_, patch.thread)[tile] = tile * pixel_;
        simd::TransformInt8Tile(scratch_.Get(staged_, patch.thread) + y * line_ + x * pixel_, line_,
                                weights_.channels,
                                scratch_.Get(points_, patch.thread) + tile * pixel_, point_stride_);
      }
    }
  }

  // The weights are transformed as they are needed. Stored, they would take 8 times the memory.
  void MultiplyPoints(const Patch& patch) const {
    const int64_t channels = weights_.channels, panel = tile_.columns;
    const int64_t tiles = DivideUp(patch.height, 4) * DivideUp(patch.width, 4);
    const int64_t at_once = EvenPiece(channels, kWinogradChannels, panel);
    const int64_t share = DivideUp(weights_.panel_size(), DivideUp(channels, at_once) * kPoints);
    int16_t* const transformed = scratch_.Get(widened_, patch.thread);
    int32_t* const products = scratch_.Get(products_, patch.thread);
    int32_t* const sums = scratch_.Get(sums_, patch.thread);
    for (int64_t column = 0; column < patch.columns; column += panel) {
      const int8_t* weights = weights_.Panel(patch.group, patch.column + column);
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
          tile_.multiply(
              {scratch_.Get(points_, patch.thread) + point * point_stride_ + c * 2,
               std::span(scratch_.Get(offsets_, patch.thread), tiles), simd::kOneTap, count / 2},
              transformed + point % 6 * count * panel,
              {products + point * product_stride_, panel, panel}, fetched);
        }
        const int32_t* tile = products;
        for (int64_t y = 0; y < patch.height; y += 4) {
          for (int64_t x = 0; x < patch.width; x += 4, tile += panel) {
            simd::UntransformInt8Tile(
                tile, product_stride_,
                {sums + (y * along_.size + x) * columns_ + column, columns_, panel, c > 0},
                along_.size);
          }
        }
      }
    }
    for (int64_t y = 0; y < patch.height; ++y) {
      epilogue_.Finish(sums + y * along_.size * columns_, columns_, finish_,
                       {FirstPixel(patch) + y * window_.x.output, patch.width,
                        patch.group * weights_.columns + patch.column, patch.columns});
    }
  }

  const Int8Weights& weights_;
  const simd::ByteTile& tile_;
  const simd::Int8Form form_;
  const Int8Epilogue& epilogue_;
  const Window2D window_;
  const bool winograd_;
  simd::MultiplyToBytes* const fused_;
  const bool in_place_, shallow_;
  const Tasks ideal_;
  const Cut along_, down_;
  const int64_t pixel_, line_;      // In staged bytes.
  const int64_t pixels_, columns_;  // The most of any task.
  const Tasks tasks_;               // Their items are patches.
  // Of one run.
  const Tensor* x_ = nullptr;
  int zero_ = 0, base_ = 0;  // As staged, and what LimitBytes then takes away.
  simd::SumsEpilogue finish_ = {};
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

class Int8ProductKernel final : public Kernel {
 public:
  explicit Int8ProductKernel(const Request& request)
      : op_(*request.op.As<Int8Product>()),
        epilogue_(op_),
        weights_(request, epilogue_),
        kernel_(ops::SpatialSizes(request.constants[Int8Product::kWeights]->dims)) {}

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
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
    const Int8Convolution plan(ctx, weights_, epilogue_, window, images);
    return RouteOfPlan((op_.conv ? "int8 convolution, " : "int8 gemm, ") + plan.Method(), plan);
  }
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
