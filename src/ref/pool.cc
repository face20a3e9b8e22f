#include "ops/pool.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using ops::WindowGeometry;
using Kind = ops::Pool::Kind;

// Pools the elements of one window.
class Accumulator {
 public:
  Accumulator(Kind kind, double p)
      : kind_(kind), p_(p), total_(kind == Kind::kMax ? -INFINITY : 0) {}

  void Add(double value, int64_t pixel) {
    if (kind_ != Kind::kMax) {
      total_ += kind_ == Kind::kLp ? std::pow(std::abs(value), p_) : value;
    } else if (best_ < 0 || (!std::isnan(total_) && !(value <= total_))) {  // The first NaN wins.
      total_ = value;
      best_ = pixel;
    }
  }
  double Result(double count) const {
    if (kind_ == Kind::kMax) return total_;
    return kind_ == Kind::kLp ? std::pow(total_, 1 / p_) : total_ / count;
  }
  int64_t best() const { return best_; }  // -1 if the window holds only padding.

 private:
  Kind kind_;
  double p_;
  double total_;
  int64_t best_ = -1;
};

// Lists the pixels under a window, and gives the count by which an average is divided.
double ListPixels(const WindowGeometry& g, const Shape& window, bool count_padding,
                  std::vector<int64_t>& pixels) {
  Shape first = window;
  Shape counts = window;
  double divisor = 1;
  for (int axis = 0; axis < g.rank(); ++axis) {
    const int64_t start = window[axis] * g.strides[axis] - g.pads_begin[axis];
    const auto taps_before = [&](int64_t end) {
      return std::min(DivideUp(std::max<int64_t>(end - start, 0), g.dilations[axis]),
                      g.kernel[axis]);
    };
    first[axis] = start + taps_before(0) * g.dilations[axis];
    counts[axis] = taps_before(g.input[axis]) - taps_before(0);
    divisor *= static_cast<double>(count_padding ? taps_before(g.input[axis] + g.pads_end[axis])
                                                 : counts[axis]);
  }
  pixels.resize(counts.NumElements());
  Shape tap = Shape::Filled(g.rank(), 0);
  for (int64_t& pixel : pixels) {
    pixel = 0;
    for (int axis = 0; axis < g.rank(); ++axis) {
      pixel = pixel * g.input[axis] + first[axis] + tap[axis] * g.dilations[axis];
    }
    NextIndex(tap, counts);
  }
  return divisor;
}

int64_t ToColumnMajor(int64_t pixel, const Shape& sizes) {
  int64_t result = 0;
  for (int axis = sizes.rank() - 1; axis >= 0; --axis) {
    result = result * sizes[axis] + pixel % sizes[axis];
    pixel /= sizes[axis];
  }
  return result;
}

void Run(const ops::Pool& op, StepContext& ctx) {
  const WindowGeometry g = op.Resolve(ctx.Input(0).shape());
  const Doubles x = ctx.Input(0).ToVector<double>();
  const int64_t size = g.input.NumElements();
  const int64_t windows = g.output.NumElements();
  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  int64_t* indices = ctx.HasOutput(1) ? ctx.Output(1).data<int64_t>() : nullptr;
  ctx.pool().ForRanges(std::ssize(y) / windows, size, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> pixels;
    Shape window = Shape::Filled(g.rank(), 0);
    for (int64_t i = 0; i < windows; ++i, NextIndex(window, g.output)) {
      CheckCancelled();
      const double divisor = ListPixels(g, window, op.count_include_pad, pixels);
      for (int64_t plane = begin; plane < end; ++plane) {
        Accumulator pooled(op.kind, op.p);
        for (const int64_t pixel : pixels) pooled.Add(x[plane * size + pixel], pixel);
        y[plane * windows + i] = pooled.Result(divisor);
        if (indices == nullptr) continue;
        const int64_t best = pooled.best();
        indices[plane * windows + i] =
            best < 0 ? -1 : plane * size + (op.column_major ? ToColumnMajor(best, g.input) : best);
      }
    }
  });
  AssignRounded(ctx.Output(0), std::move(y));
}
SARD_REFERENCE_KERNEL(Pool);

void Run(const ops::GlobalPool& op, StepContext& ctx) {
  const Doubles x = ctx.Input(0).ToVector<double>();
  Doubles y(ctx.Output(0).size());
  const int64_t size = std::ssize(x) / std::ssize(y);
  for (int64_t plane = 0; plane < std::ssize(y); ++plane) {
    Accumulator pooled(op.kind, op.p);
    for (int64_t pixel = 0; pixel < size; ++pixel) pooled.Add(x[plane * size + pixel], pixel);
    y[plane] = pooled.Result(static_cast<double>(size));
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(GlobalPool);

// Whether MaxPool could have given these indices for an image of this shape.
bool LieInTheirWindows(const ops::Window& window, const Tensor& indices, const Shape& image) {
  if (std::any_of(image.begin(), image.end(), [](int64_t size) { return size < 1; })) return false;
  Shape position = Shape::Filled(indices.rank(), 0);
  for (int64_t index : indices.ToVector<int64_t>()) {
    if (index < 0 || index >= image.NumElements()) return false;
    for (int axis = image.rank() - 3; axis >= 0; --axis) {
      const int64_t tap = index % image[axis + 2] + window.pad_begin(axis) -
                          position[axis + 2] * window.stride(axis);
      if (tap < 0 || tap >= window.kernel_shape[axis]) return false;
      index /= image[axis + 2];
    }
    NextIndex(position, indices.shape());
  }
  return true;
}

// The standard does not say through which shape the indices count if `output_shape` is given.
// MaxPool's count through that one, while the standard's own evaluator counts through the default
// shape. The latter is taken only if it alone puts each maximum inside its window.
Shape IndexedShape(const ops::MaxUnpool& op, const Tensor& indices, const Shape& output) {
  const Shape usual = ToShape(op.DefaultDims(ToDims(indices.shape()))).value_or(output);
  const bool fits = std::equal(usual.begin(), usual.end(), output.begin(), std::less_equal());
  return fits && usual != output && !LieInTheirWindows(op.window, indices, output) &&
                 LieInTheirWindows(op.window, indices, usual)
             ? usual
             : output;
}

void Run(const ops::MaxUnpool& op, StepContext& ctx) {
  const Shape& shape = ctx.Output(0).shape();
  const Shape indexed = IndexedShape(op, ctx.Input(1), shape);
  const Shape strides = shape.Strides();
  const Doubles x = ctx.Input(0).ToVector<double>();
  Doubles y(CheckRoom(ctx, {shape.NumElements()}));
  for (size_t i = 0; i < x.size(); ++i) {
    int64_t index = ctx.Input(1).data<int64_t>()[i];
    if (index < 0 || index >= std::ssize(y)) {
      Fail<RunError>("an index is {}, but the output has shape {}. Use indices from 0 to {}.",
                     index, shape, y.size() - 1);
    }
    int64_t target = 0;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      target += index % indexed[axis] * strides[axis];
      index /= indexed[axis];
    }
    y[target] = x[i];
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(MaxUnpool);

}  // namespace
}  // namespace sard::ref
