// Elementwise nodes become chains, and neighbouring chains become one.
#include <algorithm>

#include "cpu/rules/rules.h"

namespace sard::cpu {
namespace {

using simd::Activation;
using simd::Arithmetic;

std::optional<Activation> ActivationOf(const ops::Unary& unary) {
  using Fn = ops::Unary::Fn;
  constexpr std::pair<Fn, Activation::Kind> kKinds[] = {
      {Fn::kAbs, Activation::kAbs},
      {Fn::kAtan, Activation::kAtan},
      {Fn::kCeil, Activation::kCeil},
      {Fn::kCos, Activation::kCos},
      {Fn::kErf, Activation::kErf},
      {Fn::kExp, Activation::kExp},
      {Fn::kFloor, Activation::kFloor},
      {Fn::kGelu, Activation::kGelu},
      {Fn::kGeluTanh, Activation::kGeluTanh},
      {Fn::kHardSigmoid, Activation::kHardSigmoid},
      {Fn::kHardSwish, Activation::kHardSwish},
      {Fn::kLeakyRelu, Activation::kLeakyRelu},
      {Fn::kLog, Activation::kLog},
      {Fn::kMish, Activation::kMish},
      {Fn::kNeg, Activation::kNeg},
      {Fn::kReciprocal, Activation::kReciprocal},
      {Fn::kSelu, Activation::kElu},
      {Fn::kSigmoid, Activation::kSigmoid},
      {Fn::kSin, Activation::kSin},
      {Fn::kSoftplus, Activation::kSoftplus},
      {Fn::kSoftsign, Activation::kSoftsign},
      {Fn::kSqrt, Activation::kSqrt},
      {Fn::kSwish, Activation::kSwish},
      {Fn::kTanh, Activation::kTanh}};
  if (unary.fn == Fn::kRelu) return Activation{Activation::kClamp, 0, INFINITY};
  if (unary.fn == Fn::kElu) return Activation{Activation::kElu, unary.alpha, 1};
  for (const auto& [fn, kind] : kKinds) {
    if (fn == unary.fn) return Activation{kind, unary.alpha, unary.beta};
  }
  return std::nullopt;
}

std::optional<Arithmetic> ArithmeticOf(ops::Binary::Fn fn) {
  switch (fn) {
    case ops::Binary::Fn::kAdd: return Arithmetic::kAdd;
    case ops::Binary::Fn::kSub: return Arithmetic::kSub;
    case ops::Binary::Fn::kMul: return Arithmetic::kMul;
    case ops::Binary::Fn::kDiv: return Arithmetic::kDiv;
    case ops::Binary::Fn::kPRelu: return Arithmetic::kPRelu;
    default: return std::nullopt;
  }
}

// A chain under construction, with the names of its inputs.
struct Draft {
  int Input(const std::string& name) {
    const auto index = std::find(inputs.begin(), inputs.end(), name) - inputs.begin();
    if (index == std::ssize(inputs)) inputs.push_back(name);
    return static_cast<int>(index);
  }
  int Add(const Chain::Step& step) {
    chain.steps.push_back(step);
    return Chain::kMaxInputs + static_cast<int>(chain.steps.size()) - 1;
  }
  // Copies another chain's steps. Its input `joined` is read from the operand `from` instead.
  int Append(const Chain& other, const Node& node, const std::string& joined = "", int from = -1) {
    const int first = static_cast<int>(chain.steps.size());
    const auto renumber = [&](int operand) {
      if (operand >= Chain::kMaxInputs) return operand + first;
      return operand < 0                      ? operand
             : node.inputs[operand] == joined ? from
                                              : Input(node.inputs[operand]);
    };
    int last = -1;
    for (Chain::Step step : other.steps) {
      step.a = renumber(step.a);
      step.b = renumber(step.b);
      last = Add(step);
    }
    return last;
  }
  std::optional<Patch> Replacing(const Node& root) const {
    if (chain.steps.empty() || std::ssize(chain.steps) > Chain::kMaxSteps ||
        std::ssize(inputs) > Chain::kMaxInputs) {
      return std::nullopt;
    }
    Patch patch("chain elementwise operations");
    patch.Replace(root.outputs[0], Emit(patch, "Elementwise", chain, inputs));
    return patch;
  }

