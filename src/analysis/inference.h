// Shape inference, one node at a time. The checker, the passes and the engine all use it.
#pragma once

#include <climits>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/string_map.h"
#include "ops/operator.h"
#include "ops/size_reasoning.h"
#include "sard/limits.h"

namespace sard::ir {
class FunctionTable;
}

namespace sard::analysis {

struct RealSizes;

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.Hash(); }
};

// What is known of a value before a run.
struct Fact {
  ValueType type;
  // The elements of a small integer or bool tensor, which may be symbols.
  std::optional<Dims> values = {};
  // Set for initializers, outputs of Constant, and small tensors computed from constants alone.
  std::shared_ptr<const StoredTensor> constant = {};
  // The elements of a small float tensor that is computed from sizes.
  std::shared_ptr<const RealSizes> reals = {};
};

// What all scopes of one inference share. By default it assumes nothing, so the facts hold for
// every input that the model accepts.
struct Environment {
  const Model* model;  // For its IR version, opsets and local functions.
  Registry registry = Registry::Global();
  Limits limits = {};
  // Whether a declared name stands for one size, and "past + seq" for a sum.
  bool trusts_names = false;
  // Types that stand in for the declared ones of the outermost scope's inputs.
  std::shared_ptr<const StringMap<ValueType>> input_types = {};
  // Asked when a rule would rely on a bound that is not sure. Whoever agrees answers for it.
  std::function<bool(const ops::Bound&)> assumes = {};
  // Told of two sizes that are equal in every run that succeeds.
  std::function<void(const Dim&, const Dim&)> on_equal = {};
  StringMap<int64_t> fixed_dims = {};
  // Whether faults are collected in Scope::faults, rather than thrown. A LimitError is always
  // thrown. The outputs of an unknown operator then get the types that the graph declares.
  bool lenient = false;
  // Whether the scopes of subgraphs are kept, for Scope::Inner.
  bool keeps_subgraphs = false;
  bool counts_flops = false;
  // Whether an opset that is newer than sard counts as the newest. Only for describing a model.
  bool reads_newer_opsets = false;
  // Nodes for which this holds are not looked at, and their outputs are unknown.
  std::function<bool(const Node&)> skips = {};
  // Whether the nodes of all subgraphs are known to be in order.
  bool is_sorted = false;
  // How many levels below a visited node its subgraphs are inferred. Deeper ones give just the
  // element types that they declare.
  int subgraph_levels = INT_MAX;
  // Made on first use. Reset it when the model's functions change.
  mutable std::shared_ptr<ir::FunctionTable> functions = {};
};

// For a pass that enters each subgraph in turn, and so would infer a deep one again at every level
// above it. The main graph's own inference still reaches all the way.
Environment InsideSubgraph(Environment environment);
// For shapes that are shown or declared, as opposed to those that decide an answer. It takes the
// model's names at their word, and assumes what is usual.
Environment Describing(Environment environment);
// Whether the bound is about sizes alone, and holds when they are of an everyday magnitude.
bool IsUsual(const ops::Bound& bound);

// Exporters write such a name for any open size, so two of them need not be equal.
bool IsPlaceholder(std::string_view name);

// The model's opsets. Before IR version 3 there were none, which stands for opset 1.
const std::vector<Opset>& OpsetsOf(const Model& model);
// Whether ONNX itself says which operators the domain has.
bool IsStandardDomain(std::string_view domain);
// Whether the rank is known and no size is nameless, in nested types too.
bool IsExact(const ValueType& type);
// The kind and the element type alone.
ValueType WithoutSizes(const ValueType& type);
// The first axis that is declared as a number, although it follows the inputs.
std::optional<int> FrozenAxis(const ValueType& declared, const ValueType& found);

// Why a node could not be inferred.
struct Fault {
  ErrorKind kind;
  std::vector<std::string> path;  // Through subgraphs and functions, down to the node.
  std::string message;
  const Node* node;  // The node of this scope at which the path starts, if any.
  bool is_unknown_operator = false;
  // It is about sizes alone, in a branch that a run need not take. Such a fault is never thrown.
  bool is_avoidable = false;
};

// The facts about the values of one graph. It sees those of the scopes around it.
class Scope {
 public:
  explicit Scope(const Environment& environment, const Scope* outer = nullptr);

  const Environment& environment() const { return *environment_; }

  // Declares the graph's inputs and initializers. Declared sizes of -1, or with no name, become
  // unknowns. From IR version 4, an initializer that is also an input is no constant. `inputs`
  // gives types from the caller, for a subgraph. Declared types of other values are not trusted.
  void DeclareSources(const Graph& graph, const std::vector<ValueType>* inputs = nullptr);
  void Declare(const std::string& name, Fact fact);

  // Infers the node's outputs and declares them. It returns the parsed operator, or null for a call
  // of a local function. On a fault it declares the outputs as unknown, and throws with the place.
  std::shared_ptr<const ops::Operator> Visit(const Node& node);

  // Visits the nodes, each after those that it reads from.
  void VisitAll(const std::vector<Node>& nodes);

  // Null if no scope defines the name. The pointer lasts as long as the scope.
  const Fact* Find(std::string_view name) const;

  // A declared type with its sizes read as those of an input are.
  ValueType Interpret(const ValueType& declared) const;
  const std::vector<Fault>& faults() const { return faults_; }
  // The scope of a subgraph of a visited node. Null if it was not inferred.
  const Scope* Inner(const Graph& subgraph) const;
  // The floating-point operations of the nodes visited since the last call.
  Dim TakeFlops();

 private:
  class NodeContext;
  struct Work;

  // A scope for a subgraph or a body inside this one.
  Scope Nested() const;
  ir::FunctionTable& Functions() const;
  std::vector<Opset> OpsetsOfBody(const Function& function, const std::vector<Node>& nodes) const;
  void DeclareInput(const ValueInfo& input, const ValueType* given);
  void DeclareUnknown(const Node& node, bool trusts_declared);
  void CheckRank(const std::string& name, const ValueType& type) const;
  std::vector<Fact> InferAvoidable(NodeContext& ctx, const ops::Operator& op,
                                   std::vector<Fault>& faults);
  std::vector<Fact> InferOperator(NodeContext& ctx, const ops::Operator& op);
  std::vector<Fact> InferCall(NodeContext& ctx, const Function& function);
  std::vector<Fact> InferSchemaBody(NodeContext& ctx, const Schema& schema);
  Fact OutputFact(const std::string& name) const;

  const Environment* environment_;
  const Scope* outer_;
  const std::vector<Opset>* opsets_;
  const Graph* graph_ = nullptr;
  int depth_ = 0;
  bool in_subgraph_ = false;
  bool is_avoidable_ = false;  // In a branch of an If that may take the other one.
  Work* work_ = nullptr;       // Set while a node of an outer scope is being inferred.
  StringMap<Fact> facts_;
  std::unordered_set<Dim, DimHash> axis_sizes_;  // Those whose expressions could be negative.
  std::optional<StringMap<const ValueType*>> declared_types_;
  std::unordered_map<const Graph*, std::shared_ptr<Scope>> inner_;
  std::vector<Fault> faults_;
  Dim flops_;
};

}  // namespace sard::analysis
