#include "dataflow.h"

#include <unordered_map>
#include <unordered_set>

namespace sard::compat {
namespace {

std::unordered_map<std::string, size_t> Producers(const std::vector<Node>& nodes) {
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) producers.emplace(name, i);
  }
  return producers;
}

void AddCaptures(const Graph& graph, std::vector<std::string>& reads) {
  std::unordered_set<std::string> local;
  for (const ValueInfo& input : graph.inputs) local.insert(input.name);
  for (const StoredTensor& tensor : graph.initializers) local.insert(tensor.name);
  for (const SparseTensor& tensor : graph.sparse_initializers) local.insert(tensor.values.name);
  for (const Node& node : graph.nodes) local.insert(node.outputs.begin(), node.outputs.end());
  const auto add = [&](const std::string& name) {
    if (!local.contains(name)) reads.push_back(name);
  };
  for (const Node& node : graph.nodes) {
    for (const std::string& name : Reads(node)) add(name);
  }
  for (const ValueInfo& output : graph.outputs) add(output.name);
}

}  // namespace

std::vector<std::string> Reads(const Node& node) {
  std::vector<std::string> reads = node.inputs;
  std::erase(reads, "");
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& graph : attribute.graphs) AddCaptures(graph, reads);
  }
  return reads;
}

std::vector<Node> Sorted(std::vector<Node> nodes) {
  const auto producers = Producers(nodes);
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : Reads(nodes[i])) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(i);
        ++awaited[i];
      }
    }
  }
  // A node keeps its place unless it must wait, since the order decides how long values live.
  std::vector<Node> sorted;
  std::vector<size_t> ready;
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (awaited[next] == 0) ready.push_back(next);
    while (!ready.empty()) {
      const size_t i = ready.back();
      ready.pop_back();
      sorted.push_back(std::move(nodes[i]));
      for (const size_t reader : readers[i]) {
        if (--awaited[reader] == 0 && reader < next) ready.push_back(reader);
      }
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (awaited[i] > 0) sorted.push_back(std::move(nodes[i]));
  }
  return sorted;
}

void DropUnneeded(Graph& graph, const Request& request) {
  const auto producers = Producers(graph.nodes);
  std::unordered_set<std::string> needed;
  for (const auto& [name, profile] : request.inputs) needed.insert(name);
  std::vector<bool> kept(graph.nodes.size());
  for (std::vector<std::string> pending = request.outputs; !pending.empty();) {
    const auto [name, is_new] = needed.insert(std::move(pending.back()));
    pending.pop_back();
    const auto producer = producers.find(*name);
    if (!is_new || producer == producers.end() || kept[producer->second]) continue;
    kept[producer->second] = true;
    for (std::string& read : Reads(graph.nodes[producer->second]))
      pending.push_back(std::move(read));
  }
  std::vector<Node> nodes;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i]) nodes.push_back(std::move(graph.nodes[i]));
  }
  graph.nodes = std::move(nodes);
  std::erase_if(graph.initializers,
                [&](const StoredTensor& tensor) { return !needed.contains(tensor.name); });
}

}  // namespace sard::compat
