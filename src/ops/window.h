// The window that slides over an image in convolution and pooling.
#pragma once

#include <optional>
#include <vector>

#include "ops/operator.h"

namespace sard::ops {

// A window placed on concrete sizes. Each member has one entry for each spatial axis.
struct WindowGeometry {
  Shape input;
  Shape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_begin;
  Shape pads_end;  // In ceil mode, the last window may reach past these.

  int rank() const { return input.rank(); }
};

struct Window {
  enum class AutoPad { kNotSet, kSameUpper, kSameLower, kValid };

  // A list is empty if the node leaves it out.
  std::vector<int64_t> kernel_shape;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;  // All beginnings, then all ends. Empty unless `auto_pad` is kNotSet.
  AutoPad auto_pad = AutoPad::kNotSet;
  bool ceil_mode = false;  // False unless `auto_pad` is kNotSet.

  static Window Parse(const OpNode& node);
  // Reads a list of sizes, none of which may be below `least` or so large that products overflow.
  static std::vector<int64_t> ParseSizes(const OpNode& node, std::string_view name, int64_t least);

  int64_t stride(int axis) const { return strides.empty() ? 1 : strides[axis]; }
  int64_t dilation(int axis) const { return dilations.empty() ? 1 : dilations[axis]; }
  int64_t pad_begin(int axis) const { return pads.empty() ? 0 : pads[axis]; }
  int64_t pad_end(int axis) const { return pads.empty() ? 0 : pads[pads.size() / 2 + axis]; }
  bool pads_to_same() const {
    return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower;
  }
  // The number of spatial axes, if an attribute tells it.
  std::optional<int> rank() const;
  // The same, if one of these inputs of shape [_, _, spatial...] does. Checks that all agree.
  std::optional<int> SpatialRank(const ShapeContext& ctx, std::initializer_list<int> inputs) const;

  // The distance from the window's first element to just past its last.
  Dim Span(int axis, const Dim& kernel) const;
  // How many windows fit along one spatial axis. Throws if the formula gives less than `least`.
  Dim OutputSize(int axis, const Dim& input, const Dim& kernel, int least = 1) const;
  // The size of the image that `count` windows cover, padding included.
  Dim Coverage(int axis, const Dim& count, const Dim& kernel) const;
  // For spatial sizes that the shape rule has accepted. It allocates nothing at ordinary ranks.
  WindowGeometry Resolve(const Shape& input, const Shape& kernel) const;
};

// The sizes after the batch and channel axes.
inline Shape SpatialSizes(const Shape& shape) { return shape.Slice(2, shape.rank()); }

}  // namespace sard::ops
