#include "analysis/input_sizes.h"

#include <algorithm>
#include <unordered_map>

#include "ir/graph_walk.h"
#include "sard/cancel.h"
#include "sym/polynomial.h"

namespace sard::analysis {
namespace {

using Nodes = std::vector<const Node*>;
using Solutions = std::unordered_map<Dim, Dim, DimHash>;

// In order. A node that no output needs never runs, so it proves nothing.
Nodes NeededNodes(const Graph& graph) {
  StringSet needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  const std::vector<size_t> order = ir::TopologicalOrder(graph.nodes).order;
  Nodes nodes;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    const Node& node = graph.nodes[*index];
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::none_of(node.outputs.begin(), node.outputs.end(), is_needed)) continue;
    nodes.push_back(&node);
    ir::ForEachRead(node, [&](const std::string& name) { needed.insert(name); });
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

// The open sizes, each once, in the order of the inputs.
Dims SymbolsOf(const Graph& graph, const InputTypes& types) {
  Dims symbols;
  std::unordered_set<Dim, DimHash> seen;
  for (const ValueInfo& input : graph.inputs) {
    const auto found = types.find(input.name);
    if (found == types.end()) continue;
    for (const Dim& size : found->second.dims()) {
      for (Dim& symbol : size.Symbols()) {
        if (seen.insert(symbol).second) symbols.push_back(std::move(symbol));
      }
    }
  }
  return symbols;
}

Dim Substituted(const Dim& size, const Solutions& solutions) {
  return size.Substitute([&](const Dim& symbol) {
    const auto found = solutions.find(symbol);
    return found == solutions.end() ? std::nullopt : std::optional(found->second);
  });
}

InputTypes Substituted(InputTypes types, const Solutions& solutions) {
  for (auto& [name, type] : types) {
    type = type.MapDims([&](const Dim& size) { return Substituted(size, solutions); });
  }
  return types;
}

// Infers the nodes for such inputs, up to the first one that surely fails for their shapes.
bool MayRun(Environment environment, const Graph& graph, const Nodes& nodes, InputTypes types) {
  environment.input_types = std::make_shared<InputTypes>(std::move(types));
  environment.lenient = false;
  environment.keeps_subgraphs = environment.counts_flops = false;
  const std::vector<Function>& functions = environment.model->functions;
  Scope scope(environment);
  scope.DeclareSources(graph);
  for (const Node* node : nodes) {
    try {
      scope.Visit(*node);
    } catch (const Error& error) {
      CheckCancelled();
      if (error.kind() == ErrorKind::kLimit) break;
      // The fault may be in the body of a loop, which need not run.
      const auto is_called = [&](const Function& each) { return each.name == node->op_type; };
      if (error.kind() == ErrorKind::kShape && !ir::HasSubgraphs(*node) &&
          std::none_of(functions.begin(), functions.end(), is_called)) {
        return false;
      }
    }
  }
  return true;
}

// Takes equations one by one, and solves each for its latest symbol.
class Solver {
 public:
  explicit Solver(const Dims& symbols) {
    for (const Dim& symbol : symbols) ranks_.emplace(symbol, ranks_.size());
  }

  void Equate(const Dim& a, const Dim& b) {
    // What a chain of solutions leaves over is for the next round.
    const Dim zero = Substituted(Substituted(a - b, solutions_), solutions_);
    Dims symbols = zero.Symbols();
    for (const Dim& symbol : symbols) {
      if (!ranks_.contains(symbol) || solutions_.contains(symbol)) return;
    }
    std::sort(symbols.begin(), symbols.end(),
              [&](const Dim& x, const Dim& y) { return ranks_.at(x) > ranks_.at(y); });
    for (const Dim& symbol : symbols) {
      if (std::optional<Dim> solution = Solve(zero, symbol)) {
        solutions_.emplace(symbol, *std::move(solution));
        return order_.push_back(symbol);
      }
    }
  }

