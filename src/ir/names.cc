#include "ir/names.h"

#include <algorithm>
#include <vector>

#include "base/format.h"
#include "ir/graph_walk.h"

namespace sard::ir {
namespace {

void Rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

void RenameShadowing(Graph& graph, std::vector<const StringSet*>& outer, UniqueNames& names) {
  Renames renames;
  if (!outer.empty()) {
    ForEachDefinition(graph, [&](const std::string& name) {
      const auto defines = [&](const StringSet* scope) { return scope->contains(name); };
      if (std::any_of(outer.begin(), outer.end(), defines) && !renames.contains(name)) {
        renames[name] = names.Make(name);
      }
    });
  }
  if (!renames.empty()) RenameValues(graph, renames);
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), HasSubgraphs)) return;
  const StringSet defined = DefinedNames(graph);
  outer.push_back(&defined);
  for (Node& node : graph.nodes) {
    ForEachSubgraph(node, [&](Graph& subgraph) { RenameShadowing(subgraph, outer, names); });
  }
  outer.pop_back();
}

}  // namespace

void UniqueNames::ReserveValues(const Graph& graph) {
  ForEachDefinition(graph, [&](const std::string& name) { Reserve(name); });
  for (const ValueInfo& value : graph.outputs) Reserve(value.name);
  for (const ValueInfo& value : graph.value_info) Reserve(value.name);
  for (const Node& node : graph.nodes) ReserveValues(node);
}

void UniqueNames::ReserveValues(const Node& node) {
  taken_.insert(node.inputs.begin(), node.inputs.end());
  taken_.insert(node.outputs.begin(), node.outputs.end());
  ForEachSubgraph(node, [&](const Graph& subgraph) { ReserveValues(subgraph); });
}

std::string UniqueNames::Make(std::string_view wanted) {
  std::string name(wanted);
  return taken_.insert(name).second ? name : MakeNumbered(name, 1);
}

std::string UniqueNames::MakeNumbered(const std::string& stem, int64_t first) {
  int64_t& number = next_numbers_.try_emplace(stem, first).first->second;
  while (true) {
    std::string name = Format("{}_{}", stem, number++);
    if (taken_.insert(name).second) return name;
  }
}

ModelNames::ModelNames(const Model& model) {
  const auto reserve_graph = [&](const Graph& graph) {
    values.ReserveValues(graph);
    ForEachNode(graph.nodes, [&](const Node& node) { nodes.Reserve(node.name); });
  };
  reserve_graph(model.graph);
  for (const TrainingInfo& training : model.training_info) {
    if (training.initialization) reserve_graph(*training.initialization);
    if (training.algorithm) reserve_graph(*training.algorithm);
  }
  for (const Function& function : model.functions) {
    for (const std::string& input : function.inputs) values.Reserve(input);
    for (const Node& node : function.nodes) values.ReserveValues(node);
    ForEachNode(function.nodes, [&](const Node& node) { nodes.Reserve(node.name); });
  }
}

StringSet DefinedNames(const Graph& graph) {
  StringSet names;
  ForEachDefinition(graph, [&](const std::string& name) { names.insert(name); });
  return names;
}

void ForEachListedName(Graph& graph, FunctionRef<void(std::string&)> visit) {
  for (std::vector<ValueInfo>* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (ValueInfo& value : *values) visit(value.name);
  }
  for (StoredTensor& tensor : graph.initializers) visit(tensor.name);
  for (SparseTensor& tensor : graph.sparse_initializers) visit(tensor.values.name);
  for (QuantizationAnnotation& annotation : graph.quantization_annotations) {
    visit(annotation.tensor_name);
    for (auto& [role, name] : annotation.parameter_tensors) visit(name);
  }
}

void RenameReads(Node& node, const Renames& renames) {
  for (std::string& input : node.inputs) Rename(input, renames);
  ForEachSubgraph(node, [&](Graph& subgraph) {
    StringSet hidden;
    ForEachDefinition(subgraph, [&](const std::string& name) {
      if (renames.contains(name)) hidden.insert(name);
    });
    if (hidden.empty()) return RenameValues(subgraph, renames);
    Renames visible = renames;
    for (const std::string& name : hidden) visible.erase(name);
    RenameValues(subgraph, visible);
  });
}

void RenameValues(Graph& graph, const Renames& renames) {
  ForEachListedName(graph, [&](std::string& name) { Rename(name, renames); });
  for (Node& node : graph.nodes) {
    RenameReads(node, renames);
    for (std::string& output : node.outputs) Rename(output, renames);
  }
}

UniqueNames RenameShadowingValues(Graph& graph) {
  UniqueNames names(graph);
  std::vector<const StringSet*> outer;
  RenameShadowing(graph, outer, names);
  return names;
}

}  // namespace sard::ir
