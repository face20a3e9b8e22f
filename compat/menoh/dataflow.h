// Which nodes depend on which.
#pragma once

#include <string>
#include <vector>

#include "profile.h"
#include "sard/model.h"

namespace sard::compat {

// The node's inputs, and what its subgraphs read from outside.
std::vector<std::string> Reads(const Node& node);

// Each node comes after those that it reads from. Those in a cycle come last.
std::vector<Node> Sorted(std::vector<Node> nodes);

// Keeps the nodes and initializers that lead to the request's outputs, or are its inputs.
void DropUnneeded(Graph& graph, const Request& request);

}  // namespace sard::compat
