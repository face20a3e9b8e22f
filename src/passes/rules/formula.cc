#include "passes/rules/formula.h"

#include <cmath>

namespace sard::passes {
namespace {

using Fn = ops::Binary::Fn;

// No formula that is recognised nests deeper, and this bounds the work for each node.
constexpr int kMaxDepth = 6;

std::optional<int> SmallExponent(const GraphView& graph, const Node* node) {
  if (!AsBinary(graph, node, Fn::kPow)) return std::nullopt;
  const std::optional<double> exponent = ScalarOperand(graph, *node, 1);
  if (exponent != 2.0 && exponent != 3.0) return std::nullopt;
  return static_cast<int>(*exponent);
}

bool Collect(const GraphView& graph, const Node* node, bool divides, int depth, Term& term) {
  if (!node || depth > kMaxDepth) return false;
  const auto take = [&](size_t index, bool inverts) {
    const std::string& input = node->inputs[index];
    const std::optional<double> scalar = ScalarOperand(graph, *node, index);
    if (scalar && *scalar != 0) {
      term.coefficient *= inverts ? 1 / *scalar : *scalar;
    } else if (!Collect(graph, SoleProducer(graph, input), inverts, depth + 1, term)) {
      (inverts ? term.divisors : term.factors).push_back(input);
    }
  };
  if (const bool is_div = bool(AsBinary(graph, node, Fn::kDiv));
      is_div || AsBinary(graph, node, Fn::kMul)) {
    take(0, divides);
    take(1, divides != is_div);
  } else if (AsUnary(graph, node, ops::Unary::Fn::kReciprocal)) {
    take(0, !divides);
  } else if (const std::optional<int> exponent = SmallExponent(graph, node)) {
    std::vector<std::string>& list = divides ? term.divisors : term.factors;
    list.insert(list.end(), *exponent, node->inputs[0]);
  } else {
    return false;
  }
  return true;
}

// For this node alone.
std::optional<Line> StepOf(const GraphView& graph, const Node* node) {
  const auto binary = graph.Match<ops::Binary>(node);
  if (!binary || binary->legacy_axis) return std::nullopt;
  const std::optional<double> right = ScalarOperand(graph, *node, 1);
  const std::optional<double> scalar = right ? right : ScalarOperand(graph, *node, 0);
  if (!scalar) return std::nullopt;
  const std::string& base = binary.input(right ? 0 : 1);
  if (binary->fn == Fn::kAdd) return Line{base, 1, *scalar};
  if (binary->fn == Fn::kSub) return right ? Line{base, 1, -*scalar} : Line{base, -1, *scalar};
  if (*scalar == 0) return std::nullopt;
  if (binary->fn == Fn::kMul) return Line{base, *scalar, 0};
  if (binary->fn == Fn::kDiv && right) return Line{base, 1 / *scalar, 0};
  return std::nullopt;
}

std::optional<Cubic> Multiply(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t k = 0; k < b.size(); ++k) {
      if (a[i] == 0 || b[k] == 0) continue;
      if (i + k >= product.size()) return std::nullopt;
      product[i + k] += a[i] * b[k];
    }
  }
  return product;
}

std::optional<Cubic> Expand(const GraphView& graph, const std::string& value, const std::string& x,
                            int depth) {
  if (value == x) return Cubic{0, 1, 0, 0};
  const auto binary = graph.SoleProducerAs<ops::Binary>(value);
  if (!binary || binary->legacy_axis || depth > kMaxDepth) return std::nullopt;
  const auto operand = [&](size_t index) {
    const std::optional<double> scalar = ScalarOperand(graph, *binary.node, index);
    return scalar ? Cubic{*scalar, 0, 0, 0} : Expand(graph, binary.input(index), x, depth + 1);
  };
  std::optional<Cubic> a = operand(0);
  const std::optional<Cubic> b = a ? operand(1) : std::nullopt;
  if (!b) return std::nullopt;
  if (binary->fn == Fn::kAdd || binary->fn == Fn::kSub) {
    for (size_t i = 0; i < a->size(); ++i) (*a)[i] += binary->fn == Fn::kAdd ? (*b)[i] : -(*b)[i];
    return a;
  }
  if (binary->fn == Fn::kMul) return Multiply(*a, *b);
  if (binary->fn == Fn::kDiv && ScalarOperand(graph, *binary.node, 1).value_or(0) != 0) {
    return Multiply(*a, {1 / (*b)[0], 0, 0, 0});
  }
  const std::optional<int> exponent = SmallExponent(graph, binary.node);
  const std::optional<Cubic> square = exponent ? Multiply(*a, *a) : std::nullopt;
  return square && exponent == 3 ? Multiply(*square, *a) : square;
}

}  // namespace

std::optional<Term> TermOf(const GraphView& graph, const Node* node) {
  Term term;
  if (!Collect(graph, node, /*divides=*/false, 0, term)) return std::nullopt;
  return term;
}

std::optional<Line> LineOf(const GraphView& graph, const Node* node) {
  std::optional<Line> line = StepOf(graph, node);
  for (int depth = 0; line && depth < kMaxDepth; ++depth) {
    const std::optional<Line> step = StepOf(graph, SoleProducer(graph, line->base));
    // Two offsets may cancel, and leave only their rounding of the base.
    if (!step || (step->offset != 0 && line->offset != 0)) break;
    line = Line{step->base, line->slope * step->slope, line->slope * step->offset + line->offset};
  }
  return line;
}

Line LineOf(const GraphView& graph, const std::string& value) {
  return LineOf(graph, SoleProducer(graph, value)).value_or(Line{value});
}

std::optional<Cubic> CubicOf(const GraphView& graph, const std::string& value,
                             const std::string& x) {
  return Expand(graph, value, x, 0);
}

std::optional<double> ScalarBeside(const GraphView& graph, const std::string& operand,
                                   const std::string& other) {
  const std::optional<double> scalar = graph.Scalar(operand);
  if (!scalar || !std::isfinite(*scalar)) return std::nullopt;
  return graph.Type(operand).rank() <= graph.Type(other).rank() ? scalar : std::nullopt;
}

std::optional<double> ScalarOperand(const GraphView& graph, const Node& node, size_t index) {
  return ScalarBeside(graph, node.inputs[index], node.HasInput(1) ? node.inputs[1 - index] : "");
}

bool IsFusible(ElementType type) {
  return type == kFloat32 || type == kFloat16 || type == kBFloat16;
}

bool RoundsTo(double value, double exact, ElementType type) {
  const int fraction_bits = type == kFloat32 ? 23 : type == kFloat16 ? 10 : 7;
  return std::abs(value - exact) <= std::ldexp(1.5 * std::abs(exact), -fraction_bits);
}

}  // namespace sard::passes
