#include "ops/sequence.h"

#include "base/arithmetic.h"
#include "ref/copier.h"

namespace sard::ref {
namespace {

// The position that an input names, from the front, or else `last`, the highest that is allowed.
int64_t Position(const StepContext& ctx, int input, int64_t last) {
  const int64_t length = std::ssize(ctx.InputValue(0).items());
  if (last < 0) Fail<RunError>("the sequence is empty. Check its length first.");
  const int64_t position = ctx.HasInput(input) ? ctx.Input(input).At<int64_t>(0) : last;
  if (position < -length || position > last) {
    Fail<RunError>("position is {}, but the sequence has {} items. Use a position from {} to {}.",
                   position, length, -length, last);
  }
  return position < 0 ? position + length : position;
}

std::vector<Value> CopyOfItems(const Value& sequence) {
  return {sequence.items().begin(), sequence.items().end()};
}

void Run(const ops::SequenceEmpty& op, StepContext& ctx) {
  ctx.SetOutput(0, Value::Sequence({}, op.type));
}
SARD_REFERENCE_KERNEL(SequenceEmpty);

void Run(const ops::SequenceConstruct&, StepContext& ctx) {
  std::vector<Value> items(ctx.num_inputs());
  for (int input = 0; input < ctx.num_inputs(); ++input) items[input] = ctx.InputValue(input);
  ctx.SetOutput(0, Value::Sequence(std::move(items)));
}
SARD_REFERENCE_KERNEL(SequenceConstruct);

void Run(const ops::SequenceInsert&, StepContext& ctx) {
  const Value& sequence = ctx.InputValue(0);
  const int64_t length = std::ssize(sequence.items()), position = Position(ctx, 2, length);
  const Value item = ctx.InputValue(1).Owned();
  if (position == length) return ctx.SetOutput(0, sequence.Appended(item.tensor()));
  std::vector<Value> items = CopyOfItems(sequence);
  items.insert(items.begin() + position, item);
  ctx.SetOutput(0, Value::Sequence(std::move(items)));
}
SARD_REFERENCE_KERNEL(SequenceInsert);

void Run(const ops::SequenceAt&, StepContext& ctx) {
  const std::span<const Value> items = ctx.InputValue(0).items();
  ctx.SetOutput(0, items[Position(ctx, 1, std::ssize(items) - 1)]);
}
SARD_REFERENCE_KERNEL(SequenceAt);

void Run(const ops::SequenceErase&, StepContext& ctx) {
  std::vector<Value> items = CopyOfItems(ctx.InputValue(0));
  items.erase(items.begin() + Position(ctx, 1, std::ssize(items) - 1));
  ctx.SetOutput(0, Value::Sequence(std::move(items), ctx.InputValue(0).element_type()));
}
SARD_REFERENCE_KERNEL(SequenceErase);

void Run(const ops::SequenceLength&, StepContext& ctx) {
  *ctx.Output(0).data<int64_t>() = std::ssize(ctx.InputValue(0).items());
}
SARD_REFERENCE_KERNEL(SequenceLength);

void Run(const ops::SplitToSequence& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const int axis = NormalizeAxis(op.axis, input.rank());
  const int64_t length = input.shape()[axis];
  const bool listed = ctx.HasInput(1) && ctx.Input(1).rank() == 1;
  const int64_t chunk = ctx.HasInput(1) && !listed ? ctx.Input(1).At<int64_t>(0) : 1;
  const int64_t count = listed ? ctx.Input(1).size() : DivideUp(length, chunk);
  ctx.CheckMemory(
      CheckedAdd(CheckedMul(count, sizeof(Value)), static_cast<int64_t>(input.byte_size())));
  std::vector<Value> items(count);
  for (int64_t i = 0, start = 0; i < count; ++i) {
    const int64_t size = listed ? ctx.Input(1).At<int64_t>(i) : std::min(chunk, length - start);
    items[i] = op.drops_axis ? SliceAt(input, axis, start) : SliceOf(input, axis, start, size);
    start += size;
  }
  ctx.SetOutput(0, Value::Sequence(std::move(items), input.type()));
}
SARD_REFERENCE_KERNEL(SplitToSequence);

void Run(const ops::ConcatFromSequence& op, StepContext& ctx) {
  const std::span<const Value> items = ctx.InputValue(0).items();
  if (items.empty()) Fail<RunError>("the sequence is empty. Give it at least one tensor to join.");
  ctx.SetOutput(0, op.new_axis ? Stack(items, op.axis, ctx) : Concatenate(items, op.axis, ctx));
}
SARD_REFERENCE_KERNEL(ConcatFromSequence);

void Run(const ops::MakeOptional&, StepContext& ctx) {
  ctx.SetOutput(0, ctx.HasInput(0) ? Value::Optional(ctx.InputValue(0)) : Value::EmptyOptional());
}
SARD_REFERENCE_KERNEL(MakeOptional);

// What input 0 holds, or null. From opset 18, a value that is no optional holds itself.
const Value* Element(const StepContext& ctx) {
  if (!ctx.HasInput(0)) return nullptr;
  const Value& input = ctx.InputValue(0);
  if (input.kind() != ValueKind::kOptional) return &input;
  return input.items().empty() ? nullptr : input.items().data();
}

void Run(const ops::OptionalHasElement&, StepContext& ctx) {
  *ctx.Output(0).data<bool>() = Element(ctx) != nullptr;
}
SARD_REFERENCE_KERNEL(OptionalHasElement);

void Run(const ops::OptionalGetElement&, StepContext& ctx) {
  const Value* element = Element(ctx);
  if (!element) Fail<RunError>("the optional is empty. Check it with OptionalHasElement first.");
  ctx.SetOutput(0, *element);
}
SARD_REFERENCE_KERNEL(OptionalGetElement);

}  // namespace
}  // namespace sard::ref
