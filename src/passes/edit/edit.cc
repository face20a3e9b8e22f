#include "sard/edit.h"

#include <algorithm>

#include "ir/graph_walk.h"
#include "passes/convert/ir_version.h"
#include "passes/edit/editing.h"
#include "passes/pruning.h"

namespace sard {
namespace {

void CheckDefined(const std::string& name, const StringSet& defined) {
  if (defined.contains(name)) return;
  std::vector<std::string> names(defined.begin(), defined.end());
  std::sort(names.begin(), names.end());
  const std::string hint = DidYouMean(name, names);
  Fail<InputError>("the main graph has no value named {}.{}", Quoted(name),
                   hint.empty() ? " `sard print` shows the names." : hint);
}

// The values, each once, as inputs or outputs of a graph.
std::vector<ValueInfo> Describe(const Model& model, const std::vector<std::string>& names) {
  const Graph& graph = model.graph;
  const StringSet defined = ir::DefinedNames(graph);
  StringMap<const ValueInfo*> declared, ports;
  for (const ValueInfo& value : graph.value_info) declared[value.name] = &value;
  for (const ValueInfo& value : graph.outputs) ports[value.name] = &value;
  for (const ValueInfo& value : graph.inputs) ports[value.name] = &value;
  const passes::MainTypes types(model);
  std::vector<ValueInfo> values;
  StringSet seen;
  for (const std::string& name : names) {
    CheckDefined(name, defined);
    if (!seen.insert(name).second) continue;
    if (ports.contains(name)) {
      values.push_back(*ports[name]);
      continue;
    }
    ValueType type = types.Of(name);
    if (!type.has_rank() && declared.contains(name)) {
      type = Merge(type, declared[name]->type).value_or(type);
    }
    if (!type.is_known() || (type.is_tensor() && type.element_type() == kUndefined)) {
      Fail<ShapeError>(
          "the type of {} cannot be inferred, and an input or output needs one. Declare it in the "
          "graph's value_info.",
          Quoted(name));
    }
    values.emplace_back(name, std::move(type));
  }
  return values;
}

// A size such as (height + 1)//2 is in terms of inputs that may be gone, so it gets a name. Returns
// whether any did.
bool NameComputedSizes(std::vector<ValueInfo>& inputs) {
  StringMap<Dim> symbols;
  for (ValueInfo& input : inputs) {
    int axis = -1;
    input.type = input.type.MapDims([&](const Dim& size) {
      ++axis;
      if (size.is_number() || size.is_symbol() || size.has_unknown()) return size;
      const Dim symbol = Dim::Symbol(Format("size_{}_axis_{}", symbols.size(), axis));
      return symbols.try_emplace(ToString(size), symbol).first->second;
    });
  }
  return !symbols.empty();
}

// Takes the values from whatever defined them.
void Undefine(Graph& graph, const StringSet& cut) {
  ir::UniqueNames names(graph);
  for (Node& node : graph.nodes) {
    for (std::string& output : node.outputs) {
      if (cut.contains(output)) output = names.Make(output);
    }
  }
  std::erase_if(graph.initializers, [&](const StoredTensor& t) { return cut.contains(t.name); });
  std::erase_if(graph.sparse_initializers,
                [&](const SparseTensor& t) { return cut.contains(t.values.name); });
  for (std::vector<ValueInfo>* values : {&graph.inputs, &graph.value_info}) {
    std::erase_if(*values, [&](const ValueInfo& value) { return cut.contains(value.name); });
  }
}

}  // namespace

void Extract(Model& model, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs) {
  Model result = passes::CopyForEditing(model);
  Graph& graph = result.graph;
  std::vector<ValueInfo> new_inputs = Describe(result, inputs);
  if (!outputs.empty()) graph.outputs = Describe(result, outputs);
  const bool sizes_renamed = NameComputedSizes(new_inputs);
  Undefine(graph, StringSet(inputs.begin(), inputs.end()));
  const std::vector<std::string> old_inputs = passes::NamesOf(graph.inputs);
  graph.inputs.insert(graph.inputs.begin(), new_inputs.begin(), new_inputs.end());
  passes::Prune(graph, StringSet(old_inputs.begin(), old_inputs.end()));
  if (sizes_renamed) {
    graph.value_info.clear();
    passes::RefreshOutputTypes(result);
  }
  model = std::move(result);
}

void AddOutputs(Model& model, const std::vector<std::string>& names) {
  std::vector<std::string> all = passes::NamesOf(model.graph.outputs);
  const StringSet old_outputs(all.begin(), all.end());
  for (ValueInfo& value : Describe(model, names)) {
    if (!old_outputs.contains(value.name)) model.graph.outputs.push_back(std::move(value));
  }
}

void DropOutputs(Model& model, const std::vector<std::string>& names) {
  Model result = passes::CopyForEditing(model);
  Graph& graph = result.graph;
  const passes::Ports outputs(graph.outputs, "output");
  for (const std::string& name : names) outputs.At(name);
  const StringSet dropped(names.begin(), names.end());
  std::erase_if(graph.outputs,
                [&](const ValueInfo& value) { return dropped.contains(value.name); });
  if (graph.outputs.empty()) {
    Fail<InputError>("that would leave the model with no output. Add another output first.");
  }
  passes::Prune(graph, passes::ListedWeights(result));
  model = std::move(result);
}

void FreezeWeights(Model& model) {
  Model result = passes::CopyForEditing(model);
  // Before IR version 4, every graph has to list its weights.
  if (result.ir_version < 4) passes::FitIrVersion(result);
  result.ir_version = std::max<int64_t>(result.ir_version, 4);
  const StringSet weights = passes::InitializerNames(result.graph);
  std::erase_if(result.graph.inputs,
                [&](const ValueInfo& input) { return weights.contains(input.name); });
  model = std::move(result);
}

void Rename(Model& model, const std::map<std::string, std::string>& names) {
  Model result = passes::CopyForEditing(model);
  StringSet taken = ir::DefinedNames(result.graph);
  for (const auto& [old_name, new_name] : names) CheckDefined(old_name, taken);
  for (const auto& [old_name, new_name] : names) taken.erase(old_name);
  for (const auto& [old_name, new_name] : names) {
    if (new_name.empty()) {
      Fail<InputError>("the new name for {} is empty. Give it one.", Quoted(old_name));
    }
    if (!taken.insert(new_name).second) {
      Fail<InputError>("cannot rename {} to {}, as another value has that name. Choose another.",
                       Quoted(old_name), Quoted(new_name));
    }
  }
  passes::RenameAvoidingSubgraphs(result.graph, ir::Renames(names.begin(), names.end()));
  model = std::move(result);
}

void SetMetadata(Model& model, const std::string& key, const std::string& value) {
  if (key.empty()) Fail<InputError>("the metadata key is empty. Give it a name.");
  Metadata& entries = model.metadata;
  const auto has_key = [&](const auto& entry) { return entry.first == key; };
  const auto place = std::find_if(entries.begin(), entries.end(), has_key) - entries.begin();
  std::erase_if(entries, has_key);
  if (!value.empty()) entries.emplace(entries.begin() + place, key, value);
}

}  // namespace sard