  Chain chain;
  std::vector<std::string> inputs;
};

// Adds nothing unless a few products, a root and a reciprocal make the power.
void AddPower(Draft& draft, int x, double power) {
  const double size = std::abs(power);
  if (size != 0.5 && size != 1 && size != 2 && size != 3 && size != 4) return;
  if (size == 0.5) x = draft.Add({.a = x, .activation = {Activation::kHalfPower}});
  if (power < 0) x = draft.Add({.a = x, .activation = {Activation::kReciprocal}});
  if (size < 2) return;
  const int square = draft.Add({x, x, Arithmetic::kMul});
  if (size > 2) draft.Add({square, size == 3 ? x : square, Arithmetic::kMul});
}

std::optional<Patch> StartChain(const GraphView& graph, const Node& root) {
  if (!root.HasInput(0) || !root.HasOutput(0) || !IsFloat32(graph, root.inputs[0]))
    return std::nullopt;
  Draft draft;
  const int x = draft.Input(root.inputs[0]);
  const auto binary = graph.Match<ops::Binary>(&root);
  if (const std::optional<Activation> activation = AsActivation(graph, root)) {
    draft.Add({.a = x, .activation = *activation});
  } else if (binary && !binary->legacy_axis && ArithmeticOf(binary->fn)) {
    draft.Add({x, draft.Input(root.inputs[1]), *ArithmeticOf(binary->fn)});
  } else if (binary && binary->fn == ops::Binary::Fn::kPow &&
             graph.Type(root.inputs[1]).rank() <= graph.Type(root.inputs[0]).rank()) {
    AddPower(draft, x, graph.Scalar(root.inputs[1]).value_or(0));
  } else if (const auto variadic = graph.Match<ops::Variadic>(&root);
             variadic && variadic->fn != ops::Variadic::Fn::kMean &&
             root.inputs.size() <= Chain::kMaxInputs) {
    const Arithmetic arithmetic = variadic->fn == ops::Variadic::Fn::kSum   ? Arithmetic::kAdd
                                  : variadic->fn == ops::Variadic::Fn::kMax ? Arithmetic::kMax
                                                                            : Arithmetic::kMin;
    int total = x;
    for (size_t i = 1; i < root.inputs.size(); ++i)
      total = draft.Add({total, draft.Input(root.inputs[i]), arithmetic});
  }
  return draft.Replacing(root);
}

std::optional<Patch> JoinChains(const GraphView& graph, const Node& root) {
  const auto chain = graph.Match<Chain>(&root);
  if (!chain) return std::nullopt;
  for (const std::string& input : root.inputs) {
    // A smaller result would be computed again for each element that it is broadcast to.
    const auto earlier = graph.SoleProducerAs<Chain>(input);
    if (!earlier || !passes::SameDims(graph.Type(input), graph.Type(root.outputs[0]))) continue;
    Draft draft;
    draft.Append(*chain.op, root, input, draft.Append(*earlier.op, *earlier.node));
    if (std::optional<Patch> patch = draft.Replacing(root)) return patch;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Activation> AsActivation(const GraphView& graph, const Node& node) {
  if (const auto unary = graph.Match<ops::Unary>(&node)) return ActivationOf(*unary.op);
  const auto clip = graph.Match<ops::Clip>(&node);
  if (!clip) return std::nullopt;
  const std::optional<double> low =
      node.HasInput(1) ? graph.Scalar(node.inputs[1]) : clip->min.value_or(-INFINITY);
  const std::optional<double> high =
      node.HasInput(2) ? graph.Scalar(node.inputs[2]) : clip->max.value_or(INFINITY);
  if (!low || !high || std::isnan(*low) || std::isnan(*high)) return std::nullopt;
  return Activation{Activation::kClamp, static_cast<float>(*low), static_cast<float>(*high)};
}

void AddChainRules(passes::Rules& rules) { rules.insert(rules.end(), {StartChain, JoinChains}); }

}  // namespace sard::cpu
