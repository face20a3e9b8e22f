#include "ops/cast.h"

#include "ops/symbolic_values.h"

namespace sard::ops {
namespace {

Schema& AllowCastTypes(Schema& schema, std::string_view constraint) {
  return schema.Allow(constraint, kNumericTypes | kBool)
      .Allow(constraint, kBFloat16, Since(13))
      .Allow(constraint, kFloat8Types, Since(19))
      .Allow(constraint, {kInt4, kUInt4}, Since(21))
      .Allow(constraint, kFloat4E2M1, Since(23))
      .Allow(constraint, kFloat8E8M0, Since(24))
      .Allow(constraint, {kInt2, kUInt2}, Since(25));
}

ElementType TargetType(const OpNode& node) {
  const bool named = node.version() < 6;
  const ElementType type =
      named ? ParseElementType(node.String("to")).value_or(kUndefined) : node.Type("to");
  if (type == kUndefined) {
    Fail<ModelError>("to is {}, which is no element type. Use one such as {}.",
                     named ? Quoted(node.String("to")) : "0", named ? "\"FLOAT\"" : "1, for float");
  }
  return type;
}

}  // namespace

std::vector<Schema> Cast::Describe() {
  std::vector<Schema> schemas = {
      Schema("Cast", {1, 6, 9, 13, 19, 21, 23, 24, 25, 28}, "Converts elements to another type.")
          .Input("input", "T1")
          .RequiredAttr("to", AttrType::kString, Before(6))
          .RequiredAttr("to", AttrType::kInt, Since(6)),
      Schema("CastLike", {15, 19, 21, 23, 24, 25}, "Converts elements to another tensor's type.")
          .Input("input", "T1")
          .Input("target_type", "T2", kNoDiff)};
  for (Schema& schema : schemas) {
    schema.Output("output", "T2")
        .Mark({"input", "output"}, kDiff, Since(13))
        .Attr("saturate", 1, Since(19))
        .Attr("round_mode", "up", Since(24));
    for (const char* type : {"T1", "T2"})
      AllowCastTypes(schema, type)
          .Allow(type, kString, Since(9))
          .Allow(type, kFloat6Types, Since(28));
  }
  return schemas;
}

Cast Cast::Parse(const OpNode& node) {
  const int rounding = node.Choice("round_mode", {"up", "down", "nearest"});
  return {.to = node.op_type() == "Cast" ? TargetType(node) : kUndefined,
          .options = {.saturate = node.Int("saturate", 1) != 0,
                      .rounding = static_cast<CastOptions::Rounding>(rounding)}};
}

void Cast::Infer(ShapeContext& ctx) const {
  if (to != kUndefined) ctx.SetElementType(0, to);
  ctx.CopyDims(0, 0);
}

void Cast::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  if (ctx.Output(0).element_type() == kBool) {
    for (Dim& x : values) x = Truth(SurelyDifferent(x, 0), x.Is(0));
  }
  SetFittingValues(ctx, std::move(values));
}

Schema BitCast::Describe() {
  Schema schema("BitCast", {26}, "Reads the same bits as another type of the same width.");
  schema.Input("input", "T1", kNoDiff)
      .Output("output", "T2", kNoDiff)
      .RequiredAttr("to", AttrType::kInt);
  for (const char* type : {"T1", "T2"}) {
    AllowCastTypes(schema, type).Allow(type, {kComplex64, kComplex128});
  }
  return schema;
}

BitCast BitCast::Parse(const OpNode& node) { return {TargetType(node)}; }

void BitCast::Infer(ShapeContext& ctx) const {
  const ElementType from = ctx.Input(0).element_type();
  if (from != kUndefined && BitWidth(from) != BitWidth(to)) {
    Fail<ShapeError>("{} has elements of {} bits, but {} has {}. Use a type of the same width.",
                     ctx.DescribeInput(0), BitWidth(from), to, BitWidth(to));
  }
  ctx.SetElementType(0, to);
  ctx.CopyDims(0, 0);
}

SARD_REGISTER_OPS(CastOps);

}  // namespace sard::ops
