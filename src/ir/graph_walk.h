// Questions about a graph's structure, subgraphs included.
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "sard/model.h"

namespace sard::ir {

// For messages: node "conv1" (Conv), or, if it has no name, the Conv node that makes "y".
std::string DescribeNode(const Node& node);

bool HasSubgraphs(const Node& node);
// Visits the graphs in the node's own attributes.
void ForEachSubgraph(const Node& node, FunctionRef<void(const Graph&)> visit);
void ForEachSubgraph(Node& node, FunctionRef<void(Graph&)> visit);
// Visits the nodes, and those of their subgraphs at any depth.
void ForEachNode(const std::vector<Node>& nodes, FunctionRef<void(const Node&)> visit);
void ForEachNode(std::vector<Node>& nodes, FunctionRef<void(Node&)> visit);

// Visits the names that the graph itself defines: inputs, initializers and outputs of nodes.
void ForEachDefinition(const Graph& graph, FunctionRef<void(const std::string&)> visit);
// The values from outside that the node's subgraphs read, each once.
std::vector<std::string> Captures(const Node& node);
// Visits the node's present inputs, and then its captures.
void ForEachRead(const Node& node, FunctionRef<void(const std::string&)> visit);

// An order in which each node follows those that it reads from. Nodes that are in order keep it.
// Nodes on a cycle are placed all the same, and the first cycle is given as indices in `cycle`.
struct NodeOrder {
  std::vector<size_t> order;
  std::vector<size_t> cycle;
};
NodeOrder TopologicalOrder(const std::vector<Node>& nodes);
// Puts the nodes in that order, in subgraphs too. Throws on a cycle.
void SortNodes(std::vector<Node>& nodes);

// Drops the nodes and initializers that no output needs, in subgraphs too. The nodes are in order.
// Inputs stay, and so do the initializers that are their defaults.
void RemoveUnused(Graph& graph);

}  // namespace sard::ir
