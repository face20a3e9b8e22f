#include "ops/training.h"

namespace sard::ops {
namespace {

constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";

}  // namespace

std::vector<Schema> Loss::Describe() {
  std::vector<Schema> schemas = {
      Schema("NegativeLogLikelihoodLoss", {12, 13, 22},
             "Minus the input at each target class, weighted.")
          .Input("input", "T")
          .Input("target", "Tind")
          .Input("weight", "T", kOptional)
          .Output("loss", "T")
          .Mark({"input", "loss"}, kDiff, Since(13))
          .Mark({"target", "weight"}, kNoDiff, Since(13))
          .Allow("T", kBFloat16, Since(22)),
      Schema("SoftmaxCrossEntropyLoss", {12, 13}, "LogSoftmax, then NegativeLogLikelihoodLoss.")
          .Input("scores", "T")
          .Input("labels", "Tind")
          .Input("weights", "T", kOptional)
          .Output("output", "T")
          .Output("log_prob", "T", kOptional)
          .Mark({"scores", "output", "log_prob"}, kDiff, Since(13))
          .Mark({"labels", "weights"}, kNoDiff, Since(13))
          .Allow("T", kBFloat16, Since(13))};
  for (Schema& schema : schemas) {
    schema.Attr("ignore_index", AttrType::kInt)
        .Attr("reduction", "mean")
        .Allow("T", kFloatTypes)
        .Allow("Tind", kIndexTypes);
  }
  return schemas;
}

Loss Loss::Parse(const OpNode& node) {
  return {.takes_logits = node.op_type() == "SoftmaxCrossEntropyLoss",
          .reduction = static_cast<Reduction>(node.Choice("reduction", {"none", "sum", "mean"})),
          .ignore_index =
              node.Has("ignore_index") ? std::optional(node.Int("ignore_index")) : std::nullopt};
}

void Loss::Infer(ShapeContext& ctx) const {
  ctx.CopyDims(0, 1);
  if (reduction != Reduction::kNone) ctx.SetDims(0, {});
  if (!ctx.HasRank(0) && !ctx.HasRank(1)) return;
  const int rank = ctx.HasRank(0) ? ctx.Input(0).rank() : ctx.Input(1).rank() + 1;
  if (rank < 2) {
    Fail<ShapeError>("{} has too few axes. Give it the shape [batch, classes, ...].",
                     ctx.DescribeInput(0));
  }
  const Dims scores = ctx.InputDims(0, rank);
  Dims targets = ctx.InputDims(1, rank - 1);
  for (int axis = 0; axis < rank - 1; ++axis) {
    targets[axis] = ctx.Unify(scores[axis == 0 ? 0 : axis + 1], targets[axis],
                              "the sizes of the scores and the targets");
  }
  if (ctx.HasInput(2))
    ctx.Unify(scores[1], ctx.InputDims(2, 1)[0], "the numbers of classes and weights");
  if (reduction == Reduction::kNone) ctx.SetDims(0, std::move(targets));
}

std::vector<Schema> Optimizer::Describe() {
  const auto begin = [](std::string_view name, std::string_view doc) -> Schema {
    return Schema(name, {1}, doc)
        .Domain(kTrainingDomain)
        .Input("R", "T1")
        .Input("T", "T2")
        .Input("inputs", "T3", kVariadic | kHeterogeneous)
        .Output("outputs", "T3", kVariadic | kHeterogeneous)
        .Allow("T1", {kFloat32, kFloat64})
        .Allow("T2", kInt64)
        .Allow("T3", {kFloat32, kFloat64});
  };
  return {begin("Adagrad", "A step of descent, scaled down by the sum of squared gradients.")
              .Attr("decay_factor", 0.0)
              .Attr("epsilon", 1e-6)
              .Attr("norm_coefficient", 0.0),
          begin("Adam", "A step of descent by running means of the gradient and its square.")
              .Attr("alpha", 0.9)
              .Attr("beta", 0.999)
              .Attr("epsilon", 1e-6)
              .Attr("norm_coefficient", 0.0)
              .Attr("norm_coefficient_post", 0.0),
          begin("Momentum", "A step of descent with standard or Nesterov momentum.")
              .RequiredAttr("alpha", AttrType::kFloat)
              .RequiredAttr("beta", AttrType::kFloat)
              .RequiredAttr("mode", AttrType::kString)
              .RequiredAttr("norm_coefficient", AttrType::kFloat)};
}

Optimizer Optimizer::Parse(const OpNode& node) {
  const bool nesterov = node.Choice("mode", {"standard", "nesterov"}) == 1;
  return {.kind = node.op_type() == "Adagrad" ? Kind::kAdagrad
                  : node.op_type() == "Adam"  ? Kind::kAdam
                  : nesterov                  ? Kind::kNesterov
                                              : Kind::kMomentum,
          .alpha = node.Float("alpha", 0),
          .beta = node.Float("beta", 0),
          .epsilon = node.Float("epsilon", 0),
          .decay_factor = node.Float("decay_factor", 0),
          .norm_coefficient = node.Float("norm_coefficient"),
          .norm_coefficient_post = node.Float("norm_coefficient_post", 0)};
}

void Optimizer::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(0);
  ctx.CheckSingleElement(1);
  const int groups = num_states() + 2, count = (ctx.num_inputs() - 2) / groups;
  if (ctx.num_inputs() != 2 + count * groups || ctx.num_outputs() != count * (groups - 1)) {
    Fail<ModelError>(
        "there are {} inputs and {} outputs. For n tensors, give 2 + {}n inputs and {}n outputs.",
        ctx.num_inputs(), ctx.num_outputs(), groups, groups - 1);
  }
  for (int i = 0; i < count; ++i) {
    const ValueType& tensor = ctx.Input(2 + i);
    ctx.SetOutput(i, tensor);
    for (int group = 1; group < groups; ++group) {
      const int input = 2 + group * count + i;
      if (group > 1) ctx.SetOutput(input - 2 - count, ctx.Input(input));
      if (!tensor.has_rank()) continue;
      const Dims dims = ctx.InputDims(input, tensor.rank());
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        ctx.Unify(tensor.dim(axis), dims[axis], "the sizes of a tensor and its gradient or state");
      }
    }
  }
}

Schema Gradient::Describe() {
  return Schema("Gradient", {1}, "The derivatives of the value y by the values xs.")
      .Domain(kTrainingDomain)
      .Input("Inputs", "T1", kVariadic | kHeterogeneous)
      .Output("Outputs", "T2", kVariadic | kHeterogeneous)
      .RequiredAttr("xs", AttrType::kStrings)
      .RequiredAttr("y", AttrType::kString)
      .Attr("zs", AttrType::kStrings)
      .Allow("T1", kClassicTypes)
      .Allow("T2", kFloatTypes);
}

Gradient Gradient::Parse(const OpNode& node) {
  return {static_cast<int>(node.Strings("xs").size()), static_cast<int>(node.Strings("zs").size())};
}

void Gradient::Infer(ShapeContext& ctx) const {
  if (ctx.num_inputs() != num_differentiated + num_others ||
      ctx.num_outputs() > num_differentiated) {
    Fail<ModelError>(
        "xs has {} names and zs has {}, but there are {} inputs and {} outputs. Give an input for "
        "each name, and an output for each in xs.",
        num_differentiated, num_others, ctx.num_inputs(), ctx.num_outputs());
  }
  for (int i = 0; i < ctx.num_outputs(); ++i) ctx.SetOutput(i, ctx.Input(i));
}

SARD_REGISTER_OPS(TrainingOps);

}  // namespace sard::ops
