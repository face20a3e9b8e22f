// The kernels of ops/reshape.h and ops/movement.h.
#include "ops/movement.h"

#include "base/arithmetic.h"
#include "ops/reshape.h"
#include "ref/copier.h"

namespace sard::ref {
namespace {

void Run(const ops::Constant& op, StepContext& ctx) {
  if (!op.sparse) return ctx.SetOutput(0, op.value.ToTensor());
  const auto width = static_cast<int64_t>(ElementSize(op.sparse->values.type));
  ctx.CheckMemory(CheckedMul(Shape(op.sparse->dims).NumElements(), width));
  ctx.SetOutput(0, op.sparse->ToDense());
}
SARD_REFERENCE_KERNEL(Constant);

void Run(const ops::Identity&, StepContext& ctx) {
  if (!ctx.InputValue(0).is_tensor()) return ctx.SetOutput(0, ctx.InputValue(0));
  CopyAll(ctx.Input(0), ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Identity);

template <std::derived_from<ops::SameElements> Op>
void Run(const Op&, StepContext& ctx) {
  CopyAll(ctx.Input(0), ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Reshape);
SARD_REFERENCE_KERNEL(Flatten);
SARD_REFERENCE_KERNEL(Squeeze);
SARD_REFERENCE_KERNEL(Unsqueeze);

void Run(const ops::ShapeOf& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const auto [first, last] = op.Range(shape.rank());
  std::copy(shape.begin() + first, shape.begin() + last, ctx.Output(0).data<int64_t>());
}
SARD_REFERENCE_KERNEL(ShapeOf);

void Run(const ops::Size&, StepContext& ctx) {
  *ctx.Output(0).data<int64_t>() = ctx.Input(0).size();
}
SARD_REFERENCE_KERNEL(Size);

void Run(const ops::Transpose& op, StepContext& ctx) {
  CopyView(ctx.Input(0), op.View(ctx.Input(0).shape()), ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Transpose);

void Run(const ops::Concat& op, StepContext& ctx) {
  Tensor& whole = ctx.Output(0);
  const int axis = NormalizeAxis(op.axis, whole.rank());
  int64_t start = 0;
  for (int input = 0; input < ctx.num_inputs(); ++input) {
    CopyIntoAxis(ctx.Input(input), axis, start, whole);
    start += ctx.Input(input).shape()[axis];
  }
}
SARD_REFERENCE_KERNEL(Concat);

void Run(const ops::Split& op, StepContext& ctx) {
  const Tensor& whole = ctx.Input(0);
  const int axis = NormalizeAxis(op.axis, whole.rank());
  int64_t start = 0;
  for (int part = 0; part < op.num_parts; ++part) {
    const int64_t length = op.PartSize(part, whole.shape()[axis], ctx.OptionalInput(1));
    if (ctx.HasOutput(part)) CopyFromAxis(whole, axis, start, length, ctx.Output(part));
    start += length;
  }
}
SARD_REFERENCE_KERNEL(Split);

void Run(const ops::Slice& op, StepContext& ctx) {
  const ops::StridedView view =
      op.View(ctx.Input(0).shape(), ctx.Output(0).shape(), ctx.OptionalInput(1),
              ctx.OptionalInput(3), ctx.OptionalInput(4));
  CopyView(ctx.Input(0), view, ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Slice);

void Run(const ops::Expand&, StepContext& ctx) {
  CopyView(ctx.Input(0), ops::Expand::View(ctx.Input(0).shape(), ctx.Output(0).shape()),
           ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Expand);

void Run(const ops::Tile&, StepContext& ctx) {
  CopyView(ctx.Input(0), ops::Tile::View(ctx.Input(0).shape(), ctx.Output(0).shape()),
           ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Tile);

void Run(const ops::Pad& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const Tensor* value = ctx.OptionalInput(2);
  double storage = 0;  // The opsets with the attribute allow only floats.
  Tensor attribute;
  if (op.pads) {
    ConvertElements(kFloat32, &op.value, input.type(), &storage, 1);
    attribute = Tensor::View(input.type(), {}, &storage);
    value = &attribute;
  }
  CopyPadded(input, op.AmountsFor(input.rank(), ctx.OptionalInput(1), ctx.OptionalInput(3)),
             op.mode, value, ctx.Output(0));
}
SARD_REFERENCE_KERNEL(Pad);

}  // namespace
}  // namespace sard::ref
