#include "ops/normalization.h"

#include "ops/checks.h"

namespace sard::ops {
namespace {

// Operations for each element: to find a mean and variance, and to scale and shift.
constexpr int kStatisticsFlops = 4;
constexpr int kAffineFlops = 2;

Dim StandardizingFlops(const ShapeContext& ctx) {
  return (kStatisticsFlops + kAffineFlops) * ElementsFrom(ctx.Input(0));
}

// The rule that layer and RMS normalisation share.
void InferOverRows(ShapeContext& ctx, int64_t axis) {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int first = ctx.Axis("axis", axis, ctx.Input(0).rank());
  ctx.CheckBroadcastsTo(1, dims);
  ctx.CheckBroadcastsTo(2, dims);
  ctx.SetDims(0, dims);
  std::fill(dims.begin() + first, dims.end(), 1);
  ctx.SetDims(1, dims);
  ctx.SetDims(2, dims);
}

}  // namespace

Schema BatchNormalization::Describe() {
  return Schema("BatchNormalization", {1, 6, 7, 9, 14, 15},
                "Standardizes each channel with stored statistics, or in training the batch's.")
      .Input("X", "T")
      .Input("scale", "T", kSingle, Before(15))
      .Input("B", "T", kSingle, Before(15))
      .Input("scale", "T1", kSingle, Since(15))
      .Input("B", "T1", kSingle, Since(15))
      .Input("mean", "T", kSingle, Before(9))
      .Input("var", "T", kSingle, Before(9))
      .Input("mean", "T", kDiff, Between(9, 14))
      .Input("var", "T", kDiff, Between(9, 14))
      .Input("input_mean", "U", kDiff, Between(14, 15))
      .Input("input_var", "U", kDiff, Between(14, 15))
      .Input("input_mean", "T2", kDiff, Since(15))
      .Input("input_var", "T2", kDiff, Since(15))
      .Output("Y", "T")
      .Output("mean", "T", kOptional, Before(9))
      .Output("var", "T", kOptional, Before(9))
      .Output("mean", "T", kOptional | kNoDiff, Between(9, 14))
      .Output("var", "T", kOptional | kNoDiff, Between(9, 14))
      .Output("saved_mean", "T", kOptional, Before(14))
      .Output("saved_var", "T", kOptional, Before(14))
      .Output("running_mean", "U", kOptional, Between(14, 15))
      .Output("running_var", "U", kOptional, Between(14, 15))
      .Output("running_mean", "T2", kOptional, Since(15))
      .Output("running_var", "T2", kOptional, Since(15))
      .Mark({"X", "scale", "B", "Y"}, kDiff, Since(9))
      .Mark({"saved_mean", "saved_var", "running_mean", "running_var"}, kNoDiff, Since(9))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(14))
      .Allow("U", kAllFloats, Between(14, 15))
      .Allow("T1", kAllFloats, Since(15))
      .Allow("T2", kAllFloats, Since(15))
      .Attr("epsilon", 1e-5)
      .Attr("momentum", 0.9)
      .RequiredAttr("consumed_inputs", AttrType::kInts, Before(6))
      .Attr("is_test", 0, Before(7))
      .Attr("spatial", 1, Before(9))
      .Attr("training_mode", 0, Since(14));
}

BatchNormalization BatchNormalization::Parse(const OpNode& node) {
  bool gives_statistics = false;
  for (size_t index = 1; index < node.node().outputs.size(); ++index) {
    gives_statistics |= node.node().HasOutput(index);
  }
  // Before opset 14, the outputs tell the mode.
  const bool training =
      node.Int("training_mode", gives_statistics ? 1 : 0) != 0 && node.Int("is_test", 0) == 0;
  if (gives_statistics && !training) {
    Fail<ModelError>("statistics are outputs only in training mode. Keep only the first output.");
  }
  const bool spatial = node.Int("spatial", 1) != 0;
  return {.epsilon = node.Float("epsilon"),
          .momentum = node.Float("momentum"),
          .training = training,
          // Before opset 7, `spatial` bears only on how statistics are gathered.
          .per_channel = spatial || (node.version() < 7 && !training)};
}