  Solutions Finish() {
    // A solution mentions only symbols that were solved later, if at all.
    for (auto symbol = order_.rbegin(); symbol != order_.rend(); ++symbol) {
      Dim& solution = solutions_.at(*symbol);
      solution = Substituted(solution, solutions_);
    }
    return std::move(solutions_);
  }

 private:
  // If `zero` is slope*symbol + rest, with a slope that is not 0.
  static std::optional<Dim> Solve(const Dim& zero, const Dim& symbol) {
    const Dim rest = Substituted(zero, {{symbol, 0}});
    const Dim slope = Substituted(zero, {{symbol, 1}}) - rest;
    if (slope * symbol + rest != zero || !SurelyDifferent(slope, 0)) return std::nullopt;
    std::optional<Dim> solution = sym::DivideExactly(-rest, slope);
    return solution && solution->LowerBound() >= 0 ? solution : std::nullopt;
  }

  std::unordered_map<Dim, size_t, DimHash> ranks_;
  Solutions solutions_;
  Dims order_;
};

}  // namespace

InputTypes SeparateAxes(const Graph& graph) {
  InputTypes types;
  for (const ValueInfo& input : graph.inputs) {
    if (!input.type.is_tensor()) continue;
    int axis = -1;
    types[input.name] = input.type.MapDims([&](const Dim& size) {
      ++axis;
      const bool is_fixed = size.is_number() && size.number() >= 0;
      return is_fixed ? size : Dim::Symbol(Format("{}[{}]", input.name, axis));
    });
  }
  for (const StoredTensor& tensor : graph.initializers) types.erase(tensor.name);
  for (const SparseTensor& tensor : graph.sparse_initializers) types.erase(tensor.values.name);
  return types;
}

bool ExcludeEmptyAxes(const Environment& environment, const Graph& graph, InputTypes& types) {
  // Each trial is an inference. The first sizes are those that matter, such as the batch, and a
  // network's first layer shows what all of them would.
  constexpr size_t kMostTrials = 6, kMostNodes = 768;
  Dims symbols = SymbolsOf(graph, types);
  symbols.resize(std::min(symbols.size(), kMostTrials));
  Nodes nodes = NeededNodes(graph);
  nodes.resize(std::min(nodes.size(), kMostNodes));
  Environment proving = environment;
  proving.assumes = nullptr;
  InputTypes bounded = types;
  size_t count = 0;
  for (const Dim& symbol : symbols) {
    if (MayRun(proving, graph, nodes, Substituted(bounded, {{symbol, 0}}))) continue;
    bounded = Substituted(std::move(bounded), {{symbol, sym::AtLeastOne(symbol)}});
    ++count;
  }
  // A graph that fails whatever the sizes says nothing about them.
  if (count == 0 || (count == symbols.size() && !MayRun(proving, graph, nodes, types)))
    return false;
  types = std::move(bounded);
  return true;
}

void SolveEqualSizes(const Environment& environment, const Graph& graph, InputTypes& types) {
  constexpr int kMostRounds = 2;
  for (int round = 0; round < kMostRounds; ++round) {
    const Dims symbols = SymbolsOf(graph, types);
    if (symbols.empty()) return;
    Solver solver(symbols);
    Environment listening = environment;
    listening.on_equal = [&](const Dim& a, const Dim& b) { solver.Equate(a, b); };
    MayRun(listening, graph, NeededNodes(graph), types);
    const Solutions solutions = solver.Finish();
    if (solutions.empty()) return;
    types = Substituted(std::move(types), solutions);
  }
}

std::shared_ptr<const InputTypes> ProveInputTypes(const Environment& environment) {
  const Graph& graph = environment.model->graph;
  InputTypes types = SeparateAxes(graph);
  ExcludeEmptyAxes(environment, graph, types);
  SolveEqualSizes(environment, graph, types);
  return std::make_shared<InputTypes>(std::move(types));
}

}  // namespace sard::analysis
