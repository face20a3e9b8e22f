// Operators that combine or rank the elements along axes.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct Reduce {
  enum class Fn { kL1, kL2, kLogSum, kLogSumExp, kMax, kMean, kMin, kProd, kSum, kSumSquare };

  Fn fn;
  std::vector<int64_t> axes;  // In newer opsets this is empty, and they are the optional input 1.
  bool keepdims;
  bool noop_with_empty_axes;

  static std::vector<Schema> Describe();
  static Reduce Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // `shape` with 1 at each reduced axis. `axes_input` is input 1, or null.
  Shape KeptShape(const Shape& shape, const Tensor* axes_input) const;
};

// ArgMax and ArgMin.
struct ArgReduce {
  bool largest;
  int64_t axis;
  bool keepdims;
  bool select_last_index;

  static std::vector<Schema> Describe();
  static ArgReduce Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// CumSum and CumProd. The axis is input 1.
struct Cumulative {
  bool multiplies;
  bool exclusive;
  bool reverse;

  static std::vector<Schema> Describe();
  static Cumulative Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct LogCumSumExp {
  int64_t axis;

  static Schema Describe();
  static LogCumSumExp Parse(const OpNode& node) { return {node.Int("axis")}; }
  void Infer(ShapeContext& ctx) const;
};

struct TopK {
  std::optional<int64_t> k;  // Since opset 10 it is input 1.
  int64_t axis;
  bool largest;

  static Schema Describe();
  static TopK Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

using ReduceOps = OpList<Reduce, ArgReduce, Cumulative, LogCumSumExp, TopK>;

}  // namespace sard::ops
