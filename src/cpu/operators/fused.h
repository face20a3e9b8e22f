// The operators that the cpu back end's rewrites bring in. All work on float.
#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "cpu/matrix/coding.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "simd/elementwise.h"

namespace sard::cpu {

// The permutations between [batch, channels, spatial...] and [batch, spatial..., channels].
std::vector<int64_t> ToChannelsLast(int rank);
std::vector<int64_t> ToChannelsFirst(int rank);
// The spatial sizes of a channels-last shape.
inline Shape ImageSizes(const Shape& shape) { return shape.Slice(1, shape.rank() - 1); }

// The transposition back to ONNX's layout. It differs from Transpose only in that the layout pass
// pushes it forwards.
struct ChannelsFirst {
  void Infer(ShapeContext& ctx) const;
};

// Calls a shape rule of ONNX's layout on a node whose input 0 and output 0 are channels-last.
void InferChannelsLast(ShapeContext& ctx, FunctionRef<void(ShapeContext&)> rule);

template <class Op>
struct ChannelsLast {
  Op op;
  void Infer(ShapeContext& ctx) const {
    InferChannelsLast(ctx, [&](ShapeContext& turned) { op.Infer(turned); });
  }
};

struct FusedConvTranspose : ChannelsLast<ops::ConvTranspose> {
  Dim Flops(const ShapeContext& ctx) const;
};

// activation(Conv(x) + bias + addend), channels-last, with constant weights.
struct FusedConv {
  // A plain 1x1 convolution may have a gate: a factor for each image and channel of x.
  enum Inputs {
    kX,
    kWeights,
    kBias,
    kAddend,
    kExpansionWeights,
    kExpansionBias,
    kGate,
    kNumInputs
  };

  ops::Conv conv;
  bool depthwise = false;
  simd::Activation activation = {};
  // If set, x first goes through a 1x1 convolution with this activation, as in an inverted residual
  // block. That result, the block's largest, is never stored whole.
  std::optional<simd::Activation> expansion = {};
  bool may_round = false;  // Whether x and the weights may be rounded to bfloat16.

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// activation(x * weights + bias + addend), for x of [..., depth] and a constant matrix.
struct FusedGemm {
  // With kEnds, x is [batch, positions, depth], and nothing reads a sample's results from the last
  // of its KeyEnds on. Those are then zeros.
  enum Inputs { kX, kWeights, kBias, kAddend, kScales, kZeroPoints, kEnds, kNumInputs };

  bool transposed = false;  // Whether the weights are [columns, depth].
  simd::Activation activation = {};
  std::optional<Coding> coding = {};  // Set if the weights are narrower than float.
  // Whether x may be rounded: to int8 if the weights are codes, and otherwise, as may the weights,
  // to bfloat16.
  bool may_round = false;

  // With its inputs from `first` on, but for x.
  Dims OutputDims(ShapeContext& ctx, int first = 0) const;
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Products of one x, as for queries, keys and values, in one step. Each part has a FusedGemm's
// inputs in turn, but no addend, and only the first has x and ends. Their weights are all floats,
// or none.
struct JoinedGemm {
  static constexpr int kMostParts = 3;

  std::vector<FusedGemm> parts;
  // Then there are two parts, and the one output is the product of theirs.
  bool is_gated = false;

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Elementwise operations on inputs that broadcast together, done block by block in the cache.
struct Chain {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxSteps = 16;

  // An operand is an input's index, or kMaxInputs plus an earlier step's. The last is the result.
  struct Step {
    int a;
    int b = -1;  // With one, the step is `arithmetic`, and otherwise `activation`.
    simd::Arithmetic arithmetic = {};
    simd::Activation activation = {};
  };
  std::vector<Step> steps;

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Whether the window is 3x3, with no stride or dilation, as Winograd's F(4x4, 3x3) needs.
bool HasWinogradWindow(const ops::Conv& conv, const std::vector<int64_t>& weight_dims);

}  // namespace sard::cpu
