// Operators that make a tensor from a description of it.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct ConstantOfShape {
  Tensor value;  // One element.

  static Schema Describe();
  static ConstantOfShape Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& /*ctx*/) const { return 0; }
};

struct Range {
  static Schema Describe();
  static Range Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct EyeLike {
  ElementType type;  // kUndefined for that of the input.
  int64_t diagonal;  // Above the main one if it is positive.

  static Schema Describe();
  static EyeLike Parse(const OpNode& node) { return {node.Type("dtype"), node.Int("k")}; }
  void Infer(ShapeContext& ctx) const;
};

struct OneHot {
  int64_t axis;
  bool wraps;  // Since opset 11, a negative index counts from the end.

  static Schema Describe();
  static OneHot Parse(const OpNode& node) { return {node.Int("axis"), node.version() >= 11}; }
  void Infer(ShapeContext& ctx) const;
};

using GeneratorOps = OpList<ConstantOfShape, Range, EyeLike, OneHot>;

}  // namespace sard::ops
