#include "passes/edit/editing.h"

#include <utility>

#include "ir/graph_walk.h"

namespace sard::passes {

Model CopyForEditing(const Model& model) {
  if (!model.training_info.empty()) {
    Fail<UnsupportedError>(
        "the model has training info, which refers to the graph's values and would not follow the "
        "edit. Remove the training info first.");
  }
  Model copy = model;
  ir::SortNodes(copy.graph.nodes);
  return copy;
}

MainTypes::MainTypes(const Model& model)
    : environment_(analysis::Describing({.model = &model, .lenient = true})), scope_(environment_) {
  scope_.DeclareSources(model.graph);
  scope_.VisitAll(model.graph.nodes);
}

const ValueType& MainTypes::Of(std::string_view name) const {
  const analysis::Fact* fact = scope_.Find(name);
  return fact ? fact->type : unknown_;
}

void RefreshOutputTypes(Model& model) {
  std::vector<ValueInfo> outputs = model.graph.outputs;
  // An unknown operator's outputs would be taken to be as they are declared.
  for (ValueInfo& output : model.graph.outputs) output.type = {};
  const MainTypes types(model);
  for (ValueInfo& output : outputs) {
    const ValueType& inferred = types.Of(output.name);
    const ValueType declared = output.type;
    output.type =
        declared.MapDims([](const Dim& size) { return size.is_number() ? Dim::Unknown() : size; });
    if (!inferred.has_rank() || !declared.is_tensor()) continue;
    Dims dims = inferred.dims();
    for (int axis = 0; declared.rank() == inferred.rank() && axis < inferred.rank(); ++axis) {
      // The model's own name for a size serves better than none.
      if (dims[axis].has_unknown()) dims[axis] = output.type.dim(axis);
    }
    output.type.set_dims(std::move(dims));
  }
  model.graph.outputs = std::move(outputs);
}

StringSet InitializerNames(const Graph& graph) {
  StringSet names;
  for (const StoredTensor& tensor : graph.initializers) names.insert(tensor.name);
  for (const SparseTensor& tensor : graph.sparse_initializers) names.insert(tensor.values.name);
  return names;
}

StringSet ListedWeights(const Model& model) {
  return model.ir_version < 4 ? InitializerNames(model.graph) : StringSet();
}

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

Ports::Ports(std::vector<ValueInfo>& values, std::string what)
    : values_(values), what_(std::move(what)) {
  for (ValueInfo& value : values) by_name_.emplace(value.name, &value);
}

ValueInfo& Ports::At(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return *found->second;
  const std::string hint = DidYouMean(name, NamesOf(values_));
  Fail<InputError>("there is no {} named {}.{}", what_, Quoted(name),
                   hint.empty() ? " `sard info` lists the names." : hint);
}

void RenameAvoidingSubgraphs(Graph& graph, const ir::Renames& renames) {
  // As inputs, the new names make the subgraphs give way.
  const size_t num_inputs = graph.inputs.size();
  for (const auto& [old_name, new_name] : renames) graph.inputs.emplace_back(new_name);
  ir::RenameShadowingValues(graph);
  graph.inputs.resize(num_inputs);
  ir::RenameValues(graph, renames);
}

}  // namespace sard::passes
