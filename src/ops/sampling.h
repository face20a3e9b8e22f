// Reading an image at places that another input gives.
#pragma once

#include "ops/resize.h"

namespace sard::ops {

struct GridSample {
  using Mode = Resize::Mode;
  enum class Padding { kZeros, kBorder, kReflection };

  Mode mode;
  Padding padding;
  bool align_corners;

  static Schema Describe();
  static GridSample Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct AffineGrid {
  bool align_corners;

  static Schema Describe();
  static AffineGrid Parse(const OpNode& node) { return {node.Int("align_corners") != 0}; }
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct RoiAlign {
  bool takes_maximum;
  bool half_pixel;  // Otherwise, boxes are not shifted, and are at least one pixel wide and high.
  int64_t height;
  int64_t width;
  int64_t sampling_ratio;  // Samples along each side of a bin. 0 means about one for each pixel.
  float spatial_scale;

  static Schema Describe();
  static RoiAlign Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct MaxRoiPool {
  int64_t height;
  int64_t width;
  float spatial_scale;

  static Schema Describe();
  static MaxRoiPool Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using SamplingOps = OpList<GridSample, AffineGrid, RoiAlign, MaxRoiPool>;

}  // namespace sard::ops
