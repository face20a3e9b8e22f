#include "runtime/source.h"

#include <optional>
#include <utility>

#include "base/active_scopes.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ops/expansion.h"
#include "sard/cancel.h"

namespace sard::runtime {
namespace {

using analysis::Fact;
using analysis::Scope;

// A node that made a value, or from which rewriting made the one that did.
struct Maker {
  const Node* node = nullptr;
  size_t order = 0;
  std::string inner_name = {};  // If the node is a call: the value's name in the function.
};

class Makers {
 public:
  explicit Makers(const std::vector<Node>& nodes) {
    const auto note = [&](const Node& node) {
      const Maker maker = {.node = &node, .order = by_name_.size()};
      for (const std::string& output : node.outputs) by_name_.emplace(output, maker);
    };
    for (const Node& node : nodes) note(node);
    ir::ForEachNode(nodes, note);  // A branch that is surely taken joins the graph around it.
    ir::ForEachNode(nodes, [&](const Node& node) {
      const auto first = node.outputs.empty() ? by_name_.end() : by_name_.find(node.outputs[0]);
      by_name_.emplace(node.name, Maker{&node, first == by_name_.end() ? 0 : first->second.order});
    });
    by_name_.erase("");
  }

  // Inlining names a new value "call/inner", and a rewrite names one "old_Operator".
  Maker Of(std::string_view value) const {
    for (size_t end = value.size(); end > 0 && end != std::string_view::npos;
         end = value.find_last_of("/_", end - 1)) {
      const auto found = by_name_.find(value.substr(0, end));
      if (found == by_name_.end()) continue;
      Maker maker = found->second;
      maker.inner_name = value.substr(end < value.size() && value[end] == '/' ? end + 1 : 0);
      return maker;
    }
    return {};
  }

 private:
  StringMap<Maker> by_name_;
};

// Of the nodes that a step covers: one with the step's own operator, or else the first.
Maker MakerOf(const Node& step, const std::vector<Node>& nodes, const cpu::Origins& origins) {
  const Makers makers(nodes);
  const auto rank = [&](const Maker& maker) {
    return std::pair(maker.node->op_type != step.op_type, maker.order);
  };
  Maker best;
  for (const std::string& output : step.outputs) {
    const auto covered = origins.find(output);
    const bool is_listed = covered != origins.end() && !covered->second.empty();
    for (const std::string& name : is_listed ? covered->second : std::vector{output}) {
      const Maker maker = makers.Of(name);
      if (maker.node && (!best.node || rank(maker) < rank(best))) best = maker;
    }
  }
  return best;
}

// The user's form of the subgraph that is running. Null if it is not in `graph` itself.
const Graph* SubgraphAt(const Position& position, const Graph& graph, const cpu::Origins& origins) {
  const Node* holder = MakerOf(*position.step, graph.nodes, origins).node;
  const Attribute* attribute = holder ? holder->FindAttribute(position.attribute) : nullptr;
  return attribute && attribute->graphs.size() == 1 ? attribute->graphs.data() : nullptr;
}

std::string DescribeOwn(const Node& node, const analysis::Environment& written) {
  const std::optional<int64_t> opset = FindOpset(written.model->opsets, node.domain);
  const auto schema = opset && !written.model->FindFunction(node)
                          ? ops::FindSchema(node, *opset, written.registry)
                          : nullptr;
  return schema ? ops::DescribeNode(node, *schema) : ir::DescribeNode(node);
}

// The path through a call to the node that has the step's operator. Empty if there is none.
std::string PathInside(const Maker& call, const Node& step, const analysis::Environment& written) {
  const Function* function = written.model->FindFunction(*call.node);
  if (!function) return "";
  std::string name = call.inner_name;
  for (size_t i = 0; i < call.node->outputs.size() && i < function->outputs.size(); ++i) {
    if (call.node->outputs[i] == call.inner_name) name = function->outputs[i];
  }
  const Maker inner = Makers(function->nodes).Of(name);
  if (!inner.node) return "";
  const std::string rest = PathInside(inner, step, written);
  if (rest.empty() && inner.node->op_type != step.op_type) return "";
  return Format(": {}: {}{}", ir::DescribeFunction(*function), ir::DescribeNode(*inner.node), rest);
}

class FaultFinder {
 public:
  FaultFinder(const analysis::Environment& environment, const cpu::Origins& origins, ErrorKind kind)
      : environment_(environment), origins_(origins), kind_(kind) {}

  void Search(const Graph& graph, std::span<const Position> positions, const Scope* outer) const {
    const Position& here = positions.front();
    const Graph* next = positions.size() > 1 ? SubgraphAt(here, graph, origins_) : nullptr;
    if (positions.size() > 1 && !next) return;
    Scope scope(environment_, outer);
    scope.DeclareSources(graph);
    for (const auto& [name, fact] : here.facts) scope.Declare(name, fact);
    std::optional<std::string> in_subgraph;
    for (const Node& node : graph.nodes) {
      std::optional<std::string> fault = Infer(node, scope, here.facts);
      if (!fault || next) continue;
      if (!ir::HasSubgraphs(node)) Throw(kind_, *std::move(fault));
      // The run may never take that branch, so any other fault comes first.
      if (!in_subgraph) in_subgraph = std::move(fault);
    }
    if (next) Search(*next, positions.subspan(1), &scope);
    if (in_subgraph) Throw(kind_, *std::move(in_subgraph));
  }

 private:
  // Gives the node's fault, unless the run has come past it.
  std::optional<std::string> Infer(const Node& node, Scope& scope,
                                   const StringMap<Fact>& seen) const {
    std::optional<std::string> fault;
    try {
      scope.Visit(node);
    } catch (const Error& error) {
      CheckCancelled();
      if (error.kind() == kind_) fault = error.what();
    }
    for (const std::string& output : node.outputs) {
      const auto found = seen.find(output);
      if (found == seen.end()) continue;
      fault.reset();
      // Only a run tells what depends on data, but inference may know elements that are gone.
      if (found->second.constant || scope.Find(output)->type != found->second.type) {
        scope.Declare(output, found->second);
      }
    }
    return fault;
  }

  const analysis::Environment& environment_;
  const cpu::Origins& origins_;
  ErrorKind kind_;
};

}  // namespace

std::string Source::Describe(const Node& step, std::span<const Position> outer) const {
  const ActiveScopes none(nullptr);  // This also describes work that was cancelled.
  const Graph* graph = &written.model->graph;
  for (const Position& position : outer) {
    const Graph* inner = SubgraphAt(position, *graph, origins);
    if (!inner) break;
    graph = inner;
  }
  const Maker maker = MakerOf(step, graph->nodes, origins);
  if (!maker.node) return ir::DescribeNode(step);
  return DescribeOwn(*maker.node, written) + PathInside(maker, step, written);
}

void Source::ThrowOwnFault(ErrorKind kind, std::span<const Position> positions) const {
  if (kind == ErrorKind::kLimit || kind == ErrorKind::kCancelled) return;
  // A subgraph inside a function can be found only once that is inlined.
  for (const Model* model : {written.model, inlined}) {
    analysis::Environment environment = written;
    environment.model = model;
    Graph graph = model->graph;
    ir::RemoveUnused(graph);
    FaultFinder(environment, origins, kind).Search(graph, positions, nullptr);
    if (written.model == inlined) break;
  }
}

}  // namespace sard::runtime
