#include "sard/builder.h"

#include <algorithm>

#include "analysis/constants.h"
#include "analysis/model_inference.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ir/names.h"
#include "ir/newest_versions.h"
#include "sard/check.h"
#include "sard/releases.h"

namespace sard {
namespace {

using analysis::Fact;
using analysis::Scope;

// What a graph and its subgraphs share.
struct Root {
  Model model;  // All but the graph.
  analysis::Environment environment = analysis::Describing({.model = &model});
  ir::UniqueNames names;
};

}  // namespace

struct GraphBuilder::State {
  State(std::shared_ptr<Root> root, std::shared_ptr<State> outer, std::string name)
      : root(std::move(root)),
        outer(std::move(outer)),
        scope(this->root->environment, this->outer ? &this->outer->scope : nullptr) {
    if (name.empty()) Fail<InputError>("a graph needs a name. Give it one.");
    graph.name = std::move(name);
  }

  const Fact& Find(const std::string& name) const {
    if (const Fact* fact = scope.Find(name)) return *fact;
    Fail<InputError>("graph {} has no value named {}. Use a name that the builder returned.",
                     Quoted(graph.name), Quoted(name));
  }

  // The name to use: `wanted`, or a new one that starts with `stem`.
  std::string ChooseName(const std::string& wanted, const std::string& stem) {
    if (!wanted.empty() && (scope.Find(wanted) || inner_names.contains(wanted))) {
      Fail<InputError>("the name {} is taken. Choose another.", Quoted(wanted));
    }
    return wanted.empty() ? root->names.MakeNumbered(stem, 0) : wanted;
  }

  void Define(const std::string& name, Fact fact) {
    root->names.Reserve(name);
    scope.Declare(name, std::move(fact));
  }

  void NoteInnerNames(const Node& node) {
    ir::ForEachSubgraph(node, [&](const Graph& subgraph) {
      ir::ForEachDefinition(subgraph, [&](const std::string& name) {
        inner_names.insert(name);
        root->names.Reserve(name);
      });
      for (const Node& inner : subgraph.nodes) NoteInnerNames(inner);
    });
  }

  bool HasNoSchema(const Node& node) const {
    const Model& model = root->model;
    return FindOpset(model.opsets, node.domain) && !analysis::IsStandardDomain(node.domain) &&
           !model.FindFunction(node) && !root->environment.registry.Find(node.op_type, node.domain);
  }

  std::shared_ptr<Root> root;
  std::shared_ptr<State> outer;
  Graph graph;
  Scope scope;
  StringSet inner_names;
  StringSet renamable;  // Outputs of this graph's nodes that are not outputs of the graph yet.
  ir::Renames renamed;
};

GraphBuilder::GraphBuilder(std::shared_ptr<State> state) : state_(std::move(state)) {}

GraphBuilder::GraphBuilder(std::string name, int64_t opset, Registry registry)
    : state_(std::make_shared<State>(std::make_shared<Root>(), nullptr, std::move(name))) {
  state_->root->environment.registry = std::move(registry);
  state_->root->model.ir_version = ir::kNewestIrVersion;
  Import("", opset);
}

void GraphBuilder::Import(const std::string& domain, int64_t version) {
  std::vector<Opset>& opsets = state_->root->model.opsets;
  const std::optional<int64_t> before = FindOpset(opsets, domain);
  if (version < 1) Fail<InputError>("the opset is {}. Use 1 or more.", version);
  if (before && before != version) {
    Fail<InputError>("domain {} is imported with opset {} already. Use that, and not {}.",
                     Quoted(domain), *before, version);
  }
  if (!before) opsets.push_back({std::string(CanonicalDomain(domain)), version});
}

void GraphBuilder::Define(Function function) {
  Model& model = state_->root->model;
  Node call(function.name, {}, {}, {}, function.domain);
  call.overload = function.overload;
  if (model.FindFunction(call)) {
    Fail<InputError>("{} is defined already. Choose another name or overload.",
                     ir::DescribeFunction(function));
  }
  Check(function, {.opsets = model.opsets}, {.registry = state_->root->environment.registry})
      .ThrowIfFaulty();
  if (!FindOpset(model.opsets, function.domain)) Import(function.domain, 1);
  model.functions.push_back(std::move(function));
  state_->root->environment.functions = nullptr;
}

std::string GraphBuilder::Input(const std::string& name, const ValueType& type) {
  std::string chosen = state_->ChooseName(name, "input");
  state_->Define(chosen, {.type = state_->scope.Interpret(type)});
  state_->graph.inputs.emplace_back(chosen, type);
  return chosen;
}

std::string GraphBuilder::Constant(StoredTensor value, const std::string& name) {
  value.Validate();
  value.name = state_->ChooseName(name.empty() ? value.name : name, "constant");
  state_->Define(value.name, analysis::ConstantFact(value));
  return state_->graph.initializers.emplace_back(std::move(value)).name;
}

std::string GraphBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(Tensor::Of(Shape{std::ssize(values)}, values));
}

