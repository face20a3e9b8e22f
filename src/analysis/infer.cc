#include "sard/infer.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/constants.h"
#include "analysis/input_sizes.h"
#include "analysis/model_inference.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ir/newest_versions.h"

namespace sard {
namespace analysis {
namespace {

void ForEachDim(const ValueType& type, FunctionRef<void(const Dim&)> visit) {
  for (const Dim& dim : type.dims()) visit(dim);
  if (type.item().is_known()) ForEachDim(type.item(), visit);
}

void CheckFixedDims(const Environment& environment, const Graph& graph,
                    const InferOptions& options) {
  if (options.dims.empty()) return;
  const Scope reader(environment);
  StringSet names;
  const auto note = [&](const Dim& dim) {
    for (const Dim& symbol : dim.Symbols()) {
      if (symbol.is_symbol()) names.insert(ToString(symbol));
    }
  };
  for (const ValueInfo& input : graph.inputs) {
    ForEachDim(input.type, note);
    ForEachDim(reader.Interpret(input.type), note);
  }
  for (const auto& [name, size] : options.dims) {
    if (size < 0) Fail<InputError>("dimension {} cannot be {}. Use 0 or more.", Quoted(name), size);
    if (names.contains(name)) continue;
    std::vector<std::string> known(names.begin(), names.end());
    std::sort(known.begin(), known.end());
    const std::string hint = DidYouMean(name, known);
    for (std::string& each : known) each = Quoted(each);
    Fail<InputError>("no input has a dimension named {}. The inputs have {}.{}", Quoted(name),
                     known.empty() ? "no named dimensions" : Join(known), hint);
  }
}

// ONNX cannot write down a tensor of unknown element type.
bool IsWritable(const ValueType& type) {
  if (type.is_tensor() || type.kind() == ValueKind::kSparseTensor) {
    return type.element_type() != kUndefined;
  }
  return type.kind() == ValueKind::kOpaque || (type.is_known() && IsWritable(type.item()));
}

// Writes what scopes found into their graphs.
class Annotator {
 public:
  explicit Annotator(SymbolMaker symbols) : symbols_(std::move(symbols)) {}

  void Annotate(Graph& graph, const Scope& scope, bool is_main) {
    for (ValueInfo& input : graph.inputs) {
      const ValueType& found = scope.Find(input.name)->type;
      if (!is_main) {
        Refine(input, found, scope, /*keeps_sizes=*/false);
      } else if (!scope.Find(input.name)->constant) {
        UpdateInput(input, found, scope);
      }
    }
    ReplaceValueInfo(graph, scope, is_main && IsUpToDate(graph, scope));
    for (ValueInfo& output : graph.outputs) {
      if (const Fact* fact = scope.Find(output.name)) Refine(output, fact->type, scope, is_main);
    }
    for (Node& node : graph.nodes) {
      ir::ForEachSubgraph(node, [&](Graph& subgraph) {
        if (const Scope* inner = scope.Inner(subgraph)) Annotate(subgraph, *inner, false);
      });
    }
  }

  InferenceSummary& summary() { return summary_; }

 private:
  // An expression over sizes that have been named keeps its form, as in 2*unknown_0.
  Dim Named(const Dim& dim) {
    if (!dim.has_unknown()) return dim;
    const auto name_of = [&](const Dim& part) -> std::optional<Dim> {
      const auto found = names_.find(part);
      return found == names_.end() ? std::nullopt : std::optional(found->second);
    };
    if (std::optional<Dim> name = name_of(dim)) return *name;
    const Dim spelled = dim.Substitute(name_of);
    return names_[dim] = spelled.has_unknown() ? symbols_.Make() : spelled;
  }

  void Write(ValueInfo& value, const ValueType& type) {
    ValueType named = type.MapDims([&](const Dim& dim) { return Named(dim); });
    // A denotation is about one value, and does not pass on to those computed from it.
    const ValueType::Notes& own = value.type.notes();
    const bool fits = value.type.kind() == named.kind() && value.type.rank() == named.rank();
    if (named.kind() != ValueKind::kOpaque && &named.notes() != &own) {
      named.set_notes(fits ? own : ValueType::Notes{});
    }
    value.type = std::move(named);
  }

  // An input keeps its spelling, unless a size in it was fixed or had no name.
  void UpdateInput(ValueInfo& input, const ValueType& found, const Scope& scope) {
    const auto is_nameless = [](const Dim& dim) { return dim.has_unknown(); };
    const bool nameless = std::any_of(found.dims().begin(), found.dims().end(), is_nameless);
    if (nameless || !scope.environment().fixed_dims.empty()) Write(input, found);
  }

