#include "ops/mixture_of_experts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/contrib.h"

namespace sard::ops {
namespace {

using Layer = MixtureOfExperts::Layer;

Schema CommonSchema(std::string_view name, std::string_view doc) {
  return ContribSchema(name, doc)
      .Input("input", "T")
      .Input("router_probs", "T")
      .Output("output", "T")
      .Allow("T", kContribFloats)
      .Attr("activation_alpha", 1.0)
      .Attr("activation_beta", 0.0)
      .Attr("activation_type", "relu")
      .Attr("k", 1)
      .Attr("normalize_routing_weights", 0)
      .Attr("swiglu_fusion", 0)
      .Attr("swiglu_limit", AttrType::kFloat)
      .Attr("swiglu_limit_after_activation", 0)
      .Attr("use_sparse_mixer", 0);
}

int ParseBits(const OpNode& node, std::string_view own) {
  const int64_t bits = node.Int(own, node.Int("expert_weight_bits"));
  if (bits != 2 && bits != 4 && bits != 8) {
    Fail<UnsupportedError>("{} is {}. Use 2, 4 or 8.", node.Has(own) ? own : "expert_weight_bits",
                           bits);
  }
  return static_cast<int>(bits);
}

void ParseCoding(const OpNode& node, MixtureOfExperts& op) {
  RefuseFeatures(node,
                 {"fc3_scales", "fc3_zero_points", "fc1_global_scale", "fc2_global_scale",
                  "fc1_act_scale", "fc2_act_scale", "fc1_act_block_scale", "fc2_act_block_scale"});
  if (node.Int("weights_prepacked") > 0) RefuseFeatures(node, {"weights_prepacked"});
  if (node.String("quant_type") != "int") {
    Fail<UnsupportedError>("quant_type is {}. Export the experts as integers.",
                           Quoted(node.String("quant_type")));
  }
  op.layers = {Layer{2, 4, 3, 11, ParseBits(node, "fc1_expert_weight_bits")},
               Layer{5, 7, 6, 12, ParseBits(node, "fc2_expert_weight_bits")}};
  for (const Layer& layer : op.layers) {
    if (node.node().HasInput(layer.scales)) continue;
    Fail<ModelError>("{} is left out. Give it.", node.schema().inputs()[layer.scales].name);
  }
  op.block_size = node.Int("block_size", 0);
  if (op.block_size != 0 &&
      (op.block_size < 16 || !std::has_single_bit(static_cast<uint64_t>(op.block_size)))) {
    Fail<ModelError>("block_size is {}. Use a power of 2, from 16 up.", op.block_size);
  }
  // ONNX Runtime's QMoE takes the softmax over the chosen scores alone, whatever the attribute
  // says.
  op.normalizes |= !node.node().HasInput(MixtureOfExperts::kMixingWeights);
}

void CheckLayer(const ShapeContext& ctx, const Layer& layer, int64_t block_size, const Dim& experts,
                const Dim& outputs, const Dim& inputs) {
  CheckDims(ctx, layer.bias, {experts, outputs});
  if (layer.bits == 0) return CheckDims(ctx, layer.weights, {experts, outputs, inputs});
  const int per_byte = 8 / layer.bits;
  CheckDims(ctx, layer.weights, {experts, outputs, DivideEvenly(inputs, per_byte, "inputs")});
  Dims scales = {experts, outputs};
  if (block_size != 0) scales.push_back(CeilDiv(inputs, block_size));
  Dims zero_points = scales;
  zero_points.back() = CeilDiv(zero_points.back(), per_byte);
  if (block_size == 0 && ctx.Input(layer.scales).rank() == 3) scales.emplace_back(1);
  CheckDims(ctx, layer.scales, scales);
  CheckDims(ctx, layer.zero_points, zero_points);
}

double Gelu(double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / 2 * (1 + std::tanh(inner));
}

// NaN ranks highest, so that it reaches the output.
bool RanksBelow(float a, float b) { return !std::isnan(a) && (a < b || std::isnan(b)); }

}  // namespace

std::vector<Schema> MixtureOfExperts::Describe() {
  Schema plain = CommonSchema("MoE", "Mixes the outputs of each token's best experts.");
  Schema coded = CommonSchema("QMoE", "MoE with weights that are quantised in rows or blocks.");
  for (const int layer : {1, 2, 3}) {
    const unsigned flags = layer == 3 ? kOptional : kSingle;
    plain.Input(Format("fc{}_experts_weights", layer), "T", flags)
        .Input(Format("fc{}_experts_bias", layer), "T", kOptional);
    coded.Input(Format("fc{}_experts_weights", layer), "T1", flags)
        .Input(Format("fc{}_scales", layer), "T2", kOptional)
        .Input(Format("fc{}_experts_bias", layer), "T", kOptional)
        .Attr(Format("fc{}_expert_weight_bits", layer), AttrType::kInt);
  }
  for (const int layer : {1, 2, 3}) coded.Input(Format("fc{}_zero_points", layer), "T1", kOptional);
  coded.Input("router_weights", "T", kOptional);
  for (const char* name : {"global_scale", "act_scale", "act_block_scale"}) {
    for (const int layer : {1, 2}) coded.Input(Format("fc{}_{}", layer, name), "T2", kOptional);
  }
  return {plain, coded.Allow("T1", kUInt8)
                     .Allow("T2", kContribFloats)
                     .Attr("accuracy_level", 0)
                     .Attr("block_size", AttrType::kInt)
                     .Attr("expert_weight_bits", 4)
                     .Attr("quant_type", "int")
                     .Attr("weights_prepacked", -1)};
}

MixtureOfExperts MixtureOfExperts::Parse(const OpNode& node) {
  RefuseFeatures(node, {"fc3_experts_weights", "fc3_experts_bias", "swiglu_limit_after_activation",
                        "use_sparse_mixer"});
  const int64_t fusion = node.Int("swiglu_fusion");
  MixtureOfExperts op = {
      .layers = {Layer{2, 3}, Layer{4, 5}},
      .block_size = 0,
      .k = PositiveInt(node, "k"),
      .normalizes = node.Int("normalize_routing_weights") == 1,
      .activation = static_cast<Activation>(node.Choice(
          "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"})),
      .interleaved = fusion == 1,
      .alpha = node.Float("activation_alpha"),
      .beta = node.Float("activation_beta"),
      .limit = node.Float("swiglu_limit", INFINITY)};
  if (op.is_gated() && fusion != 1 && fusion != 2) {
    Fail<UnsupportedError>("swiglu_fusion is {}. Put the gates in the first layer, and use 1 or 2.",
                           fusion);
  }
  if (node.op_type() == "QMoE") ParseCoding(node, op);
  return op;
}

