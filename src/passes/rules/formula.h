// Reading elementwise arithmetic as algebra, so that a rule sees through the order of operands and
// the many spellings of one formula. Below the node that is asked about, these look only into nodes
// that nothing else reads, as only those would go when the formula is fused.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "passes/rules.h"

namespace sard::passes {

// coefficient * factors / divisors.
struct Term {
  double coefficient = 1;
  std::vector<std::string> factors = {};
  std::vector<std::string> divisors = {};
};

// Nothing unless the node is a Mul, Div, Reciprocal, square or cube.
std::optional<Term> TermOf(const GraphView& graph, const Node* node);

// slope * base + offset.
struct Line {
  std::string base;
  double slope = 1;
  double offset = 0;
};

Line LineOf(const GraphView& graph, const std::string& value);
// Nothing unless the node combines one value with a scalar.
std::optional<Line> LineOf(const GraphView& graph, const Node* node);

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;
std::optional<Cubic> CubicOf(const GraphView& graph, const std::string& value,
                             const std::string& x);

// An operand that is one finite number, and adds no axes to the other.
std::optional<double> ScalarBeside(const GraphView& graph, const std::string& operand,
                                   const std::string& other);
// The same for an input of a node.
std::optional<double> ScalarOperand(const GraphView& graph, const Node& node, size_t index);

// Whether formulas on this type are fused. Doubles are not, as attributes are floats.
bool IsFusible(ElementType type);
// Whether a product of a few constants of this type is `exact`, but for their rounding.
bool RoundsTo(double value, double exact, ElementType type);

}  // namespace sard::passes
