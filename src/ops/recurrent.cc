#include "ops/recurrent.h"

#include <algorithm>
#include <array>

#include "ops/checks.h"

namespace sard::ops {
namespace {

using Activation = Recurrent::Activation;

// In the order of Activation::Kind. An activation takes the parameters that have defaults here.
struct ActivationSpec {
  std::string_view name;
  std::optional<float> alpha = {};
  std::optional<float> beta = {};
};
constexpr std::array<ActivationSpec, 11> kActivations = {{{"Relu"},
                                                          {"Tanh"},
                                                          {"Sigmoid"},
                                                          {"Affine", 1.0F, 0.0F},
                                                          {"LeakyRelu", 0.01F},
                                                          {"ThresholdedRelu", 1.0F},
                                                          {"ScaledTanh", 1.0F, 1.0F},
                                                          {"HardSigmoid", 0.2F, 0.5F},
                                                          {"Elu", 1.0F},
                                                          {"Softsign"},
                                                          {"Softplus"}}};

// Exporters differ in the case of these names.
size_t FindActivation(std::string_view name) {
  const auto same_letter = [](char a, char b) { return (a | ' ') == (b | ' '); };
  std::vector<std::string> names;
  for (const ActivationSpec& spec : kActivations) {
    if (std::equal(name.begin(), name.end(), spec.name.begin(), spec.name.end(), same_letter)) {
      return names.size();
    }
    names.emplace_back(spec.name);
  }
  Fail<ModelError>("there is no activation {}. Use one of {}.", Quoted(name), Join(names));
}

Activation::Kind DefaultActivation(const Recurrent& op, size_t index) {
  const bool is_gate =
      op.kind != Recurrent::Kind::kRnn && index % op.activations_per_direction() == 0;
  return is_gate ? Activation::Kind::kSigmoid : Activation::Kind::kTanh;
}

std::vector<Activation> ParseActivations(const Recurrent& op, const OpNode& node) {
  const size_t count = static_cast<size_t>(op.activations_per_direction()) * op.num_directions();
  std::vector<std::string> names = node.Strings("activations");
  // RNN's default has two names, whatever the direction.
  if (op.kind == Recurrent::Kind::kRnn && names.size() == 2) names.resize(count);
  if (!names.empty() && names.size() != count) {
    Fail<ModelError>("there are {} activations. Give {} for each direction, {} in all.",
                     names.size(), op.activations_per_direction(), count);
  }
  const std::vector<float> alphas = node.Floats("activation_alpha");
  const std::vector<float> betas = node.Floats("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (size_t index = 0; index < count; ++index) {
    Activation activation = {names.empty()
                                 ? DefaultActivation(op, index)
                                 : static_cast<Activation::Kind>(FindActivation(names[index]))};
    const ActivationSpec& spec = kActivations[static_cast<size_t>(activation.kind)];
    if (spec.alpha) activation.alpha = alpha != alphas.end() ? *alpha++ : *spec.alpha;
    if (spec.beta) activation.beta = beta != betas.end() ? *beta++ : *spec.beta;
    activations.push_back(activation);
  }
  return activations;
}

Schema WithCommonParts(Schema schema) {
  return schema.Input("X", "T")
      .Input("W", "T")
      .Input("R", "T")
      .Input("B", "T", kOptional)
      .Input("sequence_lens", "T1", kOptional)
      .Input("initial_h", "T", kOptional)
      .Output("Y", "T", kOptional)
      .Mark({"X", "W", "R", "B", "Y", "Y_h"}, kDiff, Since(14))
      .Mark({"sequence_lens", "initial_h"}, kNoDiff, Since(14))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .Allow("T1", kInt32)
      .Attr("activation_alpha", AttrType::kFloats)
      .Attr("activation_beta", AttrType::kFloats)
      .Attr("clip", AttrType::kFloat)
      .Attr("hidden_size", AttrType::kInt)
      .Attr("output_sequence", 0, Before(7))
      .Attr("layout", 0, Since(14));
}

}  // namespace

std::vector<Schema> Recurrent::Describe() {
  return {WithCommonParts(Schema("RNN", {1, 7, 14, 22}, "A plain recurrent layer."))
              .Output("Y_h", "T", kOptional)
              .Attr(Attribute("activations", std::vector<std::string>{"Tanh", "Tanh"}))
              .Attr("direction", "forward"),
          WithCommonParts(Schema("GRU", {1, 3, 7, 14, 22}, "A layer of gated recurrent units."))
              .Output("Y_h", "T", kSingle, Before(3))
              .Output("Y_h", "T", kOptional, Since(3))
              .Attr("activations", AttrType::kStrings)
              .Attr("direction", "foward", Before(3))  // So spelled in the standard.
              .Attr("direction", "forward", Since(3))
              .Attr("linear_before_reset", 0, Since(3)),
          WithCommonParts(Schema("LSTM", {1, 7, 14, 22}, "A layer of long short-term memory."))
              .Input("initial_c", "T", kOptional)
              .Input("P", "T", kOptional)
              .Output("Y_h", "T", kOptional)
              .Output("Y_c", "T", kOptional)
              .Mark({"P", "Y_c"}, kDiff, Since(14))
              .Mark({"initial_c"}, kNoDiff, Since(14))
              .Attr("activations", AttrType::kStrings)
              .Attr("direction", "forward")
              .Attr("input_forget", 0)};
}

Recurrent Recurrent::Parse(const OpNode& node) {
  Recurrent op{};
  op.kind = node.op_type() == "RNN"   ? Kind::kRnn
            : node.op_type() == "GRU" ? Kind::kGru
                                      : Kind::kLstm;
  if (node.version() != 1 || node.String("direction") != "foward") {
    op.direction =
        static_cast<Direction>(node.Choice("direction", {"forward", "reverse", "bidirectional"}));
  }
  if (node.Has("hidden_size")) op.hidden_size = PositiveInt(node, "hidden_size");
  op.activations = ParseActivations(op, node);
  if (node.Has("clip")) {
    const float clip = node.Float("clip");
    if (!(clip > 0)) Fail<ModelError>("clip is {}. Use a value above 0, or leave it out.", clip);
    op.clip = clip;
  }
  const int64_t layout = node.Int("layout", 0);
  if (layout != 0 && layout != 1) Fail<ModelError>("layout is {}. Use 0 or 1.", layout);
  op.batch_first = layout == 1;
  op.linear_before_reset = node.Int("linear_before_reset", 0) != 0;
  op.couples_input_forget = node.Int("input_forget", 0) != 0;
  return op;
}

void Recurrent::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(kX, 3);
  const Dim& steps = x[batch_first ? 1 : 0];
  const Dim& batch = x[batch_first ? 0 : 1];
  const Dim hidden = hidden_size ? Dim(*hidden_size) : ctx.InputDims(kR, 3)[2];
  const Dim directions = num_directions();
  const Dim rows = hidden * num_gates();
  const Dims state =
      batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  CheckDims(ctx, kW, {directions, rows, x[2]});
  CheckDims(ctx, kR, {directions, rows, hidden});
  CheckDims(ctx, kBias, {directions, 2 * rows});
  CheckDims(ctx, kLengths, {batch});
  CheckDims(ctx, kInitialH, state);
  CheckDims(ctx, kInitialC, state);
  CheckDims(ctx, kPeepholes, {directions, 3 * hidden});
  ctx.SetDims(0, batch_first ? Dims{batch, steps, directions, hidden}
                             : Dims{steps, directions, batch, hidden});
  ctx.SetDims(1, state);
  ctx.SetDims(2, state);
}

Dim Recurrent::Flops(const ShapeContext& ctx) const {
  return 2 * SizeOfAxis(ctx.Input(kX), 0) * SizeOfAxis(ctx.Input(kX), 1) *
         (ElementsFrom(ctx.Input(kW)) + ElementsFrom(ctx.Input(kR)));
}

bool Recurrent::HasDefaultActivations() const {
  for (size_t index = 0; index < activations.size(); ++index) {
    if (activations[index].kind != DefaultActivation(*this, index)) return false;
  }
  return true;
}

SARD_REGISTER_OPS(RecurrentOps);

}  // namespace sard::ops
