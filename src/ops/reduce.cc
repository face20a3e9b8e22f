#include "ops/reduce.h"

#include <algorithm>

#include "ops/symbolic_values.h"
#include "tensor/index.h"

namespace sard::ops {
namespace {

// Other engines disagree on what any other number means.
bool ReadKeepDims(const OpNode& node) {
  const int64_t value = node.Int("keepdims");
  if (value != 0 && value != 1) Fail<ModelError>("keepdims is {}. Use 0 or 1.", value);
  return value == 1;
}

// In the order of Reduce::Fn.
constexpr struct {
  std::string_view name;
  std::string_view doc;
} kReductions[] = {
    {"ReduceL1", "Adds the absolute values along axes."},
    {"ReduceL2", "The Euclidean length along axes."},
    {"ReduceLogSum", "The logarithm of the sum along axes."},
    {"ReduceLogSumExp", "The logarithm of the sum of exponentials along axes."},
    {"ReduceMax", "The largest element along axes."},
    {"ReduceMean", "The average along axes."},
    {"ReduceMin", "The smallest element along axes."},
    {"ReduceProd", "Multiplies the elements along axes."},
    {"ReduceSum", "Adds the elements along axes."},
    {"ReduceSumSquare", "Adds the squares along axes."},
};

Dim InputSize(const ShapeContext& ctx) {
  return ctx.HasRank(0) ? Product(ctx.Input(0).dims()) : Dim::Unknown();
}

// The number of axes that input 1 lists.
Dim AxisCount(const ShapeContext& ctx) {
  return ctx.HasRank(1) ? Product(ctx.Input(1).dims()) : Dim::Unknown();
}

// Where the axes are not known, the rank may still be.
void InferWithUnknownAxes(const Reduce& op, ShapeContext& ctx) {
  const Dim count = AxisCount(ctx);
  Dims dims = ctx.Input(0).dims();
  if (op.keepdims) {
    for (Dim& dim : dims) dim = dim.Is(1) ? dim : Dim::Unknown();
  } else if (count.is_number() && count.number() <= ctx.Input(0).rank()) {
    dims.resize(dims.size() - count.number());
    for (Dim& dim : dims) dim = Dim::Unknown();
  } else {
    return;
  }
  ctx.SetDims(0, std::move(dims));
}

}  // namespace

std::vector<Schema> Reduce::Describe() {
  std::vector<Schema> schemas;
  for (const auto& row : kReductions) {
    const auto fn = static_cast<Fn>(&row - kReductions);
    const bool compares = fn == Fn::kMax || fn == Fn::kMin;
    const int input_since = fn == Fn::kSum ? 13 : 18;
    std::vector<int> versions = {1, 11, 13, 18};
    if (fn == Fn::kSum) versions.pop_back();
    if (compares) versions = {1, 11, 12, 13, 18, 20};
    const bool takes_logs = fn == Fn::kLogSum || fn == Fn::kLogSumExp;
    if (takes_logs) versions.push_back(28);
    schemas.push_back(Schema(row.name, versions, row.doc)
                          .Input("data", "T")
                          .Input("axes", "tensor(int64)", kOptional | kNoDiff, Since(input_since))
                          .Output("reduced", "T")
                          .Mark({"data", "reduced"}, kDiff, Since(13))
                          .Attr("axes", AttrType::kInts, Before(input_since))
                          .Attr("keepdims", 1)
                          .Attr("noop_with_empty_axes", 0, Since(input_since))
                          .Allow("T", kFloatTypes)
                          .Allow("T", kWideNumericTypes, Before(takes_logs ? 28 : INT_MAX))
                          .Allow("T", kBFloat16, Since(13)));
    if (compares)
      schemas.back().Allow("T", {kInt8, kUInt8}, Since(12)).Allow("T", kBool, Since(20));
  }
  return schemas;
}

Reduce Reduce::Parse(const OpNode& node) {
  int fn = 0;
  while (kReductions[fn].name != node.op_type()) ++fn;
  return {.fn = static_cast<Fn>(fn),
          .axes = node.Ints("axes"),
          .keepdims = ReadKeepDims(node),
          .noop_with_empty_axes = node.Int("noop_with_empty_axes", 0) != 0};
}

void Reduce::Infer(ShapeContext& ctx) const {
  std::optional<std::vector<int64_t>> listed = axes;
  if (ctx.HasInput(1) && !AxisCount(ctx).Is(0)) listed = ctx.Ints(1);
  const bool reduces_all = listed && listed->empty() && !noop_with_empty_axes;
  if (reduces_all && !keepdims) return ctx.SetDims(0, {});
  if (!ctx.HasRank(0)) return;
  if (!listed) return InferWithUnknownAxes(*this, ctx);

  const ValueType& data = ctx.Input(0);
  std::vector<bool> reduced(data.rank(), reduces_all);
  for (const int64_t axis : *listed) reduced[ctx.Axis("an axis", axis, data.rank())] = true;
  Dims dims;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (!reduced[axis] || keepdims) dims.push_back(reduced[axis] ? 1 : data.dim(axis));
  }
  ctx.SetDims(0, std::move(dims));
}