  // `keeps_sizes` lets the declared sizes stand where inference has found none.
  void Refine(ValueInfo& value, const ValueType& found, const Scope& scope, bool keeps_sizes) {
    const ValueType declared = scope.Interpret(value.type);
    ValueType type = found;
    if (const std::optional<ValueType> merged = Merge(found, declared)) {
      type = found.has_rank() || IsExact(found)
                 ? Merge(found, WithoutSizes(declared)).value_or(found)
                 : *merged;
      if (keeps_sizes && found.has_rank() && declared.has_rank()) {
        Dims dims = found.dims();
        for (int axis = 0; axis < found.rank(); ++axis) {
          if (dims[axis].has_unknown() && !declared.dim(axis).has_unknown()) {
            dims[axis] = declared.dim(axis);
          }
        }
        type.set_dims(std::move(dims));
      }
    }
    if (IsWritable(type)) Write(value, type);
  }

  // One declaration that contradicts inference, or freezes a size, discredits them all.
  static bool IsUpToDate(const Graph& graph, const Scope& scope) {
    return std::all_of(
        graph.value_info.begin(), graph.value_info.end(), [&](const ValueInfo& value) {
          const Fact* fact = scope.Find(value.name);
          const ValueType declared = scope.Interpret(value.type);
          return !fact || (Merge(declared, fact->type) && !FrozenAxis(declared, fact->type));
        });
  }

  void ReplaceValueInfo(Graph& graph, const Scope& scope, bool keeps_sizes) {
    StringMap<ValueInfo> old;
    for (ValueInfo& value : graph.value_info) old.emplace(value.name, value);
    StringSet outputs;
    for (const ValueInfo& output : graph.outputs) outputs.insert(output.name);
    std::vector<ValueInfo> fresh;
    fresh.reserve(graph.nodes.size());
    const auto add = [&](const std::string& name, const ValueType& type) {
      if (outputs.contains(name)) return;
      const auto before = old.find(name);
      if (keeps_sizes && before != old.end()) {
        Refine(fresh.emplace_back(before->second), type, scope, keeps_sizes);
      } else if (IsWritable(type)) {
        Write(fresh.emplace_back(before == old.end() ? ValueInfo(name) : before->second), type);
      }
    };
    for (const StoredTensor& tensor : graph.initializers) {
      if (old.contains(tensor.name)) add(tensor.name, scope.Find(tensor.name)->type);
    }
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) {
        if (name.empty()) continue;
        const ValueType& type = scope.Find(name)->type;
        ++summary_.num_values;
        summary_.num_exact += IsExact(type) ? 1 : 0;
        add(name, type);
      }
    }
    graph.value_info = std::move(fresh);
  }

  SymbolMaker symbols_;
  std::unordered_map<Dim, Dim, DimHash> names_;
  InferenceSummary summary_;
};

InferenceSummary InferInPlace(const Model& model, Graph& graph, SymbolMaker symbols,
                              const InferOptions& options) {
  const InferredGraph inferred(model, graph, options);
  const Scope& scope = inferred.scope;
  std::vector<InferenceGap> gaps = GapsOf(scope);
  for (const ValueInfo& output : graph.outputs) {
    const Fact* fact = scope.Find(output.name);
    if (fact && Merge(fact->type, scope.Interpret(output.type))) continue;
    const ErrorKind kind = fact ? ErrorKind::kShape : ErrorKind::kModel;
    const std::string message =
        fact ? Format("output {} is declared as {}, but it is {}. Correct the declaration.",
                      Quoted(output.name), output.type, fact->type)
             : Format("nothing defines the output {}. Correct its name.", Quoted(output.name));
    if (options.strict) Throw(kind, message);
    gaps.push_back({kind, message, false});
  }
  Annotator annotator(std::move(symbols));
  annotator.Annotate(graph, scope, /*is_main=*/true);
  annotator.summary().gaps = std::move(gaps);
  return std::move(annotator.summary());
}

Fact FromPublic(const InferredValue& value) {
  if (value.constant) return ConstantFact(*value.constant);
  return PropagatedFact(value.type, value.values);
}

std::vector<InferredValue> InferAlone(const Model& model, const Node& node,
                                      const std::map<std::string, InferredValue>& inputs,
                                      const InferOptions& options) {
  const Environment environment = EnvironmentFor(model, model.graph, options);
  Scope scope(environment);
  for (const auto& [name, value] : inputs) scope.Declare(name, FromPublic(value));
  scope.Visit(node);
  std::vector<InferredValue> outputs;
  for (const std::string& name : node.outputs) {
    outputs.push_back(name.empty() ? InferredValue{} : ToPublic(*scope.Find(name)));
  }
  return outputs;
}

bool DividesSizes(const Graph& graph, const Scope& scope) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    const Fact* fact =
        node.op_type == "Div" && node.HasInput(0) ? scope.Find(node.inputs[0]) : nullptr;
    return fact && fact->values &&
           std::any_of(fact->values->begin(), fact->values->end(), [](const Dim& value) {
             return !value.is_number() && value.LowerBound() < 0;
           });
  });
}

// What stands in for the model of a graph, a node or a call that has none.
Model Surroundings(std::vector<Opset> opsets) {
  Model model;
  model.ir_version = ir::kNewestIrVersion;
  model.opsets = std::move(opsets);
  return model;
}

}  // namespace

