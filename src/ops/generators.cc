#include "ops/generators.h"

#include <cmath>

#include "ops/symbolic_values.h"

namespace sard::ops {
namespace {

[[noreturn]] void FailZeroStep() {
  Fail<ShapeError>("delta is 0, so the range has no end. Use a step other than 0.");
}

Dim FloatRangeLength(ShapeContext& ctx) {
  const Tensor *start = ctx.Constant(0), *limit = ctx.Constant(1), *delta = ctx.Constant(2);
  if (!start || !limit || !delta) return Dim::Unknown();
  const double first = start->At<double>(0), end = limit->At<double>(0);
  const double step = delta->At<double>(0);
  if (step == 0) FailZeroStep();
  // ONNX's own inference subtracts in float and divides in double. Models rely on its lengths.
  const double span = start->type() == kFloat64 ? end - first : static_cast<float>(end - first);
  const double length = std::ceil(span / step);
  if (!(length < 0x1p63)) {
    Fail<ShapeError>(
        "the range from {} to {} in steps of {} has no length that a tensor can have. "
        "Use finite bounds and a larger step.",
        first, end, step);
  }
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

Dim IntegerRangeLength(ShapeContext& ctx) {
  const std::optional<Dims> starts = ctx.Values(0), limits = ctx.Values(1), deltas = ctx.Values(2);
  if (!starts || !limits || !deltas) return Dim::Unknown();
  const Dim &start = starts->at(0), &limit = limits->at(0), &delta = deltas->at(0);
  if (delta.Is(0)) FailZeroStep();
  if (start.is_number() && limit.is_number() && delta.is_number()) {
    const __int128 span = static_cast<__int128>(limit.number()) - start.number();
    const int64_t step = delta.number();
    if ((span > 0) != (step > 0)) return 0;
    const __int128 length = span / step + (span % step != 0);
    if (length > INT64_MAX) {
      Fail<LimitError>("the range from {} to {} has too many elements. Use nearer bounds.", start,
                       limit);
    }
    return static_cast<int64_t>(length);
  }
  if (delta.LowerBound() >= 0) return Max(CeilDiv(limit - start, delta), 0);
  if (delta.UpperBound() <= 0) return Max(CeilDiv(start - limit, -delta), 0);
  return Dim::Unknown();
}

}  // namespace

Schema ConstantOfShape::Describe() {
  return Schema("ConstantOfShape", {9, 20, 21, 23, 24, 25}, "Fills a shape with one value.")
      .Input("input", "T1")
      .Output("output", "T2")
      .Attr("value", AttrType::kTensor)
      .Allow("T1", kInt64)
      .Allow("T2", kNumericTypes | kBool)
      .Allow("T2", kFloat8Types | kBFloat16, Since(20))
      .Allow("T2", {kInt4, kUInt4}, Since(21))
      .Allow("T2", kFloat4E2M1, Since(23))
      .Allow("T2", kFloat8E8M0, Since(24))
      .Allow("T2", {kInt2, kUInt2}, Since(25));
}

ConstantOfShape ConstantOfShape::Parse(const OpNode& node) {
  const Tensor value =
      node.Has("value") ? node.TensorAttr("value").ToTensor() : Tensor(kFloat32, {1});
  if (value.size() != 1) {
    Fail<ModelError>("value has the shape {}. Give it exactly one element.", value.shape());
  }
  return {value.Clone()};
}

void ConstantOfShape::Infer(ShapeContext& ctx) const {
  ctx.InputDims(0, 1);
  ctx.SetElementType(0, value.type());
  const std::optional<Dims> dims = ctx.ShapeFromValues(0);
  if (!dims) return;
  for (const Dim& dim : *dims) {
    if (dim.UpperBound() < 0) {
      Fail<ShapeError>("the shape {} has a negative size. Sizes are 0 or more.", *dims);
    }
  }
  ctx.SetDims(0, *dims);
}

void ConstantOfShape::Propagate(ShapeContext& ctx) const {
  if (const std::optional<Shape> shape = PropagatedShape(ctx)) {
    SetFittingValues(ctx, Dims(shape->NumElements(), value.At<int64_t>(0)));
  }
}

Schema Range::Describe() {
  return Schema("Range", {11, 27},
                "Counts from start up to, but without, limit, in steps of delta.")
      .Input("start", "T")
      .Input("limit", "T")
      .Input("delta", "T")
      .Output("output", "T")
      .Attr("stash_type", 1, Since(27))
      .Allow("T", {kFloat32, kFloat64, kInt16, kInt32, kInt64})
      .Allow("T", {kFloat16, kBFloat16}, Since(27));
}

void Range::Infer(ShapeContext& ctx) const {
  for (const int input : {0, 1, 2}) ctx.CheckSingleElement(input);
  const bool real = IsFloat(ctx.Input(0).element_type());
  ctx.SetDims(0, {real ? FloatRangeLength(ctx) : IntegerRangeLength(ctx)});
}

void Range::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  const std::optional<Dims> start = ctx.Values(0), delta = ctx.Values(2);
  if (!shape || !start || !delta) return;
  Dims values;
  for (int64_t i = 0; i < shape->NumElements(); ++i)
    values.push_back(start->at(0) + delta->at(0) * i);
  SetFittingValues(ctx, std::move(values));
}

Schema EyeLike::Describe() {
  Schema schema("EyeLike", {9, 22},
                "A matrix like the input, with 1 on a diagonal and 0 elsewhere.");
  for (const char* type : {"T1", "T2"}) {
    schema.Allow(type, kNumericTypes | kBool).Allow(type, kBFloat16, Since(22));
  }
  return schema.Input("input", "T1")
      .Output("output", "T2")
      .Attr("dtype", AttrType::kInt)
      .Attr("k", 0);
}

void EyeLike::Infer(ShapeContext& ctx) const {
  ctx.SetOutput(0, {type == kUndefined ? ctx.Input(0).element_type() : type, ctx.InputDims(0, 2)});
}

Schema OneHot::Describe() {
  return Schema("OneHot", {9, 11, 28}, "Spreads each index over a new axis, as one on among offs.")
      .Input("indices", "T1")
      .Input("depth", "T2")
      .Input("values", "T3")
      .Output("output", "T3")
      .Mark({"indices", "depth", "values", "output"}, kNoDiff, Since(11))
      .Attr("axis", -1)
      .Allow("T1", kNumericTypes)
      .Allow("T2", kNumericTypes)
      .Allow("T3", kClassicTypes)
      .Allow("T3", kBFloat16, Since(28));
}

void OneHot::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  ctx.Unify(ctx.InputDims(2, 1)[0], 2, "the number of values and that of off and on");
  Dim depth = Dim::Unknown();
  if (const Tensor* constant = ctx.Constant(1)) {
    depth = constant->At<int64_t>(0);
  } else if (const std::optional<Dims> values = ctx.Values(1)) {
    depth = values->at(0);
  }
  if (depth.UpperBound() < 0) Fail<ShapeError>("depth is {}. Use the number of classes.", depth);
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  dims.insert(dims.begin() + ctx.Axis("axis", axis, ctx.Input(0).rank() + 1), depth);
  ctx.SetDims(0, std::move(dims));
}

SARD_REGISTER_OPS(GeneratorOps);

}  // namespace sard::ops
