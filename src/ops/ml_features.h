// The operators of ai.onnx.ml that prepare numeric features. Features lie along the last axis.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct ArrayFeatureExtractor {
  static Schema Describe();
  static ArrayFeatureExtractor Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const;
};

struct Binarizer {
  float threshold;

  static Schema Describe();
  static Binarizer Parse(const OpNode& node) { return {node.Float("threshold")}; }
  void Infer(ShapeContext& ctx) const { ctx.CopyDims(0, 0); }
};

struct FeatureVectorizer {
  // Each input is cut or padded to its width. If there are none, each keeps its own.
  std::vector<int64_t> widths;

  static Schema Describe();
  static FeatureVectorizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Imputer {
  Tensor missing;       // One float or int64.
  Tensor replacements;  // One for all features, or one for each.

  static Schema Describe();
  static Imputer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Normalizer {
  enum class Norm { kMax, kL1, kL2 };

  Norm norm;

  static Schema Describe();
  static Normalizer Parse(const OpNode& node) {
    return {static_cast<Norm>(node.Choice("norm", {"MAX", "L1", "L2"}))};
  }
  void Infer(ShapeContext& ctx) const;
};

struct Scaler {
  // Each has one for all features, or one for each.
  std::vector<float> offsets;
  std::vector<float> scales;

  static Schema Describe();
  static Scaler Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using MlFeatureOps =
    OpList<ArrayFeatureExtractor, Binarizer, FeatureVectorizer, Imputer, Normalizer, Scaler>;

}  // namespace sard::ops
