// Putting nodes that were written elsewhere into a model, under names that clash with none.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "sard/schema.h"

namespace sard::passes {

class NamePool {
 public:
  // Takes note of the names of all values and nodes, in subgraphs and functions too.
  explicit NamePool(const Model& model);

  // `wanted`, or that with a number after it.
  std::string Value(std::string wanted) { return Claim(values_, std::move(wanted)); }
  std::string NodeName(std::string wanted) { return Claim(nodes_, std::move(wanted)); }

 private:
  void Note(const Graph& graph);
  void Note(const std::vector<Node>& nodes);
  static std::string Claim(StringMap<int64_t>& taken, std::string wanted);

  // Each name, with the last number that was put after it.
  StringMap<int64_t> values_;
  StringMap<int64_t> nodes_;
};

// Whether an attribute of the node takes its value from the call of a function.
bool HasReferences(const Node& node);

// What new names start with, so that they show which node they came from.
std::string PrefixFor(const Node& node);

// The nodes that do what `call` does. What the function declares of its values goes to `declared`.
std::vector<Node> Instantiate(const Function& function, const Node& call, std::string_view prefix,
                              NamePool& names, std::vector<ValueInfo>& declared);

// The same for an operator's body, in `opset` of the default domain.
std::vector<Node> Instantiate(const Schema::BodyFunction& body, const OpNode& call,
                              std::vector<ValueType> input_types, int64_t opset,
                              std::string_view prefix, NamePool& names);

}  // namespace sard::passes
