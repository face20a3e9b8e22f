#include "ops/ml_features.h"

#include "ops/ml_scoring.h"

namespace sard::ops {
namespace {

Schema Transformer(Schema schema, std::string_view output_type) {
  return schema.Domain(kMlDomain)
      .Input("X", "T")
      .Output("Y", output_type)
      .Allow("T", kFeatureTypes);
}

void CheckHasFeatures(const ShapeContext& ctx, int input) {
  if (ctx.HasRank(input) && ctx.Input(input).rank() == 0) {
    Fail<ShapeError>("{} is a scalar. Give it an axis of features.", ctx.DescribeInput(input));
  }
}

void CheckPerFeature(const ShapeContext& ctx, std::string_view what, int64_t count) {
  if (count == 1 || !ctx.HasRank(0)) return;
  CheckHasFeatures(ctx, 0);
  if (SurelyDifferent(ctx.Input(0).dim(-1), count)) {
    Fail<ShapeError>("there are {} {} for {}. Give one for all features, or one for each.", count,
                     what, ctx.DescribeInput(0));
  }
}

}  // namespace

Schema ArrayFeatureExtractor::Describe() {
  return Schema("ArrayFeatureExtractor", {1}, "Picks features by their positions on the last axis.")
      .Domain(kMlDomain)
      .Input("X", "T")
      .Input("Y", "tensor(int64)")
      .Output("Z", "T")
      .Allow("T", kFeatureTypes | kString);
}

void ArrayFeatureExtractor::Infer(ShapeContext& ctx) const {
  CheckHasFeatures(ctx, 0);
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  dims.back() = ctx.HasRank(1) ? Product(ctx.Input(1).dims()) : Dim::Unknown();
  if (dims.size() == 1)
    dims.insert(dims.begin(), 1);  // Converters rely on a vector becoming a row.
  ctx.SetDims(0, std::move(dims));
}

Schema Binarizer::Describe() {
  return Transformer(Schema("Binarizer", {1}, "1 above the threshold, and 0 elsewhere."), "T")
      .Attr("threshold", 0.0);
}

Schema FeatureVectorizer::Describe() {
  return Schema("FeatureVectorizer", {1}, "Puts tables of features side by side, as floats.")
      .Domain(kMlDomain)
      .Input("X", "T1", kVariadic)
      .Output("Y", "tensor(float)")
      .Attr("inputdimensions", AttrType::kInts)
      .Allow("T1", kFeatureTypes);
}

FeatureVectorizer FeatureVectorizer::Parse(const OpNode& node) {
  FeatureVectorizer op{node.Ints("inputdimensions")};
  if (op.widths.empty()) return op;
  CheckLength("inputdimensions", std::ssize(op.widths), std::ssize(node.node().inputs), "input");
  for (const int64_t width : op.widths) {
    if (width < 0) Fail<ModelError>("inputdimensions holds {}. Use widths of 0 or more.", width);
  }
  return op;
}

void FeatureVectorizer::Infer(ShapeContext& ctx) const {
  Dim rows = NumRows(ctx), total = 0;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    CheckHasFeatures(ctx, i);
    const ValueType& x = ctx.Input(i);
    Dim width = Dim::Unknown();
    if (x.has_rank()) {
      rows = ctx.Unify(rows, x.rank() == 1 ? 1 : x.dim(0), "the numbers of rows");
      width = Product(x.dims(), x.rank() == 1 ? 0 : 1, x.rank());
    }
    total = total + (widths.empty() ? width : widths[i]);
  }
  ctx.SetDims(0, {rows, total});
}

Schema Imputer::Describe() {
  return Transformer(Schema("Imputer", {1}, "Replaces the value that marks a missing feature."),
                     "T")
      .Attr("imputed_value_floats", AttrType::kFloats)
      .Attr("imputed_value_int64s", AttrType::kInts)
      .Attr("replaced_value_float", 0.0)
      .Attr("replaced_value_int64", 0);
}

Imputer Imputer::Parse(const OpNode& node) {
  const Tensor replacements = RequiredList(node, {"imputed_value_floats", "imputed_value_int64s"});
  if (replacements.type() == kInt64)
    return {Tensor::Of<int64_t>({}, {node.Int("replaced_value_int64")}), replacements};
  return {Tensor::Of<float>({}, {node.Float("replaced_value_float")}), replacements};
}

void Imputer::Infer(ShapeContext& ctx) const {
  const ElementType type = ctx.Input(0).element_type();
  if (type != kUndefined && IsFloat(type) != IsFloat(missing.type())) {
    Fail<ShapeError>(
        "the imputed values are of type {}, which does not suit {}. Set imputed_value_{}.",
        missing.type(), ctx.DescribeInput(0), IsFloat(type) ? "floats" : "int64s");
  }
  CheckPerFeature(ctx, "imputed values", replacements.size());
  ctx.CopyDims(0, 0);
}

Schema Normalizer::Describe() {
  return Transformer(Schema("Normalizer", {1}, "Divides each row by its maximum or its norm."),
                     "tensor(float)")
      .Attr("norm", "MAX");
}

void Normalizer::Infer(ShapeContext& ctx) const {
  CheckHasFeatures(ctx, 0);
  ctx.CopyDims(0, 0);
}

Schema Scaler::Describe() {
  return Transformer(Schema("Scaler", {1}, "(x - offset) * scale, for each feature."),
                     "tensor(float)")
      .Attr("offset", AttrType::kFloats)
      .Attr("scale", AttrType::kFloats);
}

Scaler Scaler::Parse(const OpNode& node) {
  Scaler op{node.Floats("offset"), node.Floats("scale")};
  if (op.offsets.empty()) op.offsets = {0};
  if (op.scales.empty()) op.scales = {1};
  return op;
}

void Scaler::Infer(ShapeContext& ctx) const {
  CheckPerFeature(ctx, "offsets", std::ssize(offsets));
  CheckPerFeature(ctx, "scales", std::ssize(scales));
  ctx.CopyDims(0, 0);
}

SARD_REGISTER_OPS(MlFeatureOps);

}  // namespace sard::ops