void BatchNormalization::Infer(ShapeContext& ctx) const {
  CheckLeastRank(ctx, kX, 1);
  ctx.CopyDims(kX, 0);
  if (!ctx.HasRank(kX) && !per_channel) return;
  Dims parameters = {Dim::Unknown()};
  if (ctx.HasRank(kX)) {
    const Dims& x = ctx.Input(kX).dims();
    parameters =
        x.size() == 1 ? Dims{1} : Dims(x.begin() + 1, per_channel ? x.begin() + 2 : x.end());
  }
  for (const int index : {kScale, kBias, kMean, kVariance}) {
    CheckDims(ctx, index, parameters);
    if (per_channel) {
      parameters[0] = ctx.Unify(parameters[0], ctx.InputDims(index, 1)[0], "the channel counts");
    }
  }
  for (int index = 1; index < ctx.num_outputs(); ++index) ctx.SetDims(index, parameters);
}

Dim BatchNormalization::Flops(const ShapeContext& ctx) const {
  return training ? StandardizingFlops(ctx) : kAffineFlops * ElementsFrom(ctx.Input(0));
}

Schema InstanceNormalization::Describe() {
  return Schema("InstanceNormalization", {1, 6, 22}, "Standardizes each channel of each sample.")
      .Input("input", "T")
      .Input("scale", "T")
      .Input("B", "T")
      .Output("output", "T")
      .Mark({"input", "scale", "B", "output"}, kDiff, Since(6))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .Attr("epsilon", 1e-5)
      .Attr("consumed_inputs", AttrType::kInts, Before(6));
}

void InstanceNormalization::Infer(ShapeContext& ctx) const {
  CheckLeastRank(ctx, 0, 2);
  for (const int index : {1, 2}) CheckDims(ctx, index, {SizeOfAxis(ctx.Input(0), 1)});
  ctx.CopyDims(0, 0);
}

Dim InstanceNormalization::Flops(const ShapeContext& ctx) const { return StandardizingFlops(ctx); }

Schema LayerNormalization::Describe() {
  return Schema("LayerNormalization", {17}, "Standardizes over the last axes, then scales.")
      .Input("X", "T")
      .Input("Scale", "T")
      .Input("B", "T", kOptional)
      .Output("Y", "T")
      .Output("Mean", "U", kOptional)
      .Output("InvStdDev", "U", kOptional)
      .Allow("T", kAllFloats)
      .Allow("U", {kFloat32, kBFloat16})
      .Attr("axis", -1)
      .Attr("epsilon", 1e-5)
      .Attr("stash_type", 1);
}

LayerNormalization LayerNormalization::Parse(const OpNode& node) {
  const ElementType stash_type = node.Type("stash_type");
  return {.axis = node.Int("axis"),
          .epsilon = node.Float("epsilon"),
          .stash_type = stash_type == kUndefined ? kFloat32 : stash_type};
}

void LayerNormalization::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(1, stash_type);
  ctx.SetElementType(2, stash_type);
  InferOverRows(ctx, axis);
}

Dim LayerNormalization::Flops(const ShapeContext& ctx) const { return StandardizingFlops(ctx); }

Schema RMSNormalization::Describe() {
  return Schema("RMSNormalization", {23},
                "Divides by the root mean square over the last axes, then scales.")
      .Input("X", "T")
      .Input("scale", "V")
      .Output("Y", "V")
      .Allow("T", kAllFloats)
      .Allow("V", kAllFloats)
      .Attr("axis", -1)
      .Attr("epsilon", 1e-5)
      .Attr("stash_type", 1);
}

RMSNormalization RMSNormalization::Parse(const OpNode& node) {
  return {.axis = node.Int("axis"), .epsilon = node.Float("epsilon")};
}

void RMSNormalization::Infer(ShapeContext& ctx) const { InferOverRows(ctx, axis); }

Dim RMSNormalization::Flops(const ShapeContext& ctx) const {
  return 4 * ElementsFrom(ctx.Input(0));
}

