// What a shape rule may ask and tell of symbolic sizes, beyond their own bounds.
#pragma once

#include <cstdint>

#include "sard/shape_context.h"

namespace sard::ops {

// That `value` is from `low` to `high`.
struct Bound {
  Dim value;
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  bool operator==(const Bound&) const = default;
};

// What a ShapeContext that sees a whole graph can also do.
class SizeReasoning {
 public:
  SizeReasoning() = default;
  SizeReasoning(const SizeReasoning&) = delete;
  SizeReasoning& operator=(const SizeReasoning&) = delete;
  virtual ~SizeReasoning() = default;

  virtual bool IsSizeOfAxis(const Dim& value) const = 0;
  virtual bool Assume(const Bound& bound) const = 0;
  virtual void NoteEqual(const Dim& a, const Dim& b) const = 0;
};

// Whether the value is surely not negative. The length of an axis is not, whatever its expression.
bool IsNatural(const ShapeContext& ctx, const Dim& value);
// Whether a rule may rely on the bound: it is sure, or whoever asked for the shapes answers for it.
bool MayRelyOn(const ShapeContext& ctx, const Bound& bound);
// For two sizes that the node fails without being equal. False if they surely differ.
bool RequireEqual(const ShapeContext& ctx, const Dim& a, const Dim& b);

}  // namespace sard::ops
