// Making up names for values, and changing them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/string_map.h"
#include "sard/model.h"

namespace sard::passes {

// Hands out names that differ from all that it has been told of or has handed out.
class UniqueNames {
 public:
  void Reserve(const std::string& name) { taken_.insert(name); }
  // Reserves the name of every value that the graph or one of its subgraphs mentions.
  void ReserveValues(const Graph& graph);
  void ReserveValues(const Node& node);
  void Release(const std::string& name) { taken_.erase(name); }
  // `wanted` if it is free, and otherwise that with a number after it.
  std::string Make(std::string_view wanted);

 private:
  StringSet taken_;
  StringMap<int64_t> last_numbers_;  // By wanted name, so that no number is tried twice.
};

// The names of all of a model's values and nodes, in subgraphs and functions too.
struct ModelNames {
  explicit ModelNames(const Model& model);

  UniqueNames values;
  UniqueNames nodes;
};

using Renames = StringMap<std::string>;

// Visits each name of a value in the graph's own lists, which leaves out those in its nodes.
void ForEachListedName(Graph& graph, FunctionRef<void(std::string&)> visit);
// Changes what the node reads, as an input or from within its subgraphs. No subgraph may define one
// of the new names.
void RenameReads(Node& node, const Renames& renames);
// Changes the names wherever the graph defines, reads or describes them, on the same condition.
void RenameValues(Graph& graph, const Renames& renames);
// Renames each value of a subgraph that has the name of a value in a graph around it.
void RenameShadowingValues(Graph& graph, UniqueNames& names);

}  // namespace sard::passes
