#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/size_reasoning.h"
#include "ops/type_lists.h"

namespace sard::ops {
namespace {

// The shapes of input 0 and output 0, if the elements are worth tracking.
std::optional<std::pair<Shape, Shape>> TrackedShapes(const ShapeContext& ctx) {
  const std::optional<Shape> output = TrackedShape(ctx, 0);
  const std::optional<Shape> input = output ? ctx.Input(0).shape() : std::nullopt;
  if (!input) return std::nullopt;
  return std::pair(*input, *output);
}

Dims EqualParts(const Split& op, const ShapeContext& ctx, const Dim& length) {
  const Dim part =
      op.last_may_be_smaller ? CeilDiv(length, op.num_parts) : FloorDiv(length, op.num_parts);
  Dims parts(op.num_parts, part);
  const Dim last = length - part * (op.num_parts - 1);
  if (op.last_may_be_smaller) parts.back() = last;
  if (last.UpperBound() < 0 || SurelyDifferent(last, parts.back())) {
    Fail<ShapeError>("axis {} of {} does not divide into {} parts. List their sizes in \"split\".",
                     op.axis, ctx.DescribeInput(0), op.num_parts);
  }
  return parts;
}

Dim PaddedSize(Pad::Mode mode, const Dim& size, const Dim& before, const Dim& after) {
  constexpr int64_t kLargest = int64_t{1} << 60;  // Sums of a few of these cannot overflow.
  for (const Dim& amount : {before, after}) {
    if (amount.LowerBound() > kLargest || amount.UpperBound() < -kLargest) {
      Fail<LimitError>("the pad {} is too large for any tensor. Check \"pads\".", amount);
    }
  }
  Dim padded = AsSize(size + before + after, "a size after padding");
  const Dim kept = size + Min(before, 0) + Min(after, 0);
  if (mode != Pad::Mode::kConstant && kept.UpperBound() <= 0 && padded.LowerBound() > 0) {
    Fail<ShapeError>(
        "an axis of size {} with the pads {} and {} keeps no element to repeat. Use the mode "
        "\"constant\".",
        size, before, after);
  }
  return padded;
}

}  // namespace

void PropagateView(ShapeContext& ctx, int output, const StridedView& view) {
  const std::optional<Dims> source = ctx.Values(0);
  if (!source) return;
  Dims values(view.extent.NumElements());
  Shape index = Shape::Filled(view.extent.rank(), 0);
  for (Dim& value : values) {
    value = source->at(view.offset + Offset(index, view.strides));
    NextIndex(index, view.extent);
  }
  ctx.SetValues(output, std::move(values));
}

Schema Transpose::Describe() {
  Schema schema("Transpose", {1, 13, 21, 23, 24, 25}, "Puts the axes in another order.");
  return AllowAllTypes(schema, "T")
      .Input("data", "T")
      .Output("transposed", "T")
      .Mark({"data", "transposed"}, kDiff, Since(13))
      .Attr("perm", AttrType::kInts);
}

Transpose Transpose::Parse(const OpNode& node) {
  std::vector<int64_t> perm = node.Ints("perm");
  std::vector<bool> seen(perm.size());
  for (const int64_t axis : perm) {
    if (axis < 0 || axis >= std::ssize(perm) || seen[axis]) {
      Fail<ModelError>("perm is {}. List each axis from 0 to {} once.", perm, perm.size() - 1);
    }
    seen[axis] = true;
  }
  return {std::move(perm)};
}

void Transpose::Infer(ShapeContext& ctx) const {
  if (perm.empty() && !ctx.HasRank(0)) return;
  const int rank = ctx.HasRank(0) ? ctx.Input(0).rank() : static_cast<int>(perm.size());
  if (!perm.empty() && std::ssize(perm) != rank) {
    Fail<ShapeError>("perm is {}, but {} has rank {}. List each of its axes once.", perm,
                     ctx.DescribeInput(0), rank);
  }
  const Dims input = ctx.InputDims(0, rank);
  Dims dims(rank);
  for (int axis = 0; axis < rank; ++axis) dims[axis] = input[SourceAxis(axis, rank)];
  ctx.SetDims(0, std::move(dims));
}

void Transpose::Propagate(ShapeContext& ctx) const {
  if (const auto shapes = TrackedShapes(ctx)) PropagateView(ctx, 0, View(shapes->first));
}

StridedView Transpose::View(const Shape& input) const {
  const Shape strides = input.Strides();
  StridedView view;
  for (int axis = 0; axis < input.rank(); ++axis) {
    view.extent.push_back(input[SourceAxis(axis, input.rank())]);
    view.strides.push_back(strides[SourceAxis(axis, input.rank())]);
  }
  return view;
}

Schema Concat::Describe() {
  Schema schema("Concat", {1, 4, 11, 13}, "Joins tensors along one axis.");
  return AllowAllTypes(schema, "T", Since(4))
      .Allow("T", kFloatTypes)
      .Input("inputs", "T", kVariadic)
      .Output("concat_result", "T")
      .Mark({"inputs", "concat_result"}, kDiff, Since(13))
      .Attr("axis", AttrType::kInt, Before(4))
      .RequiredAttr("axis", AttrType::kInt, Since(4));
}

void Concat::Infer(ShapeContext& ctx) const {
  int first = 0;
  while (first < ctx.num_inputs() && !ctx.HasRank(first)) ++first;
  if (first == ctx.num_inputs()) return;
  Dims dims = ctx.Input(first).dims();
  const int rank = ctx.Input(first).rank();
  const int joined = ctx.Axis("axis", axis, rank);
  dims[joined] = 0;
  for (int input = 0; input < ctx.num_inputs(); ++input) {
    const Dims part = ctx.InputDims(input, rank);
    for (int i = 0; i < rank; ++i) {
      if (i != joined && !RequireEqual(ctx, dims[i], part[i])) {
        Fail<ShapeError>("{} and {} differ on axis {}. Make them equal on every axis but {}.",
                         ctx.DescribeInput(first), ctx.DescribeInput(input), i, joined);
      }
      dims[i] = i == joined ? dims[i] + part[i] : UnifyDim(dims[i], part[i]).value_or(dims[i]);
    }
  }
  ctx.SetDims(0, std::move(dims));
}

void Concat::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> output = TrackedShape(ctx, 0);
  if (!output) return;
  const int joined = NormalizeAxis(axis, output->rank());
  const AxisSplit split(*output, joined);
  Dims values(output->NumElements());
  bool any_known = values.empty();
  for (int64_t input = 0, start = 0; input < ctx.num_inputs() && !values.empty(); ++input) {
    const std::optional<Shape> shape = ctx.Input(static_cast<int>(input)).shape();
    if (!shape) return;
    const std::optional<Dims> part = ctx.Values(static_cast<int>(input));
    any_known |= part.has_value();
    const int64_t row = (*shape)[joined] * split.inner;
    for (int64_t i = 0; i < split.outer * row; ++i) {
      values[i / row * split.length * split.inner + start + i % row] =
          part ? part->at(i) : Dim::UnknownValue();
    }
    start += row;
  }
  if (any_known) ctx.SetValues(0, std::move(values));
}

