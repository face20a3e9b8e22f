// Operators that read or write at positions which another tensor gives. A negative index counts
// from the end, and one that is out of range is a RunError.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// How an update is combined with the element that it lands on.
enum class ScatterReduction { kNone, kAdd, kMul, kMax, kMin, kMean };

struct Gather {
  int64_t axis;

  static Schema Describe();
  static Gather Parse(const OpNode& node) { return {node.Int("axis")}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct GatherElements {
  int64_t axis;

  static Schema Describe();
  static GatherElements Parse(const OpNode& node) { return {node.Int("axis")}; }
  void Infer(ShapeContext& ctx) const;
};

struct GatherND {
  int64_t batch_dims;

  static Schema Describe();
  static GatherND Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

// Also Scatter, its earlier name.
struct ScatterElements {
  int64_t axis;
  ScatterReduction reduction;

  static std::vector<Schema> Describe();
  static ScatterElements Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct ScatterND {
  ScatterReduction reduction;

  static Schema Describe();
  static ScatterND Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct TensorScatter {
  int64_t axis;
  bool circular;

  static Schema Describe();
  static TensorScatter Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using IndexingOps =
    OpList<Gather, GatherElements, GatherND, ScatterElements, ScatterND, TensorScatter>;

}  // namespace sard::ops