void Reduce::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape || shape->NumElements() != 1 || ctx.Input(0).element_type() == kUInt64) return;
  const std::optional<Dims> values = ctx.Values(0);
  if (!values || values->empty()) return;
  if (fn != Fn::kSum && fn != Fn::kProd && fn != Fn::kMax && fn != Fn::kMin) return;
  Dim total = values->front();
  for (const Dim& x : std::span(*values).subspan(1)) {
    total = fn == Fn::kSum    ? total + x
            : fn == Fn::kProd ? total * x
            : fn == Fn::kMax  ? Max(total, x)
                              : Min(total, x);
  }
  SetFittingValues(ctx, {total});
}

Dim Reduce::Flops(const ShapeContext& ctx) const { return InputSize(ctx); }

Shape Reduce::KeptShape(const Shape& shape, const Tensor* axes_input) const {
  const int64_t count = axes_input ? axes_input->size() : std::ssize(axes);
  if (count == 0 && !noop_with_empty_axes) return Shape::Filled(shape.rank(), 1);
  const int64_t* listed = axes_input ? axes_input->data<int64_t>() : axes.data();
  Shape kept = shape;
  for (int64_t i = 0; i < count; ++i) kept[NormalizeAxis(listed[i], shape.rank())] = 1;
  return kept;
}

std::vector<Schema> ArgReduce::Describe() {
  const auto describe = [](std::string_view name, std::string_view doc) -> Schema {
    return Schema(name, {1, 11, 12, 13}, doc)
        .Input("data", "T")
        .Output("reduced", "tensor(int64)")
        .Mark({"data", "reduced"}, kNoDiff, Since(13))
        .Attr("axis", 0)
        .Attr("keepdims", 1)
        .Attr("select_last_index", 0, Since(12))
        .Allow("T", kNumericTypes)
        .Allow("T", kBFloat16, Since(13));
  };
  return {describe("ArgMax", "The index of the largest element along an axis."),
          describe("ArgMin", "The index of the smallest element along an axis.")};
}

ArgReduce ArgReduce::Parse(const OpNode& node) {
  return {.largest = node.op_type() == "ArgMax",
          .axis = node.Int("axis"),
          .keepdims = ReadKeepDims(node),
          .select_last_index = node.Int("select_last_index", 0) != 0};
}

void ArgReduce::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int along = ctx.Axis("axis", axis, ctx.Input(0).rank());
  const bool is_empty = dims[along].Is(0);
  dims[along] = 1;
  if (is_empty && Product(dims).LowerBound() > 0) {
    Fail<ShapeError>(
        "axis {} of {} is empty, so it has no index to give. Pass at least one element.", axis,
        ctx.DescribeInput(0));
  }
  if (!keepdims) dims.erase(dims.begin() + along);
  ctx.SetDims(0, std::move(dims));
}

