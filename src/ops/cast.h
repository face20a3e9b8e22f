// Changes of element type.
#pragma once

#include "ops/operator.h"
#include "tensor/convert.h"

namespace sard::ops {

// Cast and CastLike.
struct Cast {
  ElementType to;  // kUndefined for CastLike, which takes the type of input 1.
  CastOptions options;

  static std::vector<Schema> Describe();
  static Cast Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct BitCast {
  ElementType to;

  static Schema Describe();
  static BitCast Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using CastOps = OpList<Cast, BitCast>;

}  // namespace sard::ops
