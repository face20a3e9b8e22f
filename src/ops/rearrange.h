// Data movement that is particular to images, matrices and batches of sequences.
#pragma once

#include "ops/movement.h"

namespace sard::ops {

struct DepthToSpace {
  int64_t block;
  bool channel_first;  // The mode "CRD": the channels of one block are neighbours.

  static Schema Describe();
  static DepthToSpace Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  StridedView View(const Shape& input) const;
};

struct SpaceToDepth {
  int64_t block;
  bool channel_first;

  static Schema Describe();
  static SpaceToDepth Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  StridedView View(const Shape& input) const;
};

struct Trilu {
  bool upper;

  static Schema Describe();
  static Trilu Parse(const OpNode& node) { return {node.Int("upper") != 0}; }
  void Infer(ShapeContext& ctx) const;
};

struct ReverseSequence {
  int batch_axis;  // 0 or 1. Time runs along the other.

  static Schema Describe();
  static ReverseSequence Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct CenterCropPad {
  IntsAttribute axes;

  static Schema Describe();
  static CenterCropPad Parse(const OpNode& node) { return {FindInts(node, "axes")}; }
  void Infer(ShapeContext& ctx) const;
};

using RearrangeOps = OpList<DepthToSpace, SpaceToDepth, Trilu, ReverseSequence, CenterCropPad>;

}  // namespace sard::ops
