#include "passes/facts.h"

#include <algorithm>
#include <climits>

#include "ir/graph_walk.h"
#include "passes/splice.h"
#include "passes/value_facts.h"

namespace sard::passes {
namespace {

Model FunctionsOf(const Model& source) {
  Model model;
  // Version 3 differs from older ones only in having opsets, which each node brings.
  model.ir_version = std::max<int64_t>(source.ir_version, 3);
  model.functions = source.functions;
  return model;
}

bool IsCertain(const analysis::Fault& fault) {
  return !fault.is_unknown_operator && !fault.is_avoidable;
}

bool HasReferencesWithin(const Node& node) {
  bool found = HasReferences(node);
  ir::ForEachSubgraph(node, [&](const Graph& graph) {
    found = found || std::ranges::any_of(graph.nodes, HasReferencesWithin);
  });
  return found;
}

}  // namespace

Facts::Shared::Shared(const Model& source, const Registry& registry, const Limits& limits)
    : model(FunctionsOf(source)),
      functions(model.functions, limits),
      environment{.model = &model,
                  .registry = registry,
                  .limits = limits,
                  .lenient = true,
                  .is_sorted = true} {}

Facts::Facts(const Model& model, const Registry& registry, const Limits& limits)
    : shared_(std::make_shared<Shared>(model, registry, limits)), scope_(shared_->environment) {}

Facts::Facts(const Facts* outer)
    : shared_(outer->shared_), scope_(shared_->environment, &outer->scope_) {}

Facts::Facts(const Facts* outer, const Graph& graph, const std::vector<ValueType>* inputs)
    : Facts(outer) {
  scope_.DeclareSources(graph, inputs);
}

const analysis::Fact& Facts::Of(std::string_view name) const {
  static const analysis::Fact kNothing;
  const analysis::Fact* fact = name.empty() ? nullptr : scope_.Find(name);
  return fact ? *fact : kNothing;
}

bool Facts::Knows(const Node& node) const {
  return node.HasOutput(0) && scope_.Find(node.outputs[0]) != nullptr;
}

std::vector<ValueType> Facts::InputTypes(const Node& node) const {
  std::vector<ValueType> types;
  for (const std::string& input : node.inputs) types.push_back(Of(input).type);
  return types;
}

std::vector<ValueType> Facts::CheckedInputTypes(const Node& node,
                                                const std::vector<Opset>& opsets) const {
  Facts trial(this);
  trial.Learn(node, opsets);
  for (const analysis::Fault& fault : trial.scope_.faults()) {
    if (IsCertain(fault)) Throw(fault.kind, fault.message);
  }
  return InputTypes(node);
}

void Facts::Declare(const std::string& name, analysis::Fact fact) {
  scope_.Declare(name, std::move(fact));
}

std::string Facts::Learn(const Node& node, const std::vector<Opset>& opsets) {
  Prepare(node, opsets);
  const size_t old_faults = scope_.faults().size();
  scope_.Visit(node);
  if (IsInNest(node)) {
    for (const std::string& output : node.outputs) RefineFromNest(output);
  }
  for (size_t i = old_faults; i < scope_.faults().size(); ++i) {
    const analysis::Fault& fault = scope_.faults()[i];
    if (IsCertain(fault)) return fault.message;
  }
  return "";
}

void Facts::EnterSubgraphs(Node& node, const std::vector<Opset>& opsets,
                           const std::function<void(Graph&, Facts&)>& visit) const {
  if (!ir::HasSubgraphs(node)) return;
  Prepare(node, opsets);
  const SubgraphProbe probe(node, scope_);
  // In a function, attributes may differ from call to call, which inference does not know.
  const bool starts_nest = !IsInNest(node) && !HasReferencesWithin(node);
  ir::ForEachSubgraph(node, [&](Graph& graph) {
    const std::vector<ValueType> types = probe.InputTypes(graph);
    Facts inner(this, graph, &types);
    if (starts_nest) {
      inner.nest_ = probe.ScopeOf(graph);
    } else if (IsInNest(node)) {
      inner.nest_ = nest_->Inner(graph);
      for (const ValueInfo& input : graph.inputs) inner.RefineFromNest(input.name);
    }
    visit(graph, inner);
  });
}

void Facts::Prepare(const Node& node, const std::vector<Opset>& opsets) const {
  shared_->model.opsets = opsets;
  shared_->environment.subgraph_levels = IsInNest(node) ? shared_->levels_in_nest : INT_MAX;
}

bool Facts::IsInNest(const Node& node) const {
  return nest_ && ir::HasSubgraphs(node) && node.HasOutput(0) && nest_->Find(node.outputs[0]);
}

void Facts::RefineFromNest(const std::string& name) {
  const analysis::Fact* found = nest_ ? nest_->Find(name) : nullptr;
  analysis::Fact known = Of(name);
  if (found && Refine(known, *found)) Declare(name, std::move(known));
}

}  // namespace sard::passes
