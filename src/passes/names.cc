#include "passes/names.h"

#include <algorithm>
#include <vector>

#include "ir/graph_walk.h"

namespace sard::passes {
namespace {

void Rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

void RenameShadowing(Graph& graph, std::vector<const StringSet*>& outer, UniqueNames& names) {
  Renames renames;
  if (!outer.empty()) {
    ir::ForEachDefinition(graph, [&](const std::string& name) {
      const auto defines = [&](const StringSet* scope) { return scope->contains(name); };
      if (std::any_of(outer.begin(), outer.end(), defines) && !renames.contains(name)) {
        renames[name] = names.Make(name);
      }
    });
  }
  if (!renames.empty()) RenameValues(graph, renames);
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), ir::HasSubgraphs)) return;
  StringSet defined;
  ir::ForEachDefinition(graph, [&](const std::string& name) { defined.insert(name); });
  outer.push_back(&defined);
  for (Node& node : graph.nodes) {
    ir::ForEachSubgraph(node, [&](Graph& subgraph) { RenameShadowing(subgraph, outer, names); });
  }
  outer.pop_back();
}

}  // namespace

void UniqueNames::ReserveValues(const Graph& graph) {
  taken_.reserve(taken_.size() + graph.nodes.size());
  ir::ForEachDefinition(graph, [&](const std::string& name) { Reserve(name); });
  for (const ValueInfo& value : graph.outputs) Reserve(value.name);
  for (const ValueInfo& value : graph.value_info) Reserve(value.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) Reserve(input);
    ir::ForEachSubgraph(node, [&](const Graph& subgraph) { ReserveValues(subgraph); });
  }
}

std::string UniqueNames::Make(std::string_view wanted) {
  std::string name(wanted);
  while (!taken_.insert(name).second) {
    name.resize(wanted.size());
    name += '_' + std::to_string(++last_number_);
  }
  return name;
}

void RenameReads(Node& node, const Renames& renames) {
  for (std::string& input : node.inputs) Rename(input, renames);
  ir::ForEachSubgraph(node, [&](Graph& subgraph) {
    StringSet hidden;
    ir::ForEachDefinition(subgraph, [&](const std::string& name) {
      if (renames.contains(name)) hidden.insert(name);
    });
    if (hidden.empty()) return RenameValues(subgraph, renames);
    Renames visible = renames;
    for (const std::string& name : hidden) visible.erase(name);
    RenameValues(subgraph, visible);
  });
}

void RenameValues(Graph& graph, const Renames& renames) {
  for (std::vector<ValueInfo>* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (ValueInfo& value : *values) Rename(value.name, renames);
  }
  for (StoredTensor& tensor : graph.initializers) Rename(tensor.name, renames);
  for (SparseTensor& tensor : graph.sparse_initializers) Rename(tensor.values.name, renames);
  for (QuantizationAnnotation& annotation : graph.quantization_annotations) {
    Rename(annotation.tensor_name, renames);
    for (auto& [role, name] : annotation.parameter_tensors) Rename(name, renames);
  }
  for (Node& node : graph.nodes) {
    RenameReads(node, renames);
    for (std::string& output : node.outputs) Rename(output, renames);
  }
}

void RenameShadowingValues(Graph& graph, UniqueNames& names) {
  std::vector<const StringSet*> outer;
  RenameShadowing(graph, outer, names);
}

}  // namespace sard::passes