Environment EnvironmentFor(const Model& model, const Graph& graph, const InferOptions& options) {
  Environment environment = Describing({.model = &model,
                                        .registry = options.registry,
                                        .limits = options.limits,
                                        .lenient = !options.strict,
                                        .keeps_subgraphs = true,
                                        .reads_newer_opsets = true});
  CheckFixedDims(environment, graph, options);
  environment.fixed_dims = {options.dims.begin(), options.dims.end()};
  ir::FunctionTable(model.functions, options.limits).CheckExpansion(graph.nodes);
  return environment;
}

InferredGraph::InferredGraph(const Model& model, const Graph& graph, const InferOptions& options)
    : graph(&graph), environment(EnvironmentFor(model, graph, options)), scope(environment) {
  scope.DeclareSources(graph);
  scope.VisitAll(graph.nodes);
  // Integer division rounds (h - 1)/32 towards 0, so it is plain (h - 1)//32 only if h is not 0.
  if (!DividesSizes(graph, scope)) return;
  auto types = std::make_shared<StringMap<ValueType>>();
  for (const ValueInfo& input : graph.inputs) (*types)[input.name] = scope.Find(input.name)->type;
  if (!ExcludeEmptyAxes(environment, graph, *types)) return;
  environment.input_types = std::move(types);
  scope = Scope(environment);
  scope.DeclareSources(graph);
  scope.VisitAll(graph.nodes);
}

InferredValue ToPublic(const Fact& fact) {
  return {fact.type, fact.values, fact.constant ? std::optional(*fact.constant) : std::nullopt};
}

std::vector<InferenceGap> GapsOf(const Scope& scope) {
  std::vector<InferenceGap> gaps;
  for (const Fault& fault : scope.faults()) {
    gaps.push_back(
        {fault.kind, Join(fault.path, ": ") + ": " + fault.message, fault.is_unknown_operator});
  }
  return gaps;
}

}  // namespace analysis

InferenceSummary InferShapes(Model& model, const InferOptions& options) {
  return analysis::InferInPlace(model, model.graph, SymbolMaker(model), options);
}

InferenceSummary InferShapes(Graph& graph, const std::vector<Opset>& opsets,
                             const InferOptions& options) {
  SymbolMaker symbols;
  symbols.Avoid(graph);
  return analysis::InferInPlace(analysis::Surroundings(opsets), graph, std::move(symbols), options);
}

std::vector<InferredValue> InferNode(const Node& node,
                                     const std::map<std::string, InferredValue>& inputs,
                                     const std::vector<Opset>& opsets,
                                     const InferOptions& options) {
  return analysis::InferAlone(analysis::Surroundings(opsets), node, inputs, options);
}

std::vector<InferredValue> InferCall(const Function& function,
                                     const std::vector<std::optional<InferredValue>>& inputs,
                                     const std::vector<Attribute>& attributes,
                                     const std::vector<Function>& callees,
                                     const InferOptions& options) {
  Model model = analysis::Surroundings(function.opsets);
  model.functions = {function};
  model.functions.insert(model.functions.end(), callees.begin(), callees.end());
  Node call(function.name, {}, function.outputs, attributes, function.domain);
  call.overload = function.overload;
  std::map<std::string, InferredValue> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    call.inputs.push_back(inputs[i] ? Format("argument {}", i) : "");
    if (inputs[i]) arguments.emplace(call.inputs.back(), *inputs[i]);
  }
  return analysis::InferAlone(model, call, arguments, options);
}

SymbolMaker::SymbolMaker(const Model& model) {
  Avoid(model.graph);
  for (const Function& function : model.functions) {
    for (const ValueInfo& value : function.value_info) Avoid(value.type);
    for (const Node& node : function.nodes) {
      ir::ForEachSubgraph(node, [&](const Graph& graph) { Avoid(graph); });
    }
  }
  for (const TrainingInfo& training : model.training_info) {
    if (training.initialization) Avoid(*training.initialization);
    if (training.algorithm) Avoid(*training.algorithm);
  }
}

void SymbolMaker::Avoid(const Graph& graph) {
  for (const auto* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    for (const ValueInfo& value : *values) Avoid(value.type);
  }
  for (const Node& node : graph.nodes) {
    ir::ForEachSubgraph(node, [&](const Graph& subgraph) { Avoid(subgraph); });
  }
}

void SymbolMaker::Avoid(const ValueType& type) {
  analysis::ForEachDim(type, [&](const Dim& dim) {
    for (const Dim& symbol : dim.Symbols()) {
      const auto [name, is_new] = taken_.insert(ToString(symbol));
      if (!is_new) continue;
      for (const Dim& part : Dim::Parse(*name).Symbols()) taken_.insert(ToString(part));
    }
  });
}

Dim SymbolMaker::Make(std::string_view prefix) {
  for (;;) {
    std::string name = Format("{}{}", prefix, next_++);
    if (taken_.insert(name).second) return Dim::Symbol(std::move(name));
  }
}

}  // namespace sard
