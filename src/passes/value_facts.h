// What passes need to know of values, beyond what a Scope tells it.
#pragma once

#include <string>
#include <vector>

#include "analysis/inference.h"

namespace sard::passes {

// For two facts about one value: adds to `known` what `other` says better, and returns whether
// there was any. A tie keeps the symbol in `known`, as the facts of other values may refer to it.
bool Refine(analysis::Fact& known, const analysis::Fact& other);

// By attribute, the types that the node passes to its subgraphs. Those that a subgraph declares
// often hold for a loop's first turn alone.
StringMap<std::vector<ValueType>> SubgraphInputTypes(const Node& node,
                                                     const analysis::Scope& scope);

}  // namespace sard::passes
