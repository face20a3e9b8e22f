// What passes need to know of values, beyond what a Scope tells it.
#pragma once

#include <string>
#include <vector>

#include "analysis/inference.h"

namespace sard::passes {

// For two facts about one value: adds to `known` what `other` says better, and returns whether
// there was any. A tie keeps the symbol in `known`, as the facts of other values may refer to it.
bool Refine(analysis::Fact& known, const analysis::Fact& other);

// The inference of a node's subgraphs, made beside `scope`.
class SubgraphProbe {
 public:
  SubgraphProbe(const Node& node, const analysis::Scope& scope);
  SubgraphProbe(const SubgraphProbe&) = delete;
  SubgraphProbe& operator=(const SubgraphProbe&) = delete;

  // Null if the subgraph was not inferred.
  const analysis::Scope* ScopeOf(const Graph& subgraph) const;
  // The types that the node passes. Those that a subgraph declares often hold for a loop's first
  // turn alone.
  std::vector<ValueType> InputTypes(const Graph& subgraph) const;

 private:
  analysis::Environment environment_;
  analysis::Scope probe_;
  bool is_sound_ = false;
};

}  // namespace sard::passes