Schema Split::Describe() {
  Schema schema("Split", {1, 2, 11, 13, 18}, "Cuts a tensor into parts along one axis.");
  return AllowAllTypes(schema, "T", Since(2))
      .Allow("T", kFloatTypes)
      .Input("input", "T")
      .Input("split", "T", kOptional, Before(2))
      .Input("split", "tensor(int64)", kOptional | kNoDiff, Since(13))
      .Output("outputs...", "T", kVariadic, Before(2))
      .Output("outputs", "T", kVariadic, Since(2))
      .Mark({"input", "outputs"}, kDiff, Since(13))
      .Attr("axis", AttrType::kInt, Before(2))
      .Attr("axis", 0, Since(2))
      .Attr("split", AttrType::kInts, Before(13))
      .Attr("num_outputs", AttrType::kInt, Since(18));
}

Split Split::Parse(const OpNode& node) {
  const auto num_parts = static_cast<int>(node.node().outputs.size());
  const bool counted = node.Has("num_outputs");
  if (node.version() >= 18 && counted == node.node().HasInput(1)) {
    Fail<ModelError>(R"(it has {} the input "split" {} the attribute "num_outputs". Give one.)",
                     counted ? "both" : "neither", counted ? "and" : "nor");
  }
  if (counted && node.Int("num_outputs") != num_parts) {
    Fail<ModelError>("num_outputs is {}, but it has {} outputs. Make them equal.",
                     node.Int("num_outputs"), num_parts);
  }
  return {.axis = node.Int("axis", 0),
          .sizes = node.Ints("split").empty() ? std::nullopt : FindInts(node, "split"),
          .num_parts = num_parts,
          .last_may_be_smaller = counted};
}

