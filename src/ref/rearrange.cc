#include "ops/rearrange.h"

#include "ref/copier.h"

namespace sard::ref {
namespace {

void Run(const ops::DepthToSpace& op, StepContext& ctx) {
  CopyView(ctx.Input(0), op.View(ctx.Input(0).shape()), ctx.Output(0));
}
SARD_REFERENCE_KERNEL(DepthToSpace);

void Run(const ops::SpaceToDepth& op, StepContext& ctx) {
  CopyView(ctx.Input(0), op.View(ctx.Input(0).shape()), ctx.Output(0));
}
SARD_REFERENCE_KERNEL(SpaceToDepth);

void Run(const ops::Trilu& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const int64_t height = output.shape()[output.rank() - 2], width = output.shape().back();
  const int64_t diagonal =
      ctx.HasInput(1) ? std::clamp(ctx.Input(1).At<int64_t>(0), -height, width) : 0;
  const Copier copier(ctx.Input(0), output);
  for (int64_t row = 0; row * width < output.size(); ++row) {
    const int64_t left = std::clamp<int64_t>(row % height + diagonal + !op.upper, 0, width);
    const int64_t first = row * width, middle = first + left, right = width - left;
    if (op.upper) {
      Fill(nullptr, output, first, left);
      copier.Copy(middle, middle, right);
    } else {
      copier.Copy(first, first, left);
      Fill(nullptr, output, middle, right);
    }
  }
}
SARD_REFERENCE_KERNEL(Trilu);

void Run(const ops::ReverseSequence& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const Shape strides = shape.Strides();
  const int time_axis = 1 - op.batch_axis;
  const Copier copier(ctx.Input(0), ctx.Output(0));
  for (int64_t sample = 0; sample < shape[op.batch_axis]; ++sample) {
    const int64_t length = LengthOfSample(ctx.Input(1), sample, shape[time_axis]);
    const auto at = [&](int64_t step) {
      return sample * strides[op.batch_axis] + step * strides[time_axis];
    };
    for (int64_t step = 0; step < shape[time_axis]; ++step) {
      copier.Copy(at(step < length ? length - 1 - step : step), at(step), strides[1]);
    }
  }
}
SARD_REFERENCE_KERNEL(ReverseSequence);

void Run(const ops::CenterCropPad&, StepContext& ctx) {
  ops::Pad::Amounts amounts;
  for (int axis = 0; axis < ctx.Input(0).rank(); ++axis) {
    const int64_t growth = ctx.Output(0).shape()[axis] - ctx.Input(0).shape()[axis];
    amounts.before.push_back(growth / 2);  // An odd element is added, or dropped, at the end.
    amounts.after.push_back(growth - growth / 2);
  }
  CopyPadded(ctx.Input(0), amounts, ops::Pad::Mode::kConstant, nullptr, ctx.Output(0));
}
SARD_REFERENCE_KERNEL(CenterCropPad);

}  // namespace
}  // namespace sard::ref
