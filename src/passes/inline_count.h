// What inlining would cost, found without doing it.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "sard/limits.h"
#include "sard/model.h"

namespace sard::passes {

// Throws if inlining would recurse, nest too deeply or make too many nodes in all. `callee` gives
// the function that would replace a node, or null. This reads each function once.
void CheckInliningCost(const std::vector<const std::vector<Node>*>& roots,
                       FunctionRef<const Function*(const Node&)> callee, const Limits& limits);

}  // namespace sard::passes
