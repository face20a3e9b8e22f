// Convolutions.
#pragma once

#include "ops/window.h"

namespace sard::ops {

// X is [batch, channels, spatial...], W is [maps, channels / group, kernel...], B is [maps].
struct Conv {
  Window window;
  int64_t group;

  static Schema Describe();
  static Conv Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // From the whole shapes of X and W.
  WindowGeometry Resolve(const Shape& x, const Shape& w) const {
    return window.Resolve(SpatialSizes(x), SpatialSizes(w));
  }
};

// W is [channels, maps / group, kernel...]. Input position i and tap k add to output position
// i * stride + k * dilation - pad_begin.
struct ConvTranspose {
  Window window;
  int64_t group;
  std::vector<int64_t> output_padding;
  std::vector<int64_t> output_shape;

  static Schema Describe();
  static ConvTranspose Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // From the whole shapes of X and W. The pads are what is cut from the full result. One at the end
  // is negative where the output reaches past that, as it does with `output_padding`.
  WindowGeometry Resolve(const Shape& x, const Shape& w) const;
};

struct ConvInteger {
  Conv conv;

  static Schema Describe();
  static ConvInteger Parse(const OpNode& node) { return {Conv::Parse(node)}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return conv.Flops(ctx); }
};

struct QLinearConv {
  enum Inputs { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };

  Conv conv;

  static Schema Describe();
  static QLinearConv Parse(const OpNode& node) { return {Conv::Parse(node)}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct DeformConv {
  enum Inputs { kX, kW, kOffset, kBias, kMask };

  Conv conv;
  int64_t offset_group;

  static Schema Describe();
  static DeformConv Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return conv.Flops(ctx); }
};

struct CausalConvWithState {
  bool silu;
  int64_t dilation;

  static Schema Describe();
  static CausalConvWithState Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct Col2Im {
  Window window;  // Its kernel is input 2.

  static Schema Describe();
  static Col2Im Parse(const OpNode& node) { return {Window::Parse(node)}; }
  void Infer(ShapeContext& ctx) const;
};

using ConvOps =
    OpList<Conv, ConvTranspose, ConvInteger, QLinearConv, DeformConv, CausalConvWithState, Col2Im>;

}  // namespace sard::ops
