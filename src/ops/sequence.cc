#include "ops/sequence.h"

#include <algorithm>

#include "ops/int_lists.h"
#include "ops/type_lists.h"

namespace sard::ops {
namespace {

constexpr TypeSet kSequences = kClassicTypes.InSequence();
constexpr TypeSet kPlainValues = kClassicTypes | kSequences;
constexpr TypeSet kAllTensors = AllTypesAt(28) | kFloat6Types;
constexpr TypeSet kAllValues = kAllTensors | kAllTensors.InSequence();

// The type of the items, once `item` is among them.
ValueType WithItem(const ValueType& items, const ValueType& item) {
  std::optional<ValueType> both = Union(items, item);
  if (!both) {
    Fail<ShapeError>("a sequence of {} cannot hold {}. Cast the tensor first.", items, item);
  }
  return *std::move(both);
}

// The size that all parts of SplitToSequence have, or an unknown.
Dim CommonPartSize(ShapeContext& ctx, const Dim& length) {
  std::optional<Dims> sizes = ReadList(ctx, 1);
  if (!sizes || !ctx.HasRank(1)) return Dim::Unknown();
  if (ctx.Input(1).rank() == 0) {
    const Dim& size = sizes->front();
    if (size.UpperBound() < 1) Fail<ShapeError>("split is {}. Make it 1 or more.", size);
    if (SurelyLessEqual(length, size)) return length;
    return size.LowerBound() > 0 && Mod(length, size).Is(0) ? size : Dim::Unknown();
  }
  const Dims parts = PartSizes(ctx, *std::move(sizes), length);
  const bool same = !parts.empty() && std::equal(parts.begin() + 1, parts.end(), parts.begin());
  return same ? parts[0] : Dim::Unknown();
}

}  // namespace

ValueType WithFreshUnknowns(const ValueType& type) {
  return type.MapDims([](const Dim& size) { return size.has_unknown() ? Dim::Unknown() : size; });
}

Schema SequenceEmpty::Describe() {
  return Schema("SequenceEmpty", {11}, "A sequence with no items.")
      .Allow("S", kSequences)
      .Output("output", "S")
      .Attr("dtype", AttrType::kInt);
}

SequenceEmpty SequenceEmpty::Parse(const OpNode& node) {
  const ElementType type = node.Type("dtype");
  return {type == kUndefined ? kFloat32 : type};
}

Schema SequenceConstruct::Describe() {
  return Schema("SequenceConstruct", {11}, "A sequence of the given tensors.")
      .Allow("T", kClassicTypes)
      .Allow("S", kSequences)
      .Input("inputs", "T", kVariadic)
      .Output("output_sequence", "S");
}

void SequenceConstruct::Infer(ShapeContext& ctx) const {
  ValueType items = ctx.Input(0);
  for (int input = 1; input < ctx.num_inputs(); ++input) items = WithItem(items, ctx.Input(input));
  ctx.SetOutput(0, ValueType::Sequence(std::move(items)));
}

Schema SequenceInsert::Describe() {
  return Schema("SequenceInsert", {11}, "A sequence with one more item, by default at the end.")
      .Allow("T", kClassicTypes)
      .Allow("S", kSequences)
      .Allow("I", kIndexTypes)
      .Input("input_sequence", "S")
      .Input("tensor", "T")
      .Input("position", "I", kOptional)
      .Output("output_sequence", "S");
}

void SequenceInsert::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(2);
  ctx.SetOutput(0, ValueType::Sequence(WithItem(ctx.Input(0).item(), ctx.Input(1))));
}

Schema SequenceAt::Describe() {
  return Schema("SequenceAt", {11}, "One item of a sequence.")
      .Allow("S", kSequences)
      .Allow("T", kClassicTypes)
      .Allow("I", kIndexTypes)
      .Input("input_sequence", "S")
      .Input("position", "I")
      .Output("tensor", "T");
}

void SequenceAt::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  ctx.SetOutput(0, WithFreshUnknowns(ctx.Input(0).item()));
}

Schema SequenceErase::Describe() {
  return Schema("SequenceErase", {11}, "A sequence without one item, by default the last.")
      .Allow("S", kSequences)
      .Allow("I", kIndexTypes)
      .Input("input_sequence", "S")
      .Input("position", "I", kOptional)
      .Output("output_sequence", "S");
}

void SequenceErase::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  ctx.SetOutput(0, ValueType::Sequence(ctx.Input(0).item()));
}

Schema SequenceLength::Describe() {
  return Schema("SequenceLength", {11}, "The number of items in a sequence.")
      .Allow("S", kSequences)
      .Allow("I", kInt64)
      .Input("input_sequence", "S")
      .Output("length", "I");
}

