// Sizes that a model casts to float, scales, and casts back, followed as far as floats are exact.
#pragma once

#include <memory>
#include <span>

#include "analysis/inference.h"

namespace sard::analysis {

// The elements of output 0, if it is a float tensor that is computed from sizes. For a Cast back to
// integers it sets the values in `ctx` instead. `ctx` has been through the shape rule, and `inputs`
// has a null for each that is left out.
std::shared_ptr<const RealSizes> PropagateReals(const ops::Operator& op, ShapeContext& ctx,
                                                std::span<const Fact* const> inputs);

}  // namespace sard::analysis
