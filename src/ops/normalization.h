// Normalisation.
#pragma once

#include <vector>

#include "ops/operator.h"

namespace sard::ops {

struct BatchNormalization {
  enum Inputs { kX, kScale, kBias, kMean, kVariance };

  float epsilon;
  float momentum;
  bool training;     // Uses the batch's own statistics.
  bool per_channel;  // Otherwise, the parameters have the shape of one whole sample.

  static Schema Describe();
  static BatchNormalization Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct InstanceNormalization {
  float epsilon;

  static Schema Describe();
  static InstanceNormalization Parse(const OpNode& node) { return {node.Float("epsilon")}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// All axes from `axis` onwards form one row. The scale and bias broadcast to X.
struct LayerNormalization {
  int64_t axis;
  float epsilon;
  ElementType stash_type;  // The type of the optional outputs.

  static Schema Describe();
  static LayerNormalization Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Rows and scale are as in LayerNormalization. The output has the scale's type.
struct RMSNormalization {
  int64_t axis;
  float epsilon;

  static Schema Describe();
  static RMSNormalization Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct GroupNormalization {
  int64_t num_groups;
  float epsilon;
  bool per_channel;  // Before opset 21, there is one scale and bias for each group.

  static Schema Describe();
  static GroupNormalization Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct LpNormalization {
  int64_t axis;
  int64_t p;  // 1 or 2.

  static Schema Describe();
  static LpNormalization Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct MeanVarianceNormalization {
  std::vector<int64_t> axes;  // None means all.
  float epsilon;              // It is added to the deviation, not the variance.

  static Schema Describe();
  static MeanVarianceNormalization Parse(const OpNode& node) {
    return {node.Ints("axes"), node.Float("epsilon", 1e-9F)};
  }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Channel c is divided by a power of the squares of channels c - (size - 1) / 2 to c + size / 2.
struct LRN {
  int64_t size;
  float alpha;
  float beta;
  float bias;

  static Schema Describe();
  static LRN Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

using NormalizationOps =
    OpList<BatchNormalization, InstanceNormalization, LayerNormalization, RMSNormalization,
           GroupNormalization, LpNormalization, MeanVarianceNormalization, LRN>;

}  // namespace sard::ops
