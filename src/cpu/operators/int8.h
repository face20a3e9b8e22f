// The operators on quantised bytes that the cpu back end's rewrites bring in.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/operators/fused.h"
#include "ops/reduce.h"

namespace sard::cpu {

inline bool IsByte(ElementType type) { return type == kInt8 || type == kUInt8; }

// The one scale and zero point of a tensor of bytes.
struct ByteScale {
  ElementType type;
  float scale;
  int zero;

  bool operator==(const ByteScale&) const = default;
};

// A product of bytes with constant bytes, both less their zero points, and what then happens to it.
// Each optional part needs those above it.
struct Int8Product {
  // These have the places that they have in the products of floats, whose shape rules serve here.
  enum Inputs { kX, kWeights, kAddend = FusedConv::kAddend, kXZero, kXScale, kNumInputs };

  // The result is dequantised, added to an addend of bytes if there is one, clamped, and quantised.
  struct Residual {
    std::optional<ByteScale> addend;
    simd::Activation clamp;
    ByteScale output;
  };

  // With this it is a channels-last convolution. Without, x is [..., depth].
  std::optional<ops::Conv> conv;
  bool transposed = false;        // Whether a matrix of weights is [columns, depth].
  std::vector<int> weight_zeros;  // These lists have an entry for each column.

  // The result is float: activation(sum * scales * input kXScale + bias + addend).
  std::vector<double> scales;
  std::vector<double> bias;
  simd::Activation activation = {};
  // That is quantised. It then has no addend, and its activation is a clamp.
  std::optional<ByteScale> output;
  std::optional<Residual> residual;

  int64_t columns() const { return std::ssize(weight_zeros); }
  ElementType OutputType() const;
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// MaxPool on channels-last bytes.
struct Int8MaxPool {
  ChannelsLast<ops::Pool> pool;

  void Infer(ShapeContext& ctx) const;
};

// Any function of one byte. Signed bytes go by their bits.
struct Int8Lookup {
  ElementType type;
  std::array<uint8_t, 256> table;

  void Infer(ShapeContext& ctx) const;
};

// A chain that dequantises some inputs, which have the result's shape, or quantises its result.
struct Int8Chain {
  Chain chain;
  std::array<std::optional<ByteScale>, Chain::kMaxInputs> inputs = {};
  std::optional<ByteScale> output = {};

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return chain.Flops(ctx); }
};

// The float mean of each channel of a channels-last image of bytes.
struct Int8Mean {
  ops::Reduce reduce;
  ByteScale input;

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return reduce.Flops(ctx); }
};

}  // namespace sard::cpu
