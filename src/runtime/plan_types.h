#pragma once

#include <span>
#include <vector>

#include "runtime/plan.h"

namespace sard::runtime {

// The types of a plan's outputs by the shape rules alone, for a subgraph that is not going to run.
// `captures` has one value for each of `plan.captures`.
std::vector<ValueType> InferOutputs(const Plan& plan, const std::vector<ValueType>& inputs,
                                    std::span<const Value* const> captures);

}  // namespace sard::runtime
