#include "ops/resize.h"

#include "ref/copier.h"
#include "ref/dense.h"

namespace sard::ref {
namespace {

using Taps = ops::Resize::Taps;

// `split` is that of the source.
void Pick(const Taps& taps, const AxisSplit& split, const Tensor& source, Tensor& target) {
  const Copier copier(source, target);
  int64_t to = 0;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const int64_t index : taps.indices) {
      copier.Copy((outer * split.length + index) * split.inner, to, split.inner);
      to += split.inner;
    }
  }
}

void Blend(const Taps& taps, const AxisSplit& split, const Tensor& source, Tensor& target) {
  double* sums = target.data<double>();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    const double* rows = source.data<double>() + outer * split.length * split.inner;
    for (int64_t first = 0; first < std::ssize(taps.indices); first += taps.width) {
      for (int64_t k = first; k < first + taps.width; ++k) {
        if (taps.weights[k] == 0) continue;  // An infinity there must not turn into NaN.
        const double* row = rows + taps.indices[k] * split.inner;
        for (int64_t i = 0; i < split.inner; ++i) sums[i] += taps.weights[k] * row[i];
      }
      sums += split.inner;
    }
  }
}

void Extrapolate(const ops::Resize& op, const std::vector<int64_t>& outside, int axis, Tensor& y) {
  if (outside.empty()) return;
  Tensor value(y.type(), {});
  if (y.type() != kString) {
    Tensor parts = RealParts(value);
    Doubles numbers(parts.size());
    numbers[0] = op.extrapolation_value;
    AssignRounded(parts, numbers);
  }
  const AxisSplit split(y.shape(), axis);
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const int64_t position : outside) {
      Fill(&value, y, (outer * split.length + position) * split.inner, split.inner);
    }
  }
}

void Run(const ops::Resize& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  Tensor& y = ctx.Output(0);
  const std::vector<ops::Resize::Axis> axes =
      op.Resolve(x.shape(), ctx.OptionalInput(op.roi_input), ctx.OptionalInput(op.scales_input),
                 ctx.OptionalInput(op.sizes_input));
  // Shrinking first keeps every step no larger than the input or the output.
  std::vector<int> order;
  for (const bool shrinks : {true, false}) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if ((axes[axis].output < axes[axis].input) == shrinks) order.push_back(axis);
    }
  }
  const bool picks = op.mode == ops::Resize::Mode::kNearest;
  Tensor current = picks ? x : RealParts(x).Cast(kFloat64);
  std::vector<std::vector<int64_t>> outside(axes.size());
  for (const int axis : order) {
    Taps taps = op.TapsAlong(axes[axis]);
    if (taps.is_identity) continue;
    Shape shape = current.shape();
    shape[axis] = axes[axis].output;
    if (!picks) CheckRoom(ctx, {shape.NumElements()});
    Tensor next(current.type(), shape);
    (picks ? Pick : Blend)(taps, AxisSplit(current.shape(), axis), current, next);
    current = std::move(next);
    outside[axis] = std::move(taps.outside);
  }
  if (picks) {
    CopyAll(current, y);
  } else {
    Tensor parts = RealParts(y);
    AssignRounded(parts, current.ToVector<double>());
  }
  for (const int axis : order) Extrapolate(op, outside[axis], axis, y);
}
SARD_REFERENCE_KERNEL(Resize);

}  // namespace
}  // namespace sard::ref
