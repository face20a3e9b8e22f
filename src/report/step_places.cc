#include "report/step_places.h"

#include <algorithm>
#include <climits>

#include "base/format.h"
#include "ir/function_call.h"
#include "ir/graph_walk.h"
#include "ir/names.h"
#include "passes/splice.h"
#include "sard/cancel.h"

namespace sard::report {
namespace {

// The nodes by the names that they and their outputs have in a run, where functions are inlined.
class RunNames {
 public:
  RunNames(const Outline& outline, const Model& model, const Limits& limits)
      : outline_(&outline), functions_(model.functions, limits), taken_(model) {
    functions_.CheckExpansion(model.graph.nodes);
    AddGraph(0, model.graph.nodes);
  }

  // The maker of a value that a step in `graph` names. A rewrite calls a new value "old_Operator",
  // and an operator's body "node/inner".
  int Find(std::string_view name, int graph) const {
    for (size_t end = name.size(); end > 0 && end != std::string_view::npos;
         end = name.find_last_of("/_", end - 1)) {
      for (const StringMap<std::vector<int>>* names : {&by_output_, &by_name_}) {
        const auto found = names->find(name.substr(0, end));
        if (found != names->end()) return Nearest(found->second, graph);
      }
    }
    return kNone;
  }

 private:
  // `inlined` starts with the graph's nodes, in the model's order.
  void AddGraph(int index, const std::vector<Node>& inlined) {
    const Outline::Graph& graph = outline_->graphs[index];
    for (const int id : graph.nodes) AddNode(id, inlined[id - graph.first_node]);
  }

  void AddNode(int id, const Node& inlined) {
    CheckCancelled();
    auto body = outline_->nodes[id].bodies.begin();
    const Function* function = functions_.Find(inlined);
    if (!function) {
      ir::ForEachSubgraph(inlined, [&](const Graph& graph) { AddGraph(*body++, graph.nodes); });
      return AddNames(id, inlined);
    }
    const std::vector<Node> nodes = Inlined(*function, inlined);
    const int callee = outline_->nodes[id].bodies.back();
    size_t drawn = 0;
    // Which graphs a body has may depend on the call's attributes.
    if (outline_->graphs[callee].owner == id && Matches(callee, nodes)) {
      AddGraph(callee, nodes);
      drawn = function->nodes.size();
    }
    for (size_t i = drawn; i < nodes.size(); ++i) AddAsPartOf(id, nodes[i]);
  }

  bool Matches(int index, const std::vector<Node>& inlined) const {
    const Outline::Graph& graph = outline_->graphs[index];
    return std::all_of(graph.nodes.begin(), graph.nodes.end(), [&](int id) {
      return NumInside(*outline_->nodes[id].source) == NumInside(inlined[id - graph.first_node]);
    });
  }

  static int64_t NumInside(const Node& node) {
    int64_t count = 0;
    ir::ForEachSubgraph(node, [&](const Graph& graph) {
      ++count;
      ir::ForEachNode(graph.nodes, [&](const Node&) { ++count; });
    });
    return count;
  }

  // For what a call runs that the outline has no node for.
  void AddAsPartOf(int call, const Node& inlined) {
    const auto add_all = [&](const std::vector<Node>& nodes) {
      for (const Node& node : nodes) AddAsPartOf(call, node);
    };
    if (const Function* function = functions_.Find(inlined)) {
      return add_all(Inlined(*function, inlined));
    }
    AddNames(call, inlined);
    ir::ForEachSubgraph(inlined, [&](const Graph& graph) { add_all(graph.nodes); });
  }

  std::vector<Node> Inlined(const Function& function, const Node& call) {
    std::vector<ValueInfo> declared;
    return passes::Instantiate(function, call, passes::PrefixFor(call), taken_, declared);
  }

  void AddNames(int id, const Node& inlined) {
    for (const std::string& output : inlined.outputs) by_output_[output].push_back(id);
    by_name_[inlined.name].push_back(id);
  }

  // Branches may use the same names. One that is sure to be taken runs in the graph around it, and
  // inference passes over the other.
  int Nearest(const std::vector<int>& nodes, int graph) const {
    int nearest = kNone;
    std::pair least(true, INT_MAX);
    for (const int node : nodes) {
      const int own = outline_->nodes[node].graph;
      int at = own, depth = 0;
      for (; at != graph && outline_->graphs[at].owner != kNone; ++depth) {
        at = outline_->nodes[outline_->graphs[at].owner].graph;
      }
      const std::pair distance(!outline_->graphs[own].is_inferred, depth);
      if (at != graph || distance >= least) continue;
      nearest = node;
      least = distance;
    }
    return nearest;
  }

  const Outline* outline_;
  ir::FunctionTable functions_;
  ir::ModelNames taken_;
  StringMap<std::vector<int>> by_output_;
  StringMap<std::vector<int>> by_name_;
};

int SubgraphOf(const StepPlace& holder, const std::string& attribute, const Outline& outline) {
  for (const int node : holder.nodes) {
    for (const int body : outline.nodes[node].bodies) {
      if (!outline.graphs[body].function && outline.graphs[body].title == attribute) return body;
    }
  }
  return kNone;
}

}  // namespace

std::vector<StepPlace> Locate(const std::vector<StepProfile>& run, const Outline& outline,
                              const Model& model, const Limits& limits) {
  const RunNames names(outline, model, limits);
  std::vector<StepPlace> places;
  for (const StepProfile& step : run) {
    const StepPlace* holder = step.parent ? &places[*step.parent] : nullptr;
    const int graph = holder ? SubgraphOf(*holder, step.subgraph, outline) : 0;
    StepPlace place;
    for (const std::string& name : step.nodes) {
      if (const int node = names.Find(name, graph); node != kNone) place.nodes.push_back(node);
    }
    if (place.nodes.empty()) place.host = names.Find(step.name, graph);
    if (place.nodes.empty() && place.host == kNone && holder) {
      place.host = holder->nodes.empty() ? holder->host : holder->nodes[0];
    }
    places.push_back(std::move(place));
  }
  return places;
}

}  // namespace sard::report
