// The rules that SimplifyStages is made of, by theme, and what they share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/elementwise.h"
#include "passes/simplify.h"

namespace sard::passes {

using Rules = std::vector<Rule>;

void AddNoOpRules(Rules& rules);
void AddFoldingRules(Rules& rules, const SimplifyOptions& options);
void AddShapeRules(Rules& rules);
void AddDuplicateRules(Rules& rules, const SimplifyOptions& options);
void AddMovementRules(Rules& rules);
void AddActivationRules(Rules& rules, const SimplifyOptions& options);
void AddNormalizationRules(Rules& rules, const SimplifyOptions& options);
void AddLinearRules(Rules& rules, const SimplifyOptions& options);

// A patch by which readers of the root's first output read an existing value.
Patch Bypass(std::string label, const Node& root, const std::string& value);
// A patch by which a copy of the root, with these inputs, takes its place.
Patch WithInputs(std::string label, const Node& root, std::vector<std::string> inputs);
// Adds a Squeeze or an Unsqueeze, as the graph's opset spells it.
std::string AddWithAxes(Patch& patch, const GraphView& graph, std::string op_type,
                        const std::string& input, std::vector<int64_t> axes);
// The domain in which a rule may use a standard operator that came with opset `since`, if any.
std::optional<std::string> DomainFor(int64_t since, const GraphView& graph,
                                     const SimplifyOptions& options);

// For operators that have no fields which a rule needs.
bool IsOperator(const GraphView& graph, const Node* node, std::string_view name);
// Reshape, Flatten, Squeeze or Unsqueeze.
bool IsView(const GraphView& graph, const Node* node);
// These are false for another function, and for the broadcasting from before opset 7.
Matched<ops::Unary> AsUnary(const GraphView& graph, const Node* node, ops::Unary::Fn fn);
Matched<ops::Binary> AsBinary(const GraphView& graph, const Node* node, ops::Binary::Fn fn);

// The orders in which a rule may read the two operands of a node. So one loop matches both a + b
// and b + a:
//   for (const auto [product, bias] : OperandsOf(graph, &root, Fn::kAdd)) ...
class OperandOrders {
 public:
  struct Iterator {
    std::pair<const std::string&, const std::string&> operator*() const {
      return {node->inputs[order], node->inputs[1 - order]};
    }
    void operator++() { ++order; }
    bool operator==(const Iterator&) const = default;

    const Node* node;
    size_t order;
  };

  OperandOrders() = default;
  OperandOrders(const Node& node, bool commutes) : node_(&node), count_(commutes ? 2 : 1) {}

  Iterator begin() const { return {node_, 0}; }
  Iterator end() const { return {node_, count_}; }

 private:
  const Node* node_ = nullptr;
  size_t count_ = 0;
};

bool Commutes(const ops::Operator& op);
// As written, and then swapped if the node commutes. None unless it is elementwise, with two
// inputs.
OperandOrders OperandsOf(const GraphView& graph, const Node* node);
// None either where AsBinary is false.
OperandOrders OperandsOf(const GraphView& graph, const Node* node, ops::Binary::Fn fn);

// The value's producer, if it would go with the value's one reader.
const Node* SoleProducer(const GraphView& graph, std::string_view value);

bool SameDims(const ValueType& a, const ValueType& b);
// The number that fills a small constant.
std::optional<double> UniformValue(const GraphView& graph, std::string_view value);
// A list that is an attribute in old opsets and an input in new ones. If the node has neither, it
// is `absent`. Nothing if the input is not known.
std::optional<std::vector<int64_t>> ListOf(const GraphView& graph, const Node& node, size_t input,
                                           const std::optional<std::vector<int64_t>>& attribute,
                                           std::vector<int64_t> absent = {});

// A constant target with which a Reshape takes `input` to the dims that `view` gives its own input,
// and which fails for no sizes that `view` accepts.
std::optional<std::vector<int64_t>> ConstantTarget(const GraphView& graph, const Node& view,
                                                   const ValueType& input);

constexpr size_t MixHash(size_t seed, size_t hash) { return (seed ^ hash) * 0x100000001b3 + 1; }

}  // namespace sard::passes