Schema SplitToSequence::Describe() {
  return Schema("SplitToSequence", {11, 24}, "Cuts a tensor along one axis into a sequence.")
      .Allow("T", kClassicTypes)
      .Allow("T", kBFloat16, Since(24))
      .Allow("I", kIndexTypes)
      .Allow("S", kSequences)
      .Allow("S", TypeSet(kBFloat16).InSequence(), Since(24))
      .Input("input", "T")
      .Input("split", "I", kOptional)
      .Output("output_sequence", "S")
      .Attr("axis", 0)
      .Attr("keepdims", 1);
}

SplitToSequence SplitToSequence::Parse(const OpNode& node) {
  return {.axis = node.Int("axis"),
          .drops_axis = node.Int("keepdims") == 0 && !node.node().HasInput(1)};
}

void SplitToSequence::Infer(ShapeContext& ctx) const {
  ValueType item(ctx.Input(0).element_type());
  if (ctx.HasRank(0)) {
    Dims dims = ctx.Input(0).dims();
    const int cut = ctx.Axis("axis", axis, ctx.Input(0).rank());
    dims[cut] = ctx.HasInput(1) ? CommonPartSize(ctx, dims[cut]) : 1;
    if (drops_axis) dims.erase(dims.begin() + cut);
    item.set_dims(std::move(dims));
  }
  ctx.SetOutput(0, ValueType::Sequence(std::move(item)));
}

Schema ConcatFromSequence::Describe() {
  return Schema("ConcatFromSequence", {11}, "Joins or stacks the items of a sequence.")
      .Allow("S", kSequences)
      .Allow("T", kClassicTypes)
      .Input("input_sequence", "S")
      .Output("concat_result", "T")
      .RequiredAttr("axis", AttrType::kInt)
      .Attr("new_axis", 0);
}

ConcatFromSequence ConcatFromSequence::Parse(const OpNode& node) {
  return {.axis = node.Int("axis"), .new_axis = node.Int("new_axis") != 0};
}

void ConcatFromSequence::Infer(ShapeContext& ctx) const {
  const ValueType item = WithFreshUnknowns(ctx.Input(0).item());
  ctx.SetOutput(0, ValueType(item.element_type()));
  if (!item.has_rank()) return;
  Dims dims = item.dims();
  const int joined = ctx.Axis("axis", axis, item.rank() + new_axis);
  if (new_axis) dims.emplace(dims.begin() + joined);
  dims[joined] = Dim::Unknown();
  ctx.SetDims(0, std::move(dims));
}

Schema MakeOptional::Describe() {
  return Schema("Optional", {15, 28}, "An optional that holds its input, or nothing.")
      .Allow("V", kPlainValues)
      .Allow("O", kPlainValues.InOptional())
      .Allow("V", kAllValues, Since(28))
      .Allow("O", kAllValues.InOptional(), Since(28))
      .Input("input", "V", kOptional)
      .Output("output", "O")
      .Attr("type", AttrType::kType);
}

MakeOptional MakeOptional::Parse(const OpNode& node) {
  if (node.node().HasInput(0)) return {};
  const Attribute* type = node.Find("type");
  if (!type || type->types.empty()) {
    Fail<ModelError>("it has neither an input nor the attribute \"type\". Give one.");
  }
  return {type->types[0]};
}

void MakeOptional::Infer(ShapeContext& ctx) const {
  ctx.SetOutput(0, ValueType::Optional(ctx.HasInput(0) ? ctx.Input(0) : type));
}

Schema OptionalHasElement::Describe() {
  return Schema("OptionalHasElement", {15, 18, 28}, "Whether an optional holds a value.")
      .Allow("O", kPlainValues.InOptional())
      .Allow("O", kPlainValues, Since(18))
      .Allow("O", kAllValues | kAllValues.InOptional(), Since(28))
      .Allow("B", kBool)
      .Input("input", "O", kSingle, Before(18))
      .Input("input", "O", kOptional, Since(18))
      .Output("output", "B");
}

void OptionalHasElement::Propagate(ShapeContext& ctx) const {
  const ValueType& input = ctx.Input(0);
  if (!ctx.HasInput(0)) ctx.SetValues(0, {0});
  if (input.is_known() && input.kind() != ValueKind::kOptional) ctx.SetValues(0, {1});
}

Schema OptionalGetElement::Describe() {
  return Schema("OptionalGetElement", {15, 18, 28}, "The value that an optional holds.")
      .Allow("O", kPlainValues.InOptional())
      .Allow("O", kPlainValues, Since(18))
      .Allow("O", kAllValues | kAllValues.InOptional(), Since(28))
      .Allow("V", kPlainValues)
      .Allow("V", kAllValues, Since(28))
      .Input("input", "O")
      .Output("output", "V");
}

void OptionalGetElement::Infer(ShapeContext& ctx) const {
  const ValueType& input = ctx.Input(0);
  ctx.SetOutput(0, input.kind() == ValueKind::kOptional ? input.item() : input);
}

SARD_REGISTER_OPS(SequenceOps);

}  // namespace sard::ops
