// The rewrites of the cpu back end, and what they share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cpu/operators/fused.h"
#include "cpu/rules/emit.h"
#include "cpu/rules/lower.h"
#include "passes/rules.h"

namespace sard::cpu {

using passes::GraphView;
using passes::OperandsOf;
using passes::Patch;

void AddAttentionRules(passes::Rules& rules);
void AddRotaryRule(passes::Rules& rules);
void AddCacheRules(passes::Rules& rules, const CarriedValues& carried);
// After those rules: a 16-bit cache that they made grow in place loses its Casts, and becomes a
// float input and output.
void HoldCachesInFloat(Model& model, analysis::Environment& environment,
                       const CarriedValues& carried);
void AddProductRules(passes::Rules& rules);
void AddLayoutRules(passes::Rules& rules);
void AddRowRule(passes::Rules& rules);
void AddRespellingRules(passes::Rules& rules);
void AddEpilogueRules(passes::Rules& rules);
void AddExpansionRule(passes::Rules& rules);
void AddChainRules(passes::Rules& rules);
void AddGateRule(passes::Rules& rules);
void AddSiblingRule(passes::Rules& rules);
void AddPaddingRules(passes::Rules& rules);

inline bool IsFloat32(const GraphView& graph, std::string_view value) {
  return graph.Type(value).is_tensor() && graph.Type(value).element_type() == kFloat32;
}

inline std::string InputOrNone(const Node& node, size_t input) {
  return node.HasInput(input) ? node.inputs[input] : "";
}

// A float constant that has elements.
inline const StoredTensor* Weights(const GraphView& graph, std::string_view value) {
  const StoredTensor* constant = graph.Constant(value);
  return constant && constant->type == kFloat32 && !constant->data.empty() ? constant : nullptr;
}

// Adds a standard operator as its newest version spells it.
inline std::string AddNewest(Patch& patch, std::string op_type, std::vector<std::string> inputs,
                             std::vector<Attribute> attributes = {}) {
  return patch.AddNode(Node(std::move(op_type), std::move(inputs), {}, std::move(attributes),
                            std::string(ops::kNewestDomain)))[0];
}

// The node as a function of its input 0 alone, if there is a vector loop for it.
std::optional<simd::Activation> AsActivation(const GraphView& graph, const Node& node);

}  // namespace sard::cpu
