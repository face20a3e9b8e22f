// The elements of small tensors, which shapes may depend on.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/inference.h"

namespace sard::analysis {

// It shares the tensor's data, and reads it only if it is a few integers.
Fact ConstantFact(StoredTensor tensor);
// `values` are the elements that a propagation rule gave. If all are numbers, this is a constant.
Fact PropagatedFact(ValueType type, std::optional<Dims> values);
// The fact's elements, unless they are unknown, faulty or too many for a shape rule to want.
std::optional<Tensor> ReadConstant(const Fact& fact);

// Computes the outputs of a node whose inputs are small constants, if that is little work.
// `inputs` has a null for each that is left out, and `ctx` has been through the shape rule.
std::optional<std::vector<Fact>> Fold(const ops::Operator& op, const ShapeContext& ctx,
                                      std::span<const Fact* const> inputs);

}  // namespace sard::analysis