Schema GroupNormalization::Describe() {
  return Schema("GroupNormalization", {18, 21},
                "Standardizes each group of channels of each sample.")
      .Input("X", "T", kDiff)
      .Input("scale", "T", kDiff)
      .Input("bias", "T", kDiff)
      .Output("Y", "T", kDiff)
      .Allow("T", kAllFloats)
      .Attr("epsilon", 1e-5)
      .RequiredAttr("num_groups", AttrType::kInt)
      .Attr("stash_type", 1, Since(21))
      .Deprecated(Before(21));
}

GroupNormalization GroupNormalization::Parse(const OpNode& node) {
  return {.num_groups = PositiveInt(node, "num_groups"),
          .epsilon = node.Float("epsilon"),
          .per_channel = node.version() >= 21};
}

void GroupNormalization::Infer(ShapeContext& ctx) const {
  CheckLeastRank(ctx, 0, 2);
  const Dim channels = SizeOfAxis(ctx.Input(0), 1);
  DivideEvenly(channels, num_groups, "channels", "groups");
  for (const int index : {1, 2}) CheckDims(ctx, index, {per_channel ? channels : num_groups});
  ctx.CopyDims(0, 0);
}

Dim GroupNormalization::Flops(const ShapeContext& ctx) const { return StandardizingFlops(ctx); }

Schema LpNormalization::Describe() {
  return Schema("LpNormalization", {1, 22}, "Divides each row by its L1 or L2 norm.")
      .Input("input", "T", kDiff)
      .Output("output", "T", kDiff)
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .Attr("axis", -1)
      .Attr("p", 2);
}

LpNormalization LpNormalization::Parse(const OpNode& node) {
  const int64_t p = node.Int("p");
  if (p != 1 && p != 2) Fail<ModelError>("p is {}. Use 1 or 2.", p);
  return {.axis = node.Int("axis"), .p = p};
}

void LpNormalization::Infer(ShapeContext& ctx) const {
  if (ctx.HasRank(0)) ctx.Axis("axis", axis, ctx.Input(0).rank());
  ctx.CopyDims(0, 0);
}

Dim LpNormalization::Flops(const ShapeContext& ctx) const { return 3 * ElementsFrom(ctx.Input(0)); }

Schema MeanVarianceNormalization::Describe() {
  return Schema("MeanVarianceNormalization", {9, 13, 29}, "Standardizes over the given axes.")
      .Input("X", "T")
      .Output("Y", "T")
      .Mark({"X", "Y"}, kDiff, Since(13))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(13))
      .Attr(Attribute("axes", std::vector<int64_t>{0, 2, 3}))
      .Attr("epsilon", 1e-9, Since(29));
}

void MeanVarianceNormalization::Infer(ShapeContext& ctx) const {
  if (ctx.HasRank(0)) ctx.Axes("axes", axes, ctx.Input(0).rank());
  ctx.CopyDims(0, 0);
}

Dim MeanVarianceNormalization::Flops(const ShapeContext& ctx) const {
  return StandardizingFlops(ctx);
}

Schema LRN::Describe() {
  return Schema("LRN", {1, 13}, "Damps each element by the energy of the channels around it.")
      .Input("X", "T")
      .Output("Y", "T")
      .Mark({"X", "Y"}, kDiff, Since(13))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(13))
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("bias", 1.0)
      .RequiredAttr("size", AttrType::kInt);
}

LRN LRN::Parse(const OpNode& node) {
  return {.size = PositiveInt(node, "size"),
          .alpha = node.Float("alpha"),
          .beta = node.Float("beta"),
          .bias = node.Float("bias")};
}

void LRN::Infer(ShapeContext& ctx) const {
  CheckLeastRank(ctx, 0, 2);
  ctx.CopyDims(0, 0);
}

Dim LRN::Flops(const ShapeContext& ctx) const {
  return (2 * Dim(size) + 4) * ElementsFrom(ctx.Input(0));
}

SARD_REGISTER_OPS(NormalizationOps);

}  // namespace sard::ops
