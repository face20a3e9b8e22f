// What the propagation rules of arithmetic operators share.
#pragma once

#include <optional>

#include "sard/shape_context.h"

namespace sard::ops {

// Propagation rules make no longer list of values than this.
inline constexpr int64_t kMaxPropagated = 64;

// The shape of output 0, if it is a small integer or bool tensor.
std::optional<Shape> PropagatedShape(const ShapeContext& ctx);

// The elements of the input, repeated to fill `shape`. Unknowns stand for those that are not known.
Dims BroadcastValues(ShapeContext& ctx, int input, const Shape& shape);

// Sets the elements of output 0, but forgets each one that its element type might wrap.
void SetFittingValues(ShapeContext& ctx, Dims values);

// Integer division, which rounds towards 0.
Dim TruncatedQuotient(const ShapeContext& ctx, const Dim& a, const Dim& b);

// 1 or 0 if one of the two is sure, and otherwise an unknown that is one of them.
Dim Truth(bool surely_true, bool surely_false);

}  // namespace sard::ops