void Split::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int cut = ctx.Axis("axis", axis, ctx.Input(0).rank());
  Dims parts;
  if (!sizes && !ctx.HasInput(1)) {
    parts = EqualParts(*this, ctx, dims[cut]);
  } else {
    parts = PartSizes(ctx, ReadList(ctx, 1, sizes).value_or(UnknownDims(num_parts)), dims[cut]);
    if (std::ssize(parts) != num_parts) {
      Fail<ShapeError>("split is {}, for {} outputs. Give one size for each.", parts, num_parts);
    }
  }
  for (int part = 0; part < num_parts; ++part) {
    dims[cut] = parts[part];
    ctx.SetDims(part, dims);
  }
}

void Split::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> input = ctx.Input(0).shape();
  if (!input || !ctx.Values(0)) return;
  const int cut = NormalizeAxis(axis, input->rank());
  StridedView view{.extent = {}, .strides = input->Strides()};
  for (int part = 0; part < num_parts; ++part) {
    const std::optional<Shape> output = TrackedShape(ctx, part);
    if (!output) return;
    view.extent = *output;
    PropagateView(ctx, part, view);
    view.offset += view.extent[cut] * view.strides[cut];
  }
}

int64_t Split::PartSize(int part, int64_t length, const Tensor* sizes_input) const {
  if (sizes) return (*sizes)[part];
  if (sizes_input) return sizes_input->At<int64_t>(part);
  const int64_t size = DivideUp(length, num_parts);
  return std::min(size, length - part * size);
}

Schema Expand::Describe() {
  Schema schema("Expand", {8, 13}, "Broadcasts a tensor together with a shape.");
  return AllowAllTypes(schema, "T")
      .Input("input", "T")
      .Input("shape", "tensor(int64)")
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(13))
      .Mark({"shape"}, kNoDiff, Since(13));
}

void Expand::Infer(ShapeContext& ctx) const {
  std::optional<Dims> target = ReadList(ctx, 1);
  if (!target || !ctx.HasRank(0)) return;
  for (Dim& size : *target) size = AsSize(size, "a size in \"shape\"");
  ctx.SetDims(0, ctx.Broadcast(ctx.Input(0).dims(), *target));
}

void Expand::Propagate(ShapeContext& ctx) const {
  if (const auto shapes = TrackedShapes(ctx)) {
    PropagateView(ctx, 0, View(shapes->first, shapes->second));
  }
}

Schema Tile::Describe() {
  Schema schema("Tile", {1, 6, 13}, "Repeats a whole tensor along each axis.");
  return AllowAllTypes(schema, "T", Since(6))
      .Allow("T", kFloatTypes)
      .Allow("T1", kInt64)
      .Input("input", "T")
      .Input("tiles", "T", kSingle, Before(6))
      .Input("axis", "T", kSingle, Before(6))
      .Input("repeats", "T1", kSingle, Since(6))
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(13))
      .Mark({"repeats"}, kNoDiff, Since(13));
}

void Tile::Infer(ShapeContext& ctx) const {
  std::optional<Dims> repeats = ReadList(ctx, 1);
  if (!ctx.HasRank(0)) {
    if (repeats && !one_axis) ctx.SetDims(0, UnknownDims(std::ssize(*repeats)));
    return;
  }
  Dims dims = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  if (one_axis) {
    ctx.CheckSingleElement(1);
    ctx.CheckSingleElement(2);
    const auto axis = Numbers(ReadList(ctx, 2));
    if (!repeats || !axis) return ctx.SetDims(0, UnknownDims(rank));
    const Dim count = repeats->front();
    repeats = Dims(rank, 1);
    (*repeats)[ctx.Axis("axis", axis->front(), rank)] = count;
  }
  if (!repeats) repeats = UnknownDims(rank);
  if (std::ssize(*repeats) != rank) {
    Fail<ShapeError>("repeats is {}, but {} has rank {}. Give one count for each axis.", *repeats,
                     ctx.DescribeInput(0), rank);
  }
  for (int axis = 0; axis < rank; ++axis) {
    const Dim count = AsSize((*repeats)[axis], "a count of repeats");
    dims[axis] = count.is_number() && dims[axis].is_number()
                     ? CheckedMul(dims[axis].number(), count.number())
                     : dims[axis] * count;
  }
  ctx.SetDims(0, std::move(dims));
}

