// Resize, and Upsample, which it replaced.
#pragma once

#include <vector>

#include "ops/operator.h"

namespace sard::ops {

struct Resize {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class Coordinates {
    kHalfPixel,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kCropAndResize,
    kHalfPixelSymmetric,
    kHalfPixelForNearest,
  };
  // kByScale is that of opset 10 and before: up when shrinking, and down when growing.
  enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil, kByScale };
  enum class AspectRatio { kStretch, kNotLarger, kNotSmaller };

  // How one axis is resized.
  struct Axis {
    int64_t input;
    int64_t output;
    // The scale. As a fraction, a ratio of sizes puts samples exactly on pixels and ties.
    double numerator = 1;
    double denominator = 1;
    double extent;  // The output's size before rounding.
    double roi_start = 0;
    double roi_end = 1;
  };

  // Along one axis, output position i is the sum over k < width of
  // weights[i * width + k] * input[indices[i * width + k]]. All indices are inside the input.
  struct Taps {
    int64_t width = 1;
    std::vector<int64_t> indices;
    std::vector<double> weights;
    std::vector<int64_t> outside;  // The positions that get `extrapolation_value` instead.
    bool is_identity = false;
  };

  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kAsymmetric;
  Rounding rounding = Rounding::kByScale;
  AspectRatio aspect_ratio = AspectRatio::kStretch;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = 0;
  float extrapolation_value = 0;
  std::vector<int64_t> axes = {};        // None means all.
  std::vector<float> fixed_scales = {};  // From the attributes of the old Upsample.
  // Where the inputs are. One that this version lacks has an index past the last input.
  int roi_input = 3;
  int scales_input = 1;
  int sizes_input = 3;

  static std::vector<Schema> Describe();
  static Resize Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // One entry for each axis of X, from inputs that the shape rule has accepted. Null stands for an
  // input that is left out.
  std::vector<Axis> Resolve(const Shape& x, const Tensor* roi, const Tensor* scales,
                            const Tensor* sizes) const;
  // For an axis whose output is not empty.
  Taps TapsAlong(const Axis& axis) const;
};

// Keys' cubic filter with coefficient `a`, at this distance from its centre.
double CubicWeight(double distance, double a);

using ResizeOps = OpList<Resize>;

}  // namespace sard::ops
