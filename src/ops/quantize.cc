#include "ops/quantize.h"

#include <algorithm>

namespace sard::ops {
namespace {

constexpr TypeSet kScaleTypes = {kFloat32, kFloat16, kBFloat16};

Schema Begin(std::string_view name, std::string_view doc) {
  return Schema(name, {10, 13, 19, 21, 23, 24, 25, 28}, doc)
      .Attr("axis", 1, Since(13))
      .Attr("block_size", 0, Since(21))
      .Allow("T2", kFloat8E8M0, Since(24));
}

// The constraint that stands for the quantised type changed its name from version to version.
void AllowQuantized(Schema& schema, std::string_view constraint, Versions versions) {
  const auto since = [&](int opset) {
    return Between(std::max(opset, versions.since), versions.before);
  };
  schema.Allow(constraint, {kInt8, kUInt8}, versions)
      .Allow(constraint, kFloat8Types, since(19))
      .Allow(constraint, {kInt16, kUInt16, kInt4, kUInt4}, since(21))
      .Allow(constraint, kFloat4E2M1, since(23))
      .Allow(constraint, {kInt2, kUInt2}, since(25))
      .Allow(constraint, kFloat6Types, since(28));
}

Granularity ParseGranularity(const OpNode& node) {
  const int64_t block_size = node.Int("block_size", 0);
  if (block_size < 0) {
    Fail<ModelError>("block_size is {}. Use a positive size, or 0 for no blocks.", block_size);
  }
  return {.axis = node.Int("axis", 1), .block_size = block_size};
}

void CheckScale(ShapeContext& ctx, const Granularity& granularity) {
  if (!ctx.HasRank(1)) return;
  const Dim count = Product(ctx.Input(1).dims());
  if (ctx.HasRank(2)) {
    ctx.Unify(count, Product(ctx.Input(2).dims()), "the numbers of scales and of zero points");
  }
  if (!ctx.HasRank(0) || !SurelyDifferent(count, 1)) return;
  const ValueType& x = ctx.Input(0);
  // A vector has only one axis to mean, and exporters leave the default of 1 on it.
  const int axis = x.rank() == 1 ? 0 : ctx.Axis("axis", granularity.axis, x.rank());
  Dims expected = {x.dim(axis)};
  if (granularity.block_size > 0) {
    expected = x.dims();
    expected[axis] = CeilDiv(expected[axis], granularity.block_size);
  }
  for (const int input : {1, 2}) {
    if (!ctx.HasRank(input)) continue;
    const Dims& given = ctx.Input(input).dims();
    if (!std::equal(given.begin(), given.end(), expected.begin(), expected.end(),
                    [](const Dim& a, const Dim& b) { return !SurelyDifferent(a, b); })) {
      Fail<ShapeError>(
          "{} does not fit {} with axis {} and block_size {}. Give it the shape {}, or one "
          "element.",
          ctx.DescribeInput(input), ctx.DescribeInput(0), granularity.axis, granularity.block_size,
          expected);
    }
  }
}

}  // namespace

Schema QuantizeLinear::Describe() {
  Schema schema = Begin("QuantizeLinear", "x / scale + zero point, rounded into a narrow type.");
  AllowQuantized(schema, "T2", Before(23));
  AllowQuantized(schema, "T3", Since(23));
  return schema.Input("x", "T1")
      .Input("y_scale", "tensor(float)", kSingle, Before(19))
      .Input("y_scale", "T1", kSingle, Between(19, 23))
      .Input("y_scale", "T2", kSingle, Since(23))
      .Input("y_zero_point", "T2", kOptional, Before(23))
      .Input("y_zero_point", "T3", kOptional, Since(23))
      .Output("y", "T2", kSingle, Before(23))
      .Output("y", "T3", kSingle, Since(23))
      .Attr("saturate", 1, Since(19))
      .Attr("output_dtype", 0, Since(21))
      .Attr("precision", 0, Since(23))
      .Allow("T1", {kFloat32, kInt32})
      .Allow("T1", kScaleTypes, Since(19))
      .Allow("T2", kScaleTypes | kInt32, Since(23));
}

QuantizeLinear QuantizeLinear::Parse(const OpNode& node) {
  const ElementType precision = node.Type("precision");
  if (precision != kUndefined && (!IsFloat(precision) || BitWidth(precision) < 16)) {
    Fail<ModelError>("precision is {}. Use a float type of 16 bits or more.", precision);
  }
  return {.granularity = ParseGranularity(node),
          .output_type = node.Type("output_dtype"),
          .precision = precision,
          .saturate = node.Int("saturate", 1) != 0};
}

void QuantizeLinear::Infer(ShapeContext& ctx) const {
  CheckScale(ctx, granularity);
  const ElementType zero_type = ctx.Input(2).element_type();
  if (output_type != kUndefined && zero_type != kUndefined && output_type != zero_type) {
    Fail<ShapeError>("output_dtype is {}, but the zero point is {}. Give both the same type.",
                     output_type, ctx.DescribeInput(2));
  }
  ctx.SetElementType(0, output_type != kUndefined ? output_type
                        : ctx.HasInput(2)         ? zero_type
                                                  : kUInt8);
  ctx.CopyDims(0, 0);
}

Schema DequantizeLinear::Describe() {
  Schema schema = Begin("DequantizeLinear", "(x - zero point) * scale, as floats.");
  AllowQuantized(schema, "T", Before(19));
  AllowQuantized(schema, "T1", Since(19));
  return schema.Input("x", "T", kSingle, Before(19))
      .Input("x", "T1", kSingle, Since(19))
      .Input("x_scale", "tensor(float)", kSingle, Before(19))
      .Input("x_scale", "T2", kSingle, Since(19))
      .Input("x_zero_point", "T", kOptional, Before(19))
      .Input("x_zero_point", "T1", kOptional, Since(19))
      .Output("y", "tensor(float)", kSingle, Before(19))
      .Output("y", "T2", kSingle, Between(19, 23))
      .Output("y", "T3", kSingle, Since(23))
      .Attr("output_dtype", 0, Since(23))
      .Allow("T", kInt32, Before(19))
      .Allow("T1", kInt32, Since(19))
      .Allow("T2", kScaleTypes, Since(19))
      .Allow("T3", kScaleTypes, Since(23));
}

DequantizeLinear DequantizeLinear::Parse(const OpNode& node) {
  return {.granularity = ParseGranularity(node), .output_type = node.Type("output_dtype")};
}

void DequantizeLinear::Infer(ShapeContext& ctx) const {
  CheckScale(ctx, granularity);
  const ElementType type = output_type != kUndefined ? output_type : ctx.Input(1).element_type();
  if (type != kUndefined) ctx.SetElementType(0, type);
  ctx.CopyDims(0, 0);
}

Schema DynamicQuantizeLinear::Describe() {
  return Schema("DynamicQuantizeLinear", {11},
                "Quantises to uint8 with a scale that fits the data.")
      .Input("x", "T1")
      .Output("y", "T2")
      .Output("y_scale", "tensor(float)")
      .Output("y_zero_point", "T2")
      .Allow("T1", kFloat32)
      .Allow("T2", kUInt8);
}

void DynamicQuantizeLinear::Infer(ShapeContext& ctx) const {
  ctx.CopyDims(0, 0);
  ctx.SetDims(1, {});
  ctx.SetDims(2, {});
}

SARD_REGISTER_OPS(QuantizeOps);

}  // namespace sard::ops
