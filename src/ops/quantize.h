// Linear quantisation. Inputs 1 and 2 are the scale and the optional zero point.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// Which elements share a scale. If there is only one scale, all do, whatever this says.
struct Granularity {
  int64_t axis;
  int64_t block_size;  // 0 for one scale at each place along the axis.
};

struct QuantizeLinear {
  Granularity granularity;
  ElementType output_type;  // kUndefined for that of the zero point, or else uint8.
  ElementType precision;    // Of the division. kUndefined for that of the scale.
  bool saturate;

  static Schema Describe();
  static QuantizeLinear Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct DequantizeLinear {
  Granularity granularity;
  ElementType output_type;  // kUndefined for that of the scale.

  static Schema Describe();
  static DequantizeLinear Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct DynamicQuantizeLinear {
  static Schema Describe();
  static DynamicQuantizeLinear Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

using QuantizeOps = OpList<QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear>;

}  // namespace sard::ops
