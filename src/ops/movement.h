// Operators that rearrange, join, cut, repeat or pad tensors without reading their elements.
#pragma once

#include "ops/int_lists.h"
#include "ops/operator.h"
#include "tensor/index.h"

namespace sard::ops {

// In row-major order over `extent`, the output's elements are those of the input at
// offset + dot(index, strides). These are the arguments of CopyStrided.
struct StridedView {
  int64_t offset = 0;
  Shape extent;
  Shape strides;
};

// Sets the values of an output to that view of the values of input 0, if they are known.
void PropagateView(ShapeContext& ctx, int output, const StridedView& view);

struct Transpose {
  std::vector<int64_t> perm;  // If empty, the axes are reversed.

  static Schema Describe();
  static Transpose Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  // The input's axis that becomes this axis of the output.
  int SourceAxis(int axis, int rank) const {
    return perm.empty() ? rank - 1 - axis : static_cast<int>(perm[axis]);
  }
  StridedView View(const Shape& input) const;
};

struct Concat {
  int64_t axis;

  static Schema Describe();
  static Concat Parse(const OpNode& node) { return {node.Int("axis", 1)}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct Split {
  int64_t axis;
  IntsAttribute sizes;  // Input 1 from opset 13. With neither, the parts are equal.
  int num_parts;
  bool last_may_be_smaller;

  static Schema Describe();
  static Split Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  // How much of an axis of size `length` a part takes, even one whose output is left out.
  int64_t PartSize(int part, int64_t length, const Tensor* sizes_input) const;
};

struct Slice {
  // Inputs 1, 2 and 3 from opset 10. Input 4 has the steps.
  IntsAttribute starts;
  IntsAttribute ends;
  IntsAttribute axes;

  static Schema Describe();
  static Slice Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  // `output` is the shape that the rule gave. Each tensor is null if the node has no such input.
  StridedView View(const Shape& input, const Shape& output, const Tensor* starts_input,
                   const Tensor* axes_input, const Tensor* steps_input) const;
};

struct Expand {
  static Schema Describe();
  static Expand Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  static StridedView View(const Shape& input, const Shape& output) {
    return {0, output, BroadcastStrides(input, output.rank())};
  }
};

struct Tile {
  bool one_axis;  // In opset 1, input 1 is a single count and input 2 is its axis.

  static Schema Describe();
  static Tile Parse(const OpNode& node) { return {node.version() < 6}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  // Its extent has up to two axes for each of the output's.
  static StridedView View(const Shape& input, const Shape& output);
};

// A negative amount crops. The modes that repeat elements see only what cropping leaves.
struct Pad {
  enum class Mode { kConstant, kReflect, kEdge, kWrap };

  // One entry for each axis of the input.
  struct Amounts {
    Shape before;
    Shape after;
  };

  Mode mode;
  IntsAttribute pads;  // Input 1 from opset 11. Input 3, if present, lists their axes.
  float value;         // Input 2 from opset 11, and then this is 0.

  static Schema Describe();
  static Pad Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // For inputs that the rule has checked. Each tensor is null if the node has no such input.
  Amounts AmountsFor(int rank, const Tensor* pads_input, const Tensor* axes_input) const;
};

using MovementOps = OpList<Transpose, Concat, Split, Slice, Expand, Tile, Pad>;

}  // namespace sard::ops
