// Recognising activation functions that an exporter has spelled out.
#include <cmath>
#include <numbers>

#include "passes/rules/formula.h"

namespace sard::passes {
namespace {

using Fn = ops::Unary::Fn;

struct Activation {
  std::string op_type;
  int64_t since;
  std::string input;
  std::vector<Attribute> attributes = {};
};

struct Clamp {
  std::string input;
  std::optional<double> low = {};
  std::optional<double> high = {};
};

std::optional<Clamp> BoundsOf(const GraphView& graph, const Node* node) {
  if (AsUnary(graph, node, Fn::kRelu)) return Clamp{node->inputs[0], 0};
  if (const auto clip = graph.Match<ops::Clip>(node)) {
    Clamp clamp{clip.input(0), clip->min, clip->max};
    if (node->HasInput(1)) clamp.low = graph.Scalar(clip.input(1));
    if (node->HasInput(2)) clamp.high = graph.Scalar(clip.input(2));
    if ((node->HasInput(1) && !clamp.low) || (node->HasInput(2) && !clamp.high)) {
      return std::nullopt;
    }
    return clamp;
  }
  const auto pick = graph.Match<ops::Variadic>(node);
  for (const auto [x, limit] : OperandsOf(graph, pick.node)) {
    const std::optional<double> bound = ScalarBeside(graph, limit, x);
    if (bound && pick->fn == ops::Variadic::Fn::kMax) return Clamp{x, bound};
    if (bound && pick->fn == ops::Variadic::Fn::kMin) return Clamp{x, {}, bound};
  }
  return std::nullopt;
}

// With both bounds, which may come from two nodes.
std::optional<Clamp> ClampOf(const GraphView& graph, const Node* node) {
  std::optional<Clamp> outer = BoundsOf(graph, node);
  if (!outer || (outer->low && outer->high)) return outer;
  const std::optional<Clamp> inner = BoundsOf(graph, SoleProducer(graph, outer->input));
  if (!inner) return std::nullopt;
  if (outer->low && inner->high && !inner->low) return Clamp{inner->input, outer->low, inner->high};
  if (outer->high && inner->low && !inner->high) {
    return Clamp{inner->input, inner->low, outer->high};
  }
  return std::nullopt;
}

// If scale * node is clamp(line, 0, 1), the line.
std::optional<Line> RampOf(const GraphView& graph, const Node* node, double scale,
                           ElementType type) {
  if (const auto ramp = AsUnary(graph, node, Fn::kHardSigmoid)) {
    if (scale != 1) return std::nullopt;
    return Line{ramp.input(0), ramp->alpha, ramp->beta};
  }
  const std::optional<Clamp> clamp = ClampOf(graph, node);
  if (!clamp || clamp->low != 0.0 || scale <= 0 || !RoundsTo(scale * *clamp->high, 1, type)) {
    return std::nullopt;
  }
  const Line line = LineOf(graph, clamp->input);
  return Line{line.base, line.slope / *clamp->high, line.offset / *clamp->high};
}

// The root is x * gate.
std::optional<Activation> MatchGate(const GraphView& graph, const std::string& x, const Line& gate,
                                    ElementType type) {
  const Node* node = SoleProducer(graph, gate.base);
  const auto argument_is = [&](const Cubic& exact) {
    const std::optional<Cubic> found = CubicOf(graph, node->inputs[0], x);
    for (size_t i = 0; found && i < exact.size(); ++i) {
      if (!RoundsTo((*found)[i], exact[i], type)) return false;
    }
    return found.has_value();
  };
  if (gate.slope == 0.5 && gate.offset == 0.5) {
    constexpr double kRoot = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (AsUnary(graph, node, Fn::kErf) && argument_is({0, 1 / std::numbers::sqrt2, 0, 0})) {
      return Activation{"Gelu", 20, x};
    }
    if (AsUnary(graph, node, Fn::kTanh) && argument_is({0, kRoot, 0, 0.044715 * kRoot})) {
      return Activation{"Gelu", 20, x, {{"approximate", "tanh"}}};
    }
  }
  if (gate.offset != 0) return std::nullopt;
  if (gate.slope == 1 && AsUnary(graph, node, Fn::kSigmoid)) {
    const Line line = LineOf(graph, node->inputs[0]);
    if (line.base != x || line.offset != 0) return std::nullopt;
    return Activation{"Swish", 24, x, {{"alpha", line.slope}}};
  }
  if (gate.slope == 1 && AsUnary(graph, node, Fn::kTanh)) {
    const auto softplus = AsUnary(graph, SoleProducer(graph, node->inputs[0]), Fn::kSoftplus);
    if (softplus && softplus.input(0) == x) return Activation{"Mish", 18, x};
  }
  const std::optional<Line> ramp = RampOf(graph, node, gate.slope, type);
  if (ramp && ramp->base == x && RoundsTo(ramp->slope, 1.0 / 6, type) &&
      RoundsTo(ramp->offset, 0.5, type)) {
    return Activation{"HardSwish", 14, x};
  }
  return std::nullopt;
}

std::optional<Activation> MatchGated(const GraphView& graph, const Node& root, ElementType type) {
  const std::optional<Term> term = TermOf(graph, &root);
  if (!term || term->factors.size() != 2 || !term->divisors.empty()) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    Line gate = LineOf(graph, term->factors[1 - side]);
    gate.slope *= term->coefficient;
    gate.offset *= term->coefficient;
    if (auto found = MatchGate(graph, term->factors[side], gate, type)) return found;
  }
  return std::nullopt;
}

std::optional<Activation> MatchHardSigmoid(const GraphView& graph, const Node& root,
                                           ElementType type) {
  if (AsUnary(graph, &root, Fn::kHardSigmoid)) return std::nullopt;
  const std::optional<Line> scaled = LineOf(graph, &root);
  if (scaled && scaled->offset != 0) return std::nullopt;
  const std::optional<Line> ramp =
      scaled ? RampOf(graph, SoleProducer(graph, scaled->base), scaled->slope, type)
             : RampOf(graph, &root, 1, type);
  // HardSigmoid scales before it shifts. That is only rounding while the ramp lies across 0, and it
  // must still be exactly 0 and 1 at its ends. A plain clamp is as well said by Clip.
  if (!ramp || ramp->offset <= 0 || ramp->offset > 1 ||
      static_cast<float>(ramp->offset) != ramp->offset ||
      std::abs(static_cast<float>(ramp->slope)) < std::abs(ramp->slope)) {
    return std::nullopt;
  }
  return Activation{"HardSigmoid", 6, ramp->base, {{"alpha", ramp->slope}, {"beta", ramp->offset}}};
}

std::optional<Patch> FuseActivation(const GraphView& graph, const Node& root,
                                    const SimplifyOptions& options) {
  if (root.outputs.size() != 1) return std::nullopt;
  const ElementType type = graph.Type(root.outputs[0]).element_type();
  if (!IsFusible(type)) return std::nullopt;
  std::optional<Activation> found = MatchGated(graph, root, type);
  if (!found) found = MatchHardSigmoid(graph, root, type);
  const auto domain = found ? DomainFor(found->since, graph, options) : std::nullopt;
  if (!domain) return std::nullopt;
  Patch patch("fuse " + found->op_type);
  Node fused(found->op_type, {found->input}, {}, std::move(found->attributes), *domain);
  patch.Replace(root.outputs[0], patch.AddNode(std::move(fused))[0]);
  return patch;
}

}  // namespace

void AddActivationRules(Rules& rules, const SimplifyOptions& options) {
  rules.emplace_back([options](const GraphView& graph, const Node& root) {
    return FuseActivation(graph, root, options);
  });
}

}  // namespace sard::passes
