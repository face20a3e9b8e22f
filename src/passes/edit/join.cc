#include <algorithm>
#include <iterator>

#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "passes/edit/editing.h"
#include "sard/convert.h"
#include "sard/edit.h"
#include "sard/io.h"

namespace sard {
namespace {

template <class T>
void Append(std::vector<T>& to, std::vector<T>& from) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

// Conversion goes upward, since a newer opset can say all that an older one does.
void ConvertIfOlder(Model& model, const Model& other, std::string_view which) {
  for (const char* domain : {"", "ai.onnx.ml"}) {
    const std::optional<int64_t> own = FindOpset(model.opsets, domain);
    const std::optional<int64_t> wanted = FindOpset(other.opsets, domain);
    if (!own || !wanted || *own >= *wanted) continue;
    try {
      const int64_t ir_version = model.ir_version;
      Convert(model, *wanted, {.domain = domain});
      model.ir_version = std::max(model.ir_version, ir_version);
    } catch (Error& error) {
      error.AddPlace(Format("converting the {} model from opset {} to {}", which, *own, *wanted));
      throw;
    }
  }
}

void JoinOpsets(Model& first, const Model& second) {
  for (const Opset& opset : second.opsets) {
    const std::optional<int64_t> version = FindOpset(first.opsets, opset.domain);
    const int64_t other = *FindOpset(second.opsets, opset.domain);
    if (!version) {
      first.opsets.push_back({opset.domain, other});
    } else if (*version != other) {
      Fail<ModelError>(
          "the first model uses opset {} of domain {}, and the second opset {}. Only ONNX's own "
          "domains can be converted, so export both with one version of it.",
          *version, Quoted(opset.domain), other);
    }
  }
}

std::string Serialized(const Function& function) {
  Model holder;
  holder.functions = {function};
  return SerializeModel(holder);
}

void JoinFunctions(Model& first, Model& second) {
  first.functions.reserve(first.functions.size() + second.functions.size());  // For the table.
  const ir::FunctionTable known(first.functions, {});
  for (Function& function : second.functions) {
    Node call(function.name, {}, {}, {}, function.domain);
    call.overload = function.overload;
    const Function* namesake = known.Find(call);
    if (!namesake) {
      first.functions.push_back(std::move(function));
    } else if (Serialized(*namesake) != Serialized(function)) {
      Fail<ModelError>("the models have different functions named {}. Run `sard inline` on one.",
                       Quoted(function.name));
    }
  }
}

// From IR version 4, a weight that is listed as an input could be overridden.
void RaiseIrVersion(Model& model, int64_t version) {
  if (model.ir_version < 4 && version >= 4) FreezeWeights(model);
  model.ir_version = std::max(model.ir_version, version);
}

// The inputs and outputs, apart from the weights that IR version 3 lists as inputs.
StringSet InterfaceOf(const Model& model) {
  StringSet names;
  const StringSet weights = passes::ListedWeights(model);
  for (const ValueInfo& input : model.graph.inputs) {
    if (!weights.contains(input.name)) names.insert(input.name);
  }
  for (const ValueInfo& output : model.graph.outputs) names.insert(output.name);
  return names;
}

void CheckFits(const ValueInfo& source, const ValueInfo& input) {
  // A negative size is one way to write an open one.
  const auto open = [](const Dim& size) { return size.UpperBound() < 0 ? Dim::Unknown() : size; };
  if (Merge(source.type.MapDims(open), input.type.MapDims(open))) return;
  Fail<ShapeError>(
      "{} of the first model is {}, but input {} of the second is {}. Make the types agree, or "
      "keep them apart with a prefix.",
      Quoted(source.name), source.type, Quoted(input.name), input.type);
}

// From each input of the second model that is connected to the first's value that feeds it.
ir::Renames Connect(Graph& first, Graph& second, const JoinOptions& options) {
  auto connections = options.connections;
  if (connections.empty()) {
    const std::vector<std::string> names = passes::NamesOf(first.outputs);
    const StringSet offered(names.begin(), names.end());
    for (const ValueInfo& input : second.inputs) {
      if (offered.contains(input.name)) connections.emplace_back(input.name, input.name);
    }
  }
  ir::Renames sources;
  StringSet consumed;
  const passes::Ports outputs(first.outputs, "output of the first model");
  const passes::Ports inputs(second.inputs, "input of the second model");
  for (const auto& [output, input] : connections) {
    CheckFits(outputs.At(output), inputs.At(input));
    if (!sources.emplace(input, output).second) {
      Fail<InputError>("input {} is connected twice. Feed it from one output.", Quoted(input));
    }
    consumed.insert(output);
  }
  std::erase_if(first.outputs, [&](const ValueInfo& v) { return consumed.contains(v.name); });

  StringMap<const ValueInfo*> first_inputs;
  for (const ValueInfo& input : first.inputs) first_inputs[input.name] = &input;
  const StringSet first_defaults = passes::InitializerNames(first);
  const StringSet second_defaults = passes::InitializerNames(second);
  for (const ValueInfo& input : second.inputs) {
    const auto shared = first_inputs.find(options.prefix + input.name);
    if (shared == first_inputs.end() || sources.contains(input.name) ||
        first_defaults.contains(shared->first) || second_defaults.contains(input.name)) {
      continue;
    }
    CheckFits(*shared->second, input);
    sources.emplace(input.name, shared->first);
  }
  const auto is_fed = [&](const auto& value) { return sources.contains(value.name); };
  std::erase_if(second.inputs, is_fed);
  std::erase_if(second.initializers, is_fed);
  return sources;
}

// Renames the values of both models so that they can share a graph.
void SeparateNames(Model& first, Model& second, const ir::Renames& sources,
                   const std::string& prefix) {
  ir::UniqueNames names(first.graph);
  names.ReserveValues(second.graph);
  const StringSet first_interface = InterfaceOf(first);
  const StringSet first_values = ir::DefinedNames(first.graph);
  const StringSet second_interface = InterfaceOf(second);
  StringSet claimed;
  for (const std::string& name : second_interface) {
    if (!sources.contains(name)) names.Reserve(*claimed.insert(prefix + name).first);
  }

  ir::Renames in_first, in_second;
  ir::ForEachDefinition(first.graph, [&](const std::string& name) {
    if (!claimed.contains(name) || in_first.contains(name)) return;
    if (first_interface.contains(name)) {
      Fail<InputError>(
          "both models have an input or output named {}. Give a prefix for the second's names.",
          Quoted(name));
    }
    in_first[name] = names.Make(name);
  });
  ir::ForEachDefinition(second.graph, [&](const std::string& name) {
    if (second_interface.contains(name)) {
      in_second[name] = prefix + name;
    } else if ((first_values.contains(name) || claimed.contains(name)) &&
               !in_second.contains(name)) {
      in_second[name] = names.Make(name);
    }
  });
  for (const auto& [input, source] : sources) {
    in_second[input] = in_first.contains(source) ? in_first[source] : source;
  }
  passes::RenameAvoidingSubgraphs(first.graph, in_first);
  passes::RenameAvoidingSubgraphs(second.graph, in_second);
}

void JoinGraphs(Graph& first, Graph& second) {
  ir::UniqueNames node_names;
  for (const Node& node : first.nodes) node_names.Reserve(node.name);
  for (Node& node : second.nodes) {
    if (!node.name.empty()) node.name = node_names.Make(node.name);
  }
  Append(first.nodes, second.nodes);
  Append(first.inputs, second.inputs);
  Append(first.outputs, second.outputs);
  Append(first.initializers, second.initializers);
  Append(first.sparse_initializers, second.sparse_initializers);
  Append(first.value_info, second.value_info);
  Append(first.quantization_annotations, second.quantization_annotations);
  ir::RenameShadowingValues(first);
}

}  // namespace

Model JoinModels(Model first, Model second, const JoinOptions& options) {
  first = passes::CopyForEditing(first);
  second = passes::CopyForEditing(second);
  ConvertIfOlder(first, second, "first");
  ConvertIfOlder(second, first, "second");
  const int64_t ir_version = std::max(first.ir_version, second.ir_version);
  RaiseIrVersion(first, ir_version);
  RaiseIrVersion(second, ir_version);
  JoinOpsets(first, second);
  JoinFunctions(first, second);
  const ir::Renames sources = Connect(first.graph, second.graph, options);
  SeparateNames(first, second, sources, options.prefix);
  JoinGraphs(first.graph, second.graph);
  StringSet keys;
  for (const auto& [key, value] : first.metadata) keys.insert(key);
  for (const auto& entry : second.metadata) {
    if (keys.insert(entry.first).second) first.metadata.push_back(entry);
  }
  return first;
}

}  // namespace sard
