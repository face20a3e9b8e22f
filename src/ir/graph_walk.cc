#include "ir/graph_walk.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/format.h"
#include "base/string_map.h"
#include "sard/cancel.h"

namespace sard::ir {
namespace {

using NameSet = std::unordered_set<std::string_view>;

// Visits what the graph reads but does not define. The names are those inside the graph.
void ForEachOuterRead(const Graph& graph, FunctionRef<void(const std::string&)> visit) {
  NameSet defined;
  ForEachDefinition(graph, [&](const std::string& name) { defined.insert(name); });
  const auto read = [&](const std::string& name) {
    if (!defined.contains(name)) visit(name);
  };
  for (const Node& node : graph.nodes) ForEachRead(node, read);
  for (const ValueInfo& output : graph.outputs) read(output.name);
}

}  // namespace

std::string DescribeNode(const Node& node) {
  const std::string quoted = Quoted(node.op_type);
  const std::string type = quoted.substr(1, quoted.size() - 2);
  if (!node.name.empty()) return Format("node {} ({})", Quoted(node.name), type);
  for (const std::string& output : node.outputs) {
    if (!output.empty()) return Format("the {} node that makes {}", type, Quoted(output));
  }
  return Format("a nameless {} node", type);
}

bool HasSubgraphs(const Node& node) {
  return std::any_of(node.attributes.begin(), node.attributes.end(),
                     [](const Attribute& attribute) { return !attribute.graphs.empty(); });
}

void ForEachSubgraph(Node& node, FunctionRef<void(Graph&)> visit) {
  for (Attribute& attribute : node.attributes) {
    for (Graph& graph : attribute.graphs) visit(graph);
  }
}

void ForEachSubgraph(const Node& node, FunctionRef<void(const Graph&)> visit) {
  ForEachSubgraph(const_cast<Node&>(node), [&](Graph& graph) { visit(graph); });
}

void ForEachNode(std::vector<Node>& nodes, FunctionRef<void(Node&)> visit) {
  for (Node& node : nodes) {
    CheckCancelled();
    visit(node);
    ForEachSubgraph(node, [&](Graph& graph) { ForEachNode(graph.nodes, visit); });
  }
}

void ForEachNode(const std::vector<Node>& nodes, FunctionRef<void(const Node&)> visit) {
  ForEachNode(const_cast<std::vector<Node>&>(nodes), [&](Node& node) { visit(node); });
}

void ForEachDefinition(const Graph& graph, FunctionRef<void(const std::string&)> visit) {
  for (const ValueInfo& input : graph.inputs) visit(input.name);
  for (const StoredTensor& tensor : graph.initializers) visit(tensor.name);
  for (const SparseTensor& tensor : graph.sparse_initializers) visit(tensor.values.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) visit(output);
    }
  }
}

std::vector<std::string> Captures(const Node& node) {
  std::vector<std::string> captures;
  if (!HasSubgraphs(node)) return captures;
  StringSet seen;
  ForEachSubgraph(node, [&](const Graph& graph) {
    ForEachOuterRead(graph, [&](const std::string& name) {
      if (seen.insert(name).second) captures.push_back(name);
    });
  });
  return captures;
}

void ForEachRead(const Node& node, FunctionRef<void(const std::string&)> visit) {
  CheckCancelled();
  for (const std::string& input : node.inputs) {
    if (!input.empty()) visit(input);
  }
  for (const std::string& capture : Captures(node)) visit(capture);
}

NodeOrder TopologicalOrder(const std::vector<Node>& nodes) {
  std::unordered_map<std::string_view, size_t> producers(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) producers.emplace(output, i);
  }
  // The producers that node i reads from are sources[starts[i]] up to sources[starts[i + 1]].
  std::vector<size_t> sources, starts = {0};
  for (const Node& node : nodes) {
    ForEachRead(node, [&](const std::string& name) {
      if (const auto found = producers.find(name); found != producers.end()) {
        sources.push_back(found->second);
      }
    });
    starts.push_back(sources.size());
  }

  // Depth first, with a stack of our own, as a chain can be millions of nodes long.
  enum State : char { kNew, kOpen, kPlaced };
  std::vector<State> states(nodes.size(), kNew);
  std::vector<size_t> next = starts, path;
  NodeOrder result;
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == kNew) path.push_back(root);
    while (!path.empty()) {
      const size_t node = path.back();
      states[node] = kOpen;
      if (next[node] == starts[node + 1]) {
        states[node] = kPlaced;
        result.order.push_back(node);
        path.pop_back();
        continue;
      }
      const size_t source = sources[next[node]++];
      if (states[source] == kNew) path.push_back(source);
      if (states[source] == kOpen && result.cycle.empty()) {
        result.cycle.assign(std::find(path.begin(), path.end(), source), path.end());
      }
    }
  }
  return result;
}

void SortNodes(std::vector<Node>& nodes) {
  const NodeOrder sorted = TopologicalOrder(nodes);
  if (!sorted.cycle.empty()) {
    Fail<ModelError>(
        "{} depends on its own output, through a cycle of {} node(s). Remove one of the cycle's "
        "connections, or use a Loop.",
        DescribeNode(nodes[sorted.cycle[0]]), sorted.cycle.size());
  }
  if (!std::is_sorted(sorted.order.begin(), sorted.order.end())) {
    std::vector<Node> moved;
    moved.reserve(nodes.size());
    for (const size_t index : sorted.order) moved.push_back(std::move(nodes[index]));
    nodes = std::move(moved);
  }
  for (Node& node : nodes) ForEachSubgraph(node, [](Graph& graph) { SortNodes(graph.nodes); });
}

void RemoveUnused(Graph& graph) {
  StringSet needed(graph.nodes.size());
  const auto need = [&](const std::string& name) { needed.insert(name); };
  for (const ValueInfo& value : graph.inputs) need(value.name);
  for (const ValueInfo& value : graph.outputs) need(value.name);
  auto kept = graph.nodes.rbegin();
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](const std::string& name) { return needed.contains(name); })) {
      continue;
    }
    ForEachSubgraph(*node, [](Graph& subgraph) { RemoveUnused(subgraph); });
    ForEachRead(*node, need);
    if (kept != node) *kept = std::move(*node);
    ++kept;
  }
  graph.nodes.erase(graph.nodes.begin(), kept.base());
  std::erase_if(graph.initializers,
                [&](const StoredTensor& t) { return !needed.contains(t.name); });
  std::erase_if(graph.sparse_initializers,
                [&](const SparseTensor& t) { return !needed.contains(t.values.name); });
  std::erase_if(graph.value_info, [&](const ValueInfo& v) { return !needed.contains(v.name); });
}

}  // namespace sard::ir
