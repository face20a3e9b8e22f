// Operators whose output sizes depend on the data. Their kernels allocate those outputs.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct NonZero {
  static Schema Describe();
  static NonZero Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct Compress {
  std::optional<int64_t> axis;  // Without one, the input is flattened.

  static Schema Describe();
  static Compress Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Unique {
  std::optional<int64_t> axis;  // Without one, the input is flattened.
  bool sorted;

  static Schema Describe();
  static Unique Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct NonMaxSuppression {
  bool centered;  // A box is its centre and its sizes, rather than two opposite corners.

  static Schema Describe();
  static NonMaxSuppression Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using SelectionOps = OpList<NonZero, Compress, Unique, NonMaxSuppression>;

}  // namespace sard::ops
