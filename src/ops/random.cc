#include "ops/random.h"

#include <bit>

namespace sard::ops {
namespace {

std::optional<uint64_t> ParseSeed(const OpNode& node) {
  if (!node.Has("seed")) return std::nullopt;
  if (node.Find("seed")->type == AttrType::kInt) return node.Int("seed");
  return std::bit_cast<uint32_t>(node.Float("seed"));
}

void CopyInput(ShapeContext& ctx, ElementType type) {
  if (type == kUndefined) type = ctx.Input(0).element_type();
  if (type != kUndefined) ctx.SetElementType(0, type);
  ctx.CopyDims(0, 0);
}

}  // namespace

std::vector<Schema> Random::Describe() {
  std::vector<Schema> schemas = {
      Schema("RandomNormal", {1, 22}, "Draws a tensor from a normal distribution."),
      Schema("RandomNormalLike", {1, 22}, "RandomNormal, in the shape of the input."),
      Schema("RandomUniform", {1, 22}, "Draws a tensor evenly from low up to high."),
      Schema("RandomUniformLike", {1, 22}, "RandomUniform, in the shape of the input.")};
  for (Schema& schema : schemas) {
    const bool like = schema.name().ends_with("Like");
    const char* type = like ? "T2" : "T";
    if (like) {
      schema.Input("input", "T1")
          .Attr("dtype", AttrType::kInt)
          .Allow("T1", kClassicTypes)
          .Allow("T1", kBFloat16, Since(22));
    } else {
      schema.RequiredAttr("shape", AttrType::kInts).Attr("dtype", 1);
    }
    if (schema.name().starts_with("RandomNormal")) {
      schema.Attr("mean", 0.0).Attr("scale", 1.0);
    } else {
      schema.Attr("low", 0.0).Attr("high", 1.0);
    }
    schema.Output("output", type)
        .Attr("seed", AttrType::kFloat)
        .Allow(type, kFloatTypes)
        .Allow(type, kBFloat16, Since(22));
  }
  return schemas;
}

Random Random::Parse(const OpNode& node) {
  Random op{.normal = node.Has("mean"), .type = node.Type("dtype"), .seed = ParseSeed(node)};
  op.offset = node.Float(op.normal ? "mean" : "low");
  op.scale = op.normal ? node.Float("scale") : node.Float("high") - op.offset;
  if (node.Has("shape")) {
    op.shape = node.Ints("shape");
    op.shape->NumElements();  // Refuses a negative size.
    if (op.type == kUndefined) op.type = kFloat32;
  }
  return op;
}

void Random::Infer(ShapeContext& ctx) const {
  if (shape) return ctx.SetOutput(0, {type, ToDims(*shape)});
  CopyInput(ctx, type);
}

Schema Bernoulli::Describe() {
  return Schema("Bernoulli", {15, 22}, "Draws 1 with the probability of each element, or else 0.")
      .Input("input", "T1")
      .Output("output", "T2")
      .Attr("dtype", AttrType::kInt)
      .Attr("seed", AttrType::kFloat)
      .Allow("T1", kFloatTypes)
      .Allow("T1", kBFloat16, Since(22))
      .Allow("T2", kNumericTypes | kBFloat16 | kBool);
}

Bernoulli Bernoulli::Parse(const OpNode& node) { return {node.Type("dtype"), ParseSeed(node)}; }

void Bernoulli::Infer(ShapeContext& ctx) const { CopyInput(ctx, type); }

Schema Multinomial::Describe() {
  return Schema("Multinomial", {7, 22}, "Draws classes from each row of logits.")
      .Input("input", "T1")
      .Output("output", "T2")
      .Attr("dtype", 6)
      .Attr("sample_size", 1)
      .Attr("seed", AttrType::kFloat)
      .Allow("T1", kFloatTypes)
      .Allow("T1", kBFloat16, Since(22))
      .Allow("T2", kIndexTypes);
}

Multinomial Multinomial::Parse(const OpNode& node) {
  const int64_t sample_size = node.Int("sample_size");
  if (sample_size < 0) Fail<ModelError>("sample_size is {}. Use 0 or more.", sample_size);
  const ElementType type = node.Type("dtype");
  return {type == kUndefined ? kInt32 : type, sample_size, ParseSeed(node)};
}

void Multinomial::Infer(ShapeContext& ctx) const {
  ctx.SetOutput(0, {type, {ctx.InputDims(0, 2)[0], sample_size}});
}

Schema Dropout::Describe() {
  return Schema("Dropout", {1, 6, 7, 10, 12, 13, 22},
                "In training, zeroes elements at random and scales up the rest.")
      .Input("data", "T")
      .Input("ratio", "T1", kOptional, Since(12))
      .Input("training_mode", "T2", kOptional, Since(12))
      .Output("output", "T")
      .Output("mask", "T", kOptional, Before(10))
      .Output("mask", "T1", kOptional, Between(10, 12))
      .Output("mask", "T2", kOptional, Since(12))
      .Mark({"data", "output"}, kDiff, Since(13))
      .Mark({"ratio", "training_mode", "mask"}, kNoDiff, Since(13))
      .Attr("consumed_inputs", AttrType::kInts, Before(6))
      .Attr("is_test", 0, Before(7))
      .Attr("ratio", 0.5, Before(12))
      .Attr("seed", AttrType::kInt, Since(12))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(13))
      .Allow("T", kFloat8Types, Since(22))
      .Allow("T1", kBool, Between(10, 12))
      .Allow("T1", kFloatTypes, Since(12))
      .Allow("T1", kFloat8Types | kBFloat16, Since(22))
      .Allow("T2", kBool, Since(12));
}

Dropout Dropout::Parse(const OpNode& node) {
  return {.training = node.node().HasInput(2)       ? Training::kByInput
                      : node.Int("is_test", 1) == 0 ? Training::kAlways
                                                    : Training::kNever,
          .ratio = node.Float("ratio", 0.5),
          .seed = ParseSeed(node)};
}

void Dropout::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  ctx.CheckSingleElement(2);
  ctx.CopyDims(0, 0);
  ctx.CopyDims(0, 1);
}

SARD_REGISTER_OPS(RandomOps);

}  // namespace sard::ops