Dim ArgReduce::Flops(const ShapeContext& ctx) const { return InputSize(ctx); }

std::vector<Schema> Cumulative::Describe() {
  const auto describe = [](std::string_view name, std::vector<int> versions,
                           std::string_view doc) -> Schema {
    return Schema(name, std::move(versions), doc)
        .Input("x", "T", kDiff)
        .Input("axis", "T2", kNoDiff)
        .Output("y", "T", kDiff)
        .Attr("exclusive", 0)
        .Attr("reverse", 0)
        .Allow("T", kIndexTypes | kUInt32 | kUInt64 | kFloat32 | kFloat64)
        .Allow("T", {kFloat16, kBFloat16}, Since(14))
        .Allow("T2", kIndexTypes);
  };
  return {describe("CumSum", {11, 14}, "The running sum along an axis."),
          describe("CumProd", {26}, "The running product along an axis.")};
}

Cumulative Cumulative::Parse(const OpNode& node) {
  return {.multiplies = node.op_type() == "CumProd",
          .exclusive = node.Int("exclusive") != 0,
          .reverse = node.Int("reverse") != 0};
}

void Cumulative::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  const std::optional<std::vector<int64_t>> axis = ctx.Ints(1);
  if (axis && ctx.HasRank(0)) ctx.Axis("axis", axis->at(0), ctx.Input(0).rank());
  ctx.CopyDims(0, 0);
}

Schema LogCumSumExp::Describe() {
  return Schema("LogCumSumExp", {29}, "The logarithm of the running sum of exponentials.")
      .Input("X", "T", kDiff)
      .Output("Y", "T", kDiff)
      .Attr("axis", 0)
      .Allow("T", kFloatTypes | kBFloat16);
}

void LogCumSumExp::Infer(ShapeContext& ctx) const {
  if (ctx.HasRank(0)) ctx.Axis("axis", axis, ctx.Input(0).rank());
  ctx.CopyDims(0, 0);
}

Schema TopK::Describe() {
  return Schema("TopK", {1, 10, 11, 24}, "The k largest or smallest elements along an axis.")
      .Input("X", "T")
      .Input("K", "tensor(int64)", kSingle, Since(10))
      .Output("Values", "T")
      .Output("Indices", "I")
      .Mark({"X", "Values"}, kDiff, Since(11))
      .Mark({"K", "Indices"}, kNoDiff, Since(11))
      .Attr("axis", -1)
      .RequiredAttr("k", AttrType::kInt, Before(10))
      .Attr("largest", 1, Since(11))
      .Attr("sorted", 1, Since(11))
      .Allow("T", kFloatTypes)
      .Allow("T", kIntegerTypes, Since(11))
      .Allow("T", kBFloat16, Since(24))
      .Allow("I", kInt64);
}

TopK TopK::Parse(const OpNode& node) {
  return {.k = node.version() < 10 ? std::optional(node.Int("k")) : std::nullopt,
          .axis = node.Int("axis"),
          .largest = node.Int("largest", 1) != 0};
}

void TopK::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int along = ctx.Axis("axis", axis, ctx.Input(0).rank());
  const std::optional<Dims> given = k ? Dims{*k} : ctx.Values(1);
  const Dim count = given ? given->at(0) : Dim::Unknown();
  if (count.UpperBound() < 0 || count.LowerBound() > dims[along].UpperBound()) {
    Fail<ShapeError>("k is {}, but axis {} of {} has {} elements. Use a k from 0 to that.", count,
                     axis, ctx.DescribeInput(0), dims[along]);
  }
  dims[along] = count;
  ctx.SetDims(0, dims);
  ctx.SetDims(1, std::move(dims));
}

Dim TopK::Flops(const ShapeContext& ctx) const { return InputSize(ctx); }

SARD_REGISTER_OPS(ReduceOps);

}  // namespace sard::ops