std::string GraphBuilder::Scalar(double value, ElementType type) {
  return Constant(Tensor::Of(Shape(), std::vector{value}, type));
}

std::string GraphBuilder::Add(std::string op_type, std::vector<std::string> inputs,
                              std::vector<Attribute> attributes) {
  return AddNode(Node(std::move(op_type), std::move(inputs), {}, std::move(attributes)))[0];
}

std::vector<std::string> GraphBuilder::AddNode(Node node, int num_outputs) {
  State& state = *state_;
  StringSet own;
  for (const std::string& name : node.outputs) {
    if (!name.empty() && !own.insert(state.ChooseName(name, "")).second) {
      Fail<InputError>("the node has two outputs named {}. Rename one.", Quoted(name));
    }
  }
  while (std::ssize(node.outputs) < num_outputs) {
    std::string name = state.ChooseName("", node.op_type);
    if (!own.contains(name)) node.outputs.push_back(std::move(name));
  }
  // The node is tried in a scope of its own, so that a fault leaves no trace.
  Scope trial(state.root->environment, &state.scope);
  if (state.HasNoSchema(node)) {
    ir::ForEachRead(node, [&](const std::string& name) { state.Find(name); });
  } else {
    trial.Visit(node);
  }
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    const Fact* fact = trial.Find(name);
    state.Define(name, fact ? *fact : Fact{});
    state.renamable.insert(name);
  }
  state.NoteInnerNames(node);
  return state.graph.nodes.emplace_back(std::move(node)).outputs;
}

void GraphBuilder::Output(const std::string& value, const std::string& name,
                          const ValueType& type) {
  State& state = *state_;
  const Fact fact = state.Find(value);
  const std::optional<ValueType> merged = Merge(fact.type, type);
  if (!merged) {
    Fail<ShapeError>("output {} is declared as {}, but it is {}. Correct the declaration.",
                     Quoted(value), type, fact.type);
  }
  std::string chosen = name.empty() || name == value ? value : state.ChooseName(name, "");
  if (state.renamable.erase(value) > 0) {
    if (chosen != value) state.renamed[value] = chosen;
    state.Define(chosen, fact);
  } else if (chosen != value || state.outer || state.renamed.contains(value)) {
    // A name that others rely on stays, and a subgraph must make its outputs itself.
    Node copy("Identity", {value}, {});
    if (chosen != value) copy.outputs = {chosen};
    chosen = AddNode(std::move(copy))[0];
    state.renamable.erase(chosen);
  }
  state.graph.outputs.emplace_back(chosen, *merged);
}

ValueType GraphBuilder::TypeOf(const std::string& value) const { return state_->Find(value).type; }

InferredValue GraphBuilder::Get(const std::string& value) const {
  return analysis::ToPublic(state_->Find(value));
}

GraphBuilder GraphBuilder::Subgraph(std::string name) const {
  return GraphBuilder(std::make_shared<State>(state_->root, state_, std::move(name)));
}

Graph GraphBuilder::BuildGraph() const {
  Graph graph = state_->graph;
  ir::RenameValues(graph, state_->renamed);
  return graph;
}

Model GraphBuilder::Build() const {
  if (state_->outer) Fail<InputError>("a subgraph is not a model. Call BuildGraph for it.");
  Model model = state_->root->model;
  model.graph = BuildGraph();
  model.producer_name = "sard";
  // Initializers that are no inputs came with IR version 4, functions with 8, overloads with 10.
  model.ir_version =
      std::max<int64_t>(4, MinimumIrVersion({model.opsets[0]}).value_or(ir::kNewestIrVersion));
  for (const Opset& opset : model.opsets) {
    model.ir_version = std::max(model.ir_version, MinimumIrVersion({opset}).value_or(0));
  }
  for (const Function& function : model.functions) {
    const int64_t needed = !function.overload.empty()             ? 10
                           : !function.attribute_defaults.empty() ? 9
                                                                  : 8;
    model.ir_version = std::max(model.ir_version, needed);
  }
  return model;
}

}  // namespace sard
