// Operators that move no data: constants, changes of shape, and questions about a shape.
#pragma once

#include <optional>
#include <utility>

#include "ops/int_lists.h"
#include "ops/operator.h"

namespace sard::ops {

struct Constant {
  StoredTensor value;  // Whichever attribute gave it, unless that is a sparse one.
  // A few bytes may stand for gigabytes, so only a run makes it dense.
  std::optional<SparseTensor> sparse = {};

  static Schema Describe();
  static Constant Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext&) const { return 0; }
};

// Output 0 holds the elements of input 0, in the same order.
struct SameElements {
  static constexpr bool kIsView = true;
  void Propagate(ShapeContext& ctx) const;
};

// It takes sequences and optionals too.
struct Identity : SameElements {
  static Schema Describe();
  static Identity Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const { ctx.SetOutput(0, ctx.Input(0)); }
};

struct Reshape : SameElements {
  IntsAttribute shape;  // Input 1 from opset 5.
  bool allow_zero;      // Otherwise a 0 stands for the input's size on that axis.

  static Schema Describe();
  static Reshape Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Flatten : SameElements {
  int64_t axis;

  static Schema Describe();
  static Flatten Parse(const OpNode& node) { return {{}, node.Int("axis")}; }
  void Infer(ShapeContext& ctx) const;
};

struct Squeeze : SameElements {
  IntsAttribute axes;  // Input 1 from opset 13. With neither, every axis of size 1 goes.

  static Schema Describe();
  static Squeeze Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct Unsqueeze : SameElements {
  IntsAttribute axes;  // Input 1 from opset 13.

  static Schema Describe();
  static Unsqueeze Parse(const OpNode& node) { return {{}, FindInts(node, "axes")}; }
  void Infer(ShapeContext& ctx) const;
};

// The operator Shape.
struct ShapeOf {
  int64_t start;
  int64_t end;  // INT64_MAX if the node gives none.

  static Schema Describe();
  static ShapeOf Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext&) const { return 0; }

  // The first axis that it reports, and the one after the last.
  std::pair<int, int> Range(int rank) const;
};

struct Size {
  static Schema Describe();
  static Size Parse(const OpNode&) { return {}; }
  void Infer(ShapeContext& ctx) const { ctx.SetDims(0, {}); }
  void Propagate(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext&) const { return 0; }
};

using ReshapeOps = OpList<Constant, Identity, Reshape, Flatten, Squeeze, Unsqueeze, ShapeOf, Size>;

}  // namespace sard::ops