void MixtureOfExperts::Infer(ShapeContext& ctx) const {
  const Dims second = ctx.InputDims(layers[1].weights, 3);
  const Dim &experts = second[0], &hidden = second[1];
  const Dim inner = layers[1].bits == 0 ? second[2] : second[2] * (8 / layers[1].bits);
  if (SurelyLessEqual(experts, k - 1)) {
    Fail<ShapeError>("k is {}, but there are only {} experts. Choose fewer.", k, experts);
  }
  if (inner.Is(0)) {
    Fail<ShapeError>("{} is empty. Give the experts weights.",
                     ctx.DescribeInput(layers[1].weights));
  }
  CheckLayer(ctx, layers[0], block_size, experts, is_gated() ? 2 * inner : inner, hidden);
  CheckLayer(ctx, layers[1], block_size, experts, hidden, inner);
  if (!ctx.HasRank(kX)) return;
  CheckLeastRank(ctx, kX, 2);
  const Dims& x = ctx.Input(kX).dims();
  ctx.Unify(x.back(), hidden, "the last size of the input, and the experts' hidden size");
  const Dims scores = {Product(x, 0, ctx.Input(kX).rank() - 1), experts};
  CheckDims(ctx, kScores, scores);
  CheckDims(ctx, kMixingWeights, scores);
  ctx.SetDims(0, x);
}

Dim MixtureOfExperts::Flops(const ShapeContext& ctx) const {
  const Dim first = SizeOfAxis(ctx.Input(layers[0].weights), 1);
  return 2 * Dim(k) * ElementsFrom(ctx.Input(kX)) * (first + FloorDiv(first, is_gated() ? 2 : 1));
}

void MixtureOfExperts::Route(std::span<const float> scores, const float* mixing,
                             Choice* choices) const {
  // Of equal scores, ONNX Runtime prefers the later expert.
  for (int64_t expert = 0; expert < std::ssize(scores); ++expert) {
    int64_t place = std::min(expert, k);
    for (; place > 0 && !RanksBelow(scores[expert], scores[choices[place - 1].expert]); --place) {
      if (place < k) choices[place] = choices[place - 1];
    }
    if (place < k) choices[place].expert = expert;
  }
  const double peak = scores[choices[0].expert];
  double total = 0;
  for (Choice& choice : std::span(choices, k)) {
    choice.weight = mixing ? mixing[choice.expert] : std::exp(scores[choice.expert] - peak);
    total += choice.weight;
  }
  if (!normalizes) {
    if (mixing) return;
    total = 0;
    for (const float score : scores) total += std::exp(score - peak);
  }
  for (Choice& choice : std::span(choices, k))
    choice.weight = total == 0 ? 0 : choice.weight / total;
}

double MixtureOfExperts::Activate(double x, double gated) const {
  switch (activation) {
    case Activation::kRelu: return x < 0 ? 0 : x;
    case Activation::kSquaredRelu: return x < 0 ? 0 : x * x;
    case Activation::kSilu: return x / (1 + std::exp(-x));
    case Activation::kIdentity: return x;
    case Activation::kGelu:
    case Activation::kGeGlu: return Gelu(x) * gated;
    case Activation::kSwiGlu: break;
  }
  const double gate = std::min<double>(x, limit);
  const double clipped = std::min<double>(std::max<double>(gated, -limit), limit);
  return gate / (1 + std::exp(-alpha * gate)) * (clipped + beta);
}

SARD_REGISTER_OPS(MixtureOfExpertsOps);

}  // namespace sard::ops