void Tile::Propagate(ShapeContext& ctx) const {
  if (const auto shapes = TrackedShapes(ctx)) {
    PropagateView(ctx, 0, View(shapes->first, shapes->second));
  }
}

StridedView Tile::View(const Shape& input, const Shape& output) {
  const Shape strides = input.Strides();
  StridedView view;
  const auto add = [&view](int64_t size, int64_t stride) {
    if (size == 1) return;
    view.extent.push_back(size);
    view.strides.push_back(stride);
  };
  for (int axis = 0; axis < input.rank(); ++axis) {
    add(input[axis] == 0 ? 0 : output[axis] / input[axis], 0);
    add(input[axis], strides[axis]);
  }
  return view;
}

Schema Pad::Describe() {
  Schema schema("Pad", {1, 2, 11, 13, 18, 19, 21, 23, 24, 25},
                "Adds a border of constant, mirrored, repeated or wrapped elements, or crops.");
  AllowAllTypes(schema, "T", Between(13, 19));
  return AllowAllTypes(schema, "T", Since(21))
      .Allow("T", AllTypesAt(13), Since(19))  // Opset 19 gave it no 8-bit floats.
      .Allow("T", kFloatTypes)
      .Allow("T", kNumericTypes, Since(11))
      .Allow("Tind", kIndexTypes, Since(18))
      .Input("data", "T")
      .Input("pads", "tensor(int64)", kSingle, Since(11))
      .Input("constant_value", "T", kOptional, Since(11))
      .Input("axes", "Tind", kOptional, Since(18))
      .Output("output", "T")
      .Mark({"data", "output"}, kDiff, Since(13))
      .Mark({"pads", "constant_value", "axes"}, kNoDiff, Since(13))
      .Attr("mode", "constant")
      .Attr("value", 0.0, Before(11))
      .RequiredAttr("paddings", AttrType::kInts, Before(2))
      .RequiredAttr("pads", AttrType::kInts, Between(2, 11));
}

Pad Pad::Parse(const OpNode& node) {
  const int mode = node.version() < 19
                       ? node.Choice("mode", {"constant", "reflect", "edge"})
                       : node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  return {.mode = static_cast<Mode>(mode),
          .pads = FindInts(node, node.version() < 2 ? "paddings" : "pads"),
          .value = node.Float("value", 0)};
}

void Pad::Infer(ShapeContext& ctx) const {
  if (mode == Mode::kConstant) ctx.CheckSingleElement(2);
  const std::optional<Dims> amounts = ReadList(ctx, 1, pads);
  if (!ctx.HasRank(0)) {
    if (amounts && !ctx.HasInput(3)) ctx.SetDims(0, UnknownDims(std::ssize(*amounts) / 2));
    return;
  }
  Dims dims = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (ctx.HasInput(3)) {
    const auto listed = Numbers(ReadList(ctx, 3));
    if (!listed) return ctx.SetDims(0, UnknownDims(rank));
    axes = ctx.Axes("axes", *listed, rank);
  }
  if (amounts && amounts->size() != 2 * axes.size()) {
    Fail<ShapeError>(
        "pads is {}, for {} axes of {}. Give {} amounts: those before each axis, then those after.",
        *amounts, axes.size(), ctx.DescribeInput(0), 2 * axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& size = dims[axes[i]];
    size = amounts ? PaddedSize(mode, size, (*amounts)[i], (*amounts)[axes.size() + i])
                   : Dim::Unknown();
  }
  ctx.SetDims(0, std::move(dims));
}

Pad::Amounts Pad::AmountsFor(int rank, const Tensor* pads_input, const Tensor* axes_input) const {
  const auto amount = [&](int64_t i) { return pads ? (*pads)[i] : pads_input->At<int64_t>(i); };
  Amounts amounts{Shape::Filled(rank, 0), Shape::Filled(rank, 0)};
  const int64_t count = axes_input ? axes_input->size() : rank;
  for (int64_t i = 0; i < count; ++i) {
    const int axis = NormalizeAxis(axes_input ? axes_input->At<int64_t>(i) : i, rank);
    amounts.before[axis] = amount(i);
    amounts.after[axis] = amount(count + i);
  }
  return amounts;
}

SARD_REGISTER_OPS(MovementOps);

}  // namespace sard::ops
