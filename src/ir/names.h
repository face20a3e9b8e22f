// Making up names for values, and changing them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/string_map.h"
#include "sard/model.h"

namespace sard::ir {

// Hands out names that differ from all that it has been told of or has handed out.
class UniqueNames {
 public:
  UniqueNames() = default;
  explicit UniqueNames(const Graph& graph) { ReserveValues(graph); }

  void Reserve(const std::string& name) { taken_.insert(name); }
  // Reserves the name of every value that the graph or one of its subgraphs mentions.
  void ReserveValues(const Graph& graph);
  void ReserveValues(const Node& node);
  void Release(const std::string& name) { taken_.erase(name); }
  // `wanted` if it is free, and otherwise that with a number after it.
  std::string Make(std::string_view wanted);
  // `stem` with a number after it, from `first` on.
  std::string MakeNumbered(const std::string& stem, int64_t first);

 private:
  StringSet taken_;
  StringMap<int64_t> next_numbers_;  // By stem, so that no number is tried twice.
};

// The names of all of a model's values and nodes, in subgraphs and functions too.
struct ModelNames {
  explicit ModelNames(const Model& model);

  UniqueNames values;
  UniqueNames nodes;
};

using Renames = StringMap<std::string>;

StringSet DefinedNames(const Graph& graph);
// Visits each name of a value in the graph's own lists, which leaves out those in its nodes.
void ForEachListedName(Graph& graph, FunctionRef<void(std::string&)> visit);
// Changes what the node reads, as an input or from within its subgraphs. No subgraph may define one
// of the new names.
void RenameReads(Node& node, const Renames& renames);
// Changes the names wherever the graph defines, reads or describes them, on the same condition.
void RenameValues(Graph& graph, const Renames& renames);
// Renames each value of a subgraph that has the name of a value in a graph around it. After this,
// a name means one value wherever it is visible. Returns the names that are then in use.
UniqueNames RenameShadowingValues(Graph& graph);

}  // namespace sard::ir
