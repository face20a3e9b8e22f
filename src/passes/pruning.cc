#include "passes/pruning.h"

#include <algorithm>
#include <utility>

#include "ir/graph_walk.h"
#include "ir/names.h"

namespace sard::passes {
namespace {

StringSet ReadValues(const Graph& graph) {
  StringSet read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  for (const Node& node : graph.nodes) {
    ir::ForEachRead(node, [&](const std::string& name) { read.insert(name); });
  }
  return read;
}

}  // namespace

void Prune(Graph& graph, const StringSet& may_go) {
  std::vector<ValueInfo> inputs = graph.inputs;
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return may_go.contains(input.name); });
  ir::RemoveUnused(graph);
  const StringSet read = may_go.empty() ? StringSet() : ReadValues(graph);
  std::erase_if(inputs, [&](const ValueInfo& input) {
    return may_go.contains(input.name) && !read.contains(input.name);
  });
  graph.inputs = std::move(inputs);
  if (graph.quantization_annotations.empty()) return;
  const StringSet defined = ir::DefinedNames(graph);
  std::erase_if(graph.quantization_annotations, [&](const QuantizationAnnotation& annotation) {
    const Metadata& parameters = annotation.parameter_tensors;
    return !defined.contains(annotation.tensor_name) ||
           std::any_of(parameters.begin(), parameters.end(),
                       [&](const auto& entry) { return !defined.contains(entry.second); });
  });
}

Sweeper::Sweeper(const Graph& graph) {
  const StringSet read = ReadValues(graph);
  ir::ForEachDefinition(graph, [&](const std::string& name) {
    if (!read.contains(name)) unread_.push_back(name);
  });
}

void Sweeper::Sweep(Graph& graph, const StringSet& may_go) const {
  const size_t num_outputs = graph.outputs.size();
  for (const std::string& name : unread_) graph.outputs.emplace_back(name);
  Prune(graph, may_go);
  graph.outputs.resize(num_outputs);
}

}  // namespace sard::passes
