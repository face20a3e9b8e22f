#include "passes/facts.h"

#include <algorithm>

#include "ir/graph_walk.h"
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

void Facts::Declare(const std::string& name, analysis::Fact fact) {
  scope_.Declare(name, std::move(fact));
}

std::string Facts::Learn(const Node& node, const std::vector<Opset>& opsets) {
  shared_->model.opsets = opsets;
  const size_t old_faults = scope_.faults().size();
  scope_.Visit(node);
  for (size_t i = old_faults; i < scope_.faults().size(); ++i) {
    const analysis::Fault& fault = scope_.faults()[i];
    if (!fault.is_unknown_operator && !fault.is_avoidable) return fault.message;
  }
  return "";
}

void Facts::EnterSubgraphs(Node& node, const std::vector<Opset>& opsets,
                           const std::function<void(Graph&, Facts&)>& visit) const {
  if (!ir::HasSubgraphs(node)) return;
  shared_->model.opsets = opsets;
  const StringMap<std::vector<ValueType>> types = SubgraphInputTypes(node, scope_);
  for (Attribute& attribute : node.attributes) {
    const auto passed = types.find(attribute.name);
    for (Graph& graph : attribute.graphs) {
      Facts inner(this, graph, passed == types.end() ? nullptr : &passed->second);
      visit(graph, inner);
    }
  }
}

}  // namespace sard::passes
