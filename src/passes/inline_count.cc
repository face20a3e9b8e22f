#include "passes/inline_count.h"

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "base/string_map.h"

namespace sard::passes {
namespace {

// The counts are doubles, as they can pass 2**64.
struct Cost {
  double nodes = 0;
  int depth = 0;
  // How often each of the enclosing function's attributes is copied. It may be a graph.
  StringMap<double> copies;
};

class Counter {
 public:
  Counter(FunctionRef<const Function*(const Node&)> callee, const Limits& limits)
      : callee_(callee), limits_(limits) {}

  void Add(const std::vector<Node>& nodes, double times, int depth, Cost& cost) {
    Reach(depth, cost);
    for (const Node& node : nodes) {
      const Function* function = callee_(node);
      if (!function) {
        cost.nodes += times;
        for (const Attribute& attribute : node.attributes) Add(attribute, times, depth, cost);
        continue;
      }
      const Cost& body = CostOf(*function, depth + 1);
      Reach(depth + 1 + body.depth, cost);
      cost.nodes += times * std::max(body.nodes, 1.0);  // An empty body takes work too.
      for (const Attribute& attribute : node.attributes) {
        const auto copies = body.copies.find(attribute.name);
        if (copies != body.copies.end()) Add(attribute, times * copies->second, depth, cost);
      }
    }
  }

 private:
  void Add(const Attribute& attribute, double times, int depth, Cost& cost) {
    if (!attribute.reference.empty()) cost.copies[attribute.reference] += times;
    for (const Graph& graph : attribute.graphs) Add(graph.nodes, times, depth + 1, cost);
  }

  void Reach(int depth, Cost& cost) const {
    cost.depth = std::max(cost.depth, depth);
    if (outer_depth_ + depth > limits_.max_depth) {
      Fail<LimitError>(
          "function calls and subgraphs are nested more than {} deep. Flatten the model, or raise "
          "the limit max_depth.",
          limits_.max_depth);
    }
  }

  const Cost& CostOf(const Function& function, int depth) {
    if (const auto known = costs_.find(&function); known != costs_.end()) return known->second;
    if (auto caller = std::find(path_.begin(), path_.end(), &function); caller != path_.end()) {
      std::vector<std::string> names;
      for (; caller != path_.end(); ++caller) names.push_back(Quoted((*caller)->name));
      Fail<ModelError>(
          "function {0} is recursive: {1} calls {0}. ONNX allows no recursion. Use a Loop.",
          Quoted(function.name), Join(names, " calls "));
    }
    path_.push_back(&function);
    outer_depth_ += depth;
    Cost cost;
    Add(function.nodes, 1, 0, cost);
    for (const Attribute& fallback : function.attribute_defaults) {
      const auto copies = cost.copies.find(fallback.name);
      if (copies != cost.copies.end()) Add(fallback, copies->second, 0, cost);
    }
    outer_depth_ -= depth;
    path_.pop_back();
    return costs_[&function] = std::move(cost);
  }

  FunctionRef<const Function*(const Node&)> callee_;
  const Limits& limits_;
  std::unordered_map<const Function*, Cost> costs_;
  std::vector<const Function*> path_;
  int outer_depth_ = 0;
};

}  // namespace

void CheckInliningCost(const std::vector<const std::vector<Node>*>& roots,
                       FunctionRef<const Function*(const Node&)> callee, const Limits& limits) {
  Counter counter(callee, limits);
  Cost total;
  for (const std::vector<Node>* nodes : roots) counter.Add(*nodes, 1, 0, total);
  if (total.nodes > static_cast<double>(limits.max_nodes)) {
    Fail<LimitError>(
        "inlining the functions would make {:.15g} nodes, and the limit is {}. Use a Loop for what "
        "repeats, or raise the limit max_nodes.",
        total.nodes, limits.max_nodes);
  }
}

}  // namespace sard::passes
