#include "runtime/compiler.h"

#include <algorithm>
#include <utility>

#include "analysis/input_sizes.h"
#include "base/arithmetic.h"
#include "ir/graph_walk.h"
#include "passes/inline.h"
#include "runtime/own_weights.h"
#include "runtime/state.h"

namespace sard::runtime {
namespace {

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

void ChooseOutputs(Graph& graph, const std::vector<std::string>& names) {
  StringSet defined;
  ir::ForEachDefinition(graph, [&](const std::string& name) { defined.insert(name); });
  StringMap<const ValueInfo*> declared;
  for (const ValueInfo& output : graph.outputs) declared.emplace(output.name, &output);
  std::vector<ValueInfo> outputs;
  for (const std::string& name : names) {
    if (!defined.contains(name)) {
      Fail<InputError>("the model has no value {}.{} Its outputs are [{}].", Quoted(name),
                       DidYouMean(name, {defined.begin(), defined.end()}),
                       Join(NamesOf(graph.outputs)));
    }
    outputs.push_back(declared.contains(name) ? *declared[name] : ValueInfo(name));
  }
  graph.outputs = std::move(outputs);
}

void FixDim(Graph& graph, const std::string& name, int64_t size) {
  if (size < 0) Fail<InputError>("the size of {} is {}. Give 0 or more.", Quoted(name), size);
  const Dim symbol = Dim::Symbol(name);
  bool found = false;
  StringSet others;
  for (ValueInfo& input : graph.inputs) {
    input.type = input.type.MapDims([&](const Dim& dim) {
      found |= dim == symbol;
      if (dim.is_symbol()) others.insert(ToString(dim));
      return dim == symbol ? Dim(size) : dim;
    });
  }
  if (found) return;
  std::vector<std::string> known(others.begin(), others.end());
  std::sort(known.begin(), known.end());
  Fail<InputError>("no input has a dimension named {}.{} The named ones are [{}].", Quoted(name),
                   DidYouMean(name, known), Join(known));
}

// `input` is the graph's of that name, or null.
void FixShape(const Graph& graph, ValueInfo* input, const std::string& name, const Shape& shape) {
  if (!input) {
    const std::vector<std::string> known = NamesOf(graph.inputs);
    Fail<InputError>("the model has no input {}.{} Its inputs are [{}].", Quoted(name),
                     DidYouMean(name, known), Join(known));
  }
  shape.NumElements();  // Refuses negative sizes.
  std::optional<ValueType> fixed = Merge(ValueType(kUndefined, ToDims(shape)), input->type);
  if (!fixed) {
    Fail<InputError>("input {} cannot have the shape {}: the model expects {}.", Quoted(name),
                     shape, input->type);
  }
  input->type = *std::move(fixed);
}

// Kernels take only dense tensors. `budget` is the memory that is left for them.
void MakeDense(Graph& graph, int64_t& budget) {
  for (const SparseTensor& sparse : std::exchange(graph.sparse_initializers, {})) {
    sparse.values.Validate();
    const int64_t bytes = CheckedMul(Shape(sparse.dims).NumElements(),
                                     static_cast<int64_t>(ElementSize(sparse.values.type)));
    if (bytes > budget) {
      Fail<LimitError>(
          "sparse tensor {} takes {} bytes when dense, but {} are left. Raise max_memory.",
          Quoted(sparse.values.name), bytes, budget);
    }
    budget -= bytes;
    graph.initializers.emplace_back(sparse.ToDense(), sparse.values.name);
  }
  for (Node& node : graph.nodes) {
    ir::ForEachSubgraph(node, [&](Graph& subgraph) { MakeDense(subgraph, budget); });
  }
}

analysis::Environment EnvironmentFor(const Model& model, const ProgramOptions& options) {
  return {
      .model = &model, .registry = options.registry, .limits = options.limits, .is_sorted = true};
}

// A state starts with the sizes that the operators leave it no choice about.
void FixStateSizes(Model& model, const ProgramOptions& options) {
  if (options.state.empty()) return;
  analysis::InputTypes types = analysis::SeparateAxes(model.graph);
  analysis::SolveEqualSizes(EnvironmentFor(model, options), model.graph, types);
  for (ValueInfo& input : model.graph.inputs) {
    if (!options.state.contains(input.name) || !types.contains(input.name)) continue;
    auto solved = types.at(input.name).dims().begin();
    input.type = input.type.MapDims([&](const Dim& size) {
      const Dim& found = *solved++;
      return found.is_number() ? found : size;
    });
  }
}

// The types that a plan sees of the inputs with no default. A name is never read as an expression,
// as no run checks that.
std::shared_ptr<const analysis::InputTypes> TrustedTypes(const Model& model, Trust trust,
                                                         Assumptions& assumptions) {
  const analysis::Environment describing = analysis::Describing({.model = &model});
  const analysis::Scope reader(describing);
  StringSet defaulted;
  for (const StoredTensor& tensor : model.graph.initializers) defaulted.insert(tensor.name);
  const StringSet untrusted = OneBranchInputs(model.graph);
  auto types = std::make_shared<analysis::InputTypes>();
  for (int i = 0; i < std::ssize(model.graph.inputs); ++i) {
    const ValueInfo& input = model.graph.inputs[i];
    const bool is_tensor = input.type.is_tensor();
    if (defaulted.contains(input.name) || (!is_tensor && trust != Trust::kAsDeclared)) continue;
    int axis = -1;
    (*types)[input.name] = input.type.MapDims([&](const Dim& declared) {
      ++axis;
      if (declared.is_number()) return declared;
      const bool keeps_name = is_tensor && trust == Trust::kAsDeclared &&
                              !untrusted.contains(input.name) &&
                              !reader.Interpret({kUndefined, {declared}}).dim(0).has_unknown();
      Dim size = keeps_name ? declared : Dim::Unknown();
      if (is_tensor) assumptions.AddAxis(size, i, axis);
      return size;
    });
  }
  return types;
}

void ApplyTrust(Graph& graph, Trust trust) {
  StringSet inputs, defaulted;
  for (const ValueInfo& input : graph.inputs) inputs.insert(input.name);
  for (const StoredTensor& tensor : graph.initializers) {
    if (inputs.contains(tensor.name)) defaulted.insert(tensor.name);
  }
  const auto is_defaulted = [&](const auto& value) { return defaulted.contains(value.name); };
  if (trust == Trust::kAsDeclared) {
    std::erase_if(graph.inputs, is_defaulted);
    return;
  }
  std::erase_if(graph.initializers, is_defaulted);
  for (ValueInfo& input : graph.inputs) {
    // A default need not have the declared shape.
    if (is_defaulted(input) && input.type.is_tensor()) input.type.clear_dims();
  }
}

}  // namespace

Model Prepare(Model model, const ProgramOptions& options, std::optional<Model>& written) {
  ops::RequireKnownOpsets(model, options.registry);
  Graph& graph = model.graph;
  // Before IR version 3, there were no imports and just one opset.
  if (model.opsets.empty() && model.ir_version < 3) model.opsets.push_back({"", 1});
  // From version 4, an initializer need not be an input. Rewrites and the plan both count on that.
  model.ir_version = std::max<int64_t>(model.ir_version, 4);
  model.training_info.clear();
  for (ValueInfo& input : graph.inputs) {
    input.type = input.type.MapDims([](const Dim& dim) {
      if (dim.is_number()) return dim.number() < 0 ? Dim::Unknown() : dim;
      return dim.has_unknown() ? dim : Dim::Symbol(ToString(dim));  // As a file would have it.
    });
  }
  for (const auto& [name, size] : options.dims) FixDim(graph, name, size);
  StringMap<ValueInfo*> inputs;
  for (ValueInfo& input : graph.inputs) inputs.emplace(input.name, &input);
  for (const auto& [name, shape] : options.input_shapes) FixShape(graph, inputs[name], name, shape);
  if (!options.outputs.empty()) ChooseOutputs(graph, options.outputs);
  AddStateOutputs(graph, options.state, !options.outputs.empty());
  ir::SortNodes(graph.nodes);
  written = passes::InlineForEngine(model, options.registry, options.limits);
  int64_t budget = options.limits.max_memory;
  MakeDense(graph, budget);
  ir::ForEachNode(std::as_const(graph.nodes), [](const Node& node) {
    if (node.domain.starts_with("sard.")) {
      Fail<ModelError>("{}: the domain {} is sard's own. Use another name.", ir::DescribeNode(node),
                       Quoted(node.domain));
    }
  });
  FixStateSizes(model, options);
  return model;
}

Compiled Compile(const Model& prepared, const std::optional<Model>& written,
                 const ProgramOptions& options, Trust trust, ThreadPool& pool,
                 const kernel::PackedForms& earlier) {
  Model model = prepared;
  analysis::Environment environment = EnvironmentFor(model, options);
  const bool tuned = options.backend == Backend::kCpu;
  Compiled compiled = {
      .source = {analysis::Describing(EnvironmentFor(written ? *written : prepared, options)),
                 &prepared},
      .forms = earlier};
  environment.input_types = TrustedTypes(model, trust, compiled.assumptions);
  if (trust != Trust::kNumbersOnly) {
    environment.assumes = [&](const ops::Bound& bound) {
      return compiled.assumptions.Assume(bound);
    };
  }
  ApplyTrust(model.graph, trust);
  ir::RemoveUnused(model.graph);
  passes::ExpandNewerBodies(model, options.registry, options.limits);
  if (tuned)
    compiled.source.origins = cpu::Lower(model, environment, options.precision == Precision::kBf16,
                                         PrivateState(model.graph, options.state));
  AdoptComputedWeights(model.graph);
  try {
    compiled.plan = BuildPlan(std::move(model.graph), environment, compiled.source, tuned, pool,
                              compiled.forms);
  } catch (const Error& error) {
    compiled.source.ThrowOwnFault(error.kind(), std::vector<Position>(1));
    throw;
  }
  return compiled;
}

StringSet OneBranchInputs(const Graph& graph) {
  StringMap<const Graph*> readers;  // A branch, or the graph if there are others.
  for (const ValueInfo& input : graph.inputs) readers[input.name] = nullptr;
  const auto note = [&](const Node& node, const Graph* reader) {
    for (const std::string& name : node.inputs) {
      const auto known = readers.find(name);
      if (known != readers.end())
        known->second = !known->second || known->second == reader ? reader : &graph;
    }
  };
  for (const Node& node : graph.nodes) {
    note(node, &graph);
    ir::ForEachSubgraph(node, [&](const Graph& branch) {
      ir::ForEachNode(branch.nodes, [&](const Node& inner) {
        note(inner, node.op_type == "If" ? &branch : &graph);
      });
    });
  }
  StringSet names;
  for (const auto& [name, reader] : readers) {
    if (reader && reader != &graph) names.insert(name);
  }
  return names;
}

bool TrustCanFail(const Graph& graph, const Compiled& first) {
  if (!first.assumptions.empty()) return true;
  StringSet inputs, dims;
  for (const ValueInfo& input : graph.inputs) {
    if (!input.type.is_tensor()) return true;
    inputs.insert(input.name);
    for (const Dim& dim : input.type.dims()) {
      if (dim.is_symbol() && !dims.insert(ToString(dim)).second) return true;
    }
  }
  return std::any_of(graph.initializers.begin(), graph.initializers.end(),
                     [&](const StoredTensor& tensor) { return inputs.contains(tensor.name); });
}

StringMap<ValueType> InferTypes(Model model, const ProgramOptions& options) {
  Assumptions unchecked;
  analysis::Environment environment = analysis::Describing(EnvironmentFor(model, options));
  environment.input_types = TrustedTypes(model, Trust::kAsDeclared, unchecked);
  ApplyTrust(model.graph, Trust::kAsDeclared);
  analysis::Scope scope(environment);
  scope.DeclareSources(model.graph);
  for (const Node& node : model.graph.nodes) {
    try {
      scope.Visit(node);
    } catch (const CancelledError&) {
      throw;
    } catch (const Error&) {
      continue;  // The program compiled, so no chosen output needs this node.
    }
  }
  StringMap<ValueType> types;
  ir::ForEachDefinition(model.graph,
                        [&](const std::string& name) { types[name] = scope.Find(name)->type; });
  return types;
}

}  // namespace sard::runtime
