// Matrix products.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/operator.h"

namespace sard::ops {

struct MatMul {
  static Schema Describe();
  static MatMul Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// alpha * A * B + beta * C. C may be left out, and is not read if beta is 0.
struct Gemm {
  float alpha;
  float beta;
  bool transpose_a;
  bool transpose_b;
  bool broadcasts;  // Before opset 7, C has the output's shape unless the node says otherwise.
  bool any_rank;    // From opset 29, A need not be a matrix.

  static Schema Describe();
  static Gemm Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Multiplies each row by the matrices that its indices choose from a stack.
struct GroupedMatMul {
  enum Inputs { kRows, kWeights, kIndices, kBias };

  bool transpose_weights;

  static Schema Describe();
  static GroupedMatMul Parse(const OpNode& node) { return {node.Int("transB") != 0}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return MatMul().Flops(ctx); }
};

// Here and in QLinearMatMul, a scale or zero point is one number, or one for each row of A or each
// column of B.
struct MatMulInteger {
  static Schema Describe();
  static MatMulInteger Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return MatMul().Flops(ctx); }
};

struct QLinearMatMul {
  enum Inputs { kA, kAScale, kAZero, kB, kBScale, kBZero, kYScale, kYZero };

  static Schema Describe();
  static QLinearMatMul Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return MatMul().Flops(ctx); }
};

struct Einsum {
  // One character for each axis. Those that an ellipsis stands for have codes from 128 up.
  struct Labels {
    std::vector<std::string> inputs;
    std::string output;

    // For each input, the labels that are still needed once it is multiplied with those before it.
    std::vector<std::string> Kept() const;
  };

  // Letters, with one '.' for an ellipsis. The output's term is spelled out even if it was implied.
  std::vector<std::string> input_terms;
  std::string output_term;

  static Schema Describe();
  static Einsum Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // Throws if an input's rank does not suit its term.
  Labels Label(const std::vector<int>& ranks) const;
};

using MatMulOps = OpList<MatMul, Gemm, GroupedMatMul, MatMulInteger, QLinearMatMul, Einsum>;

}  // namespace sard::ops
