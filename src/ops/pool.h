// Pooling.
#pragma once

#include "ops/window.h"

namespace sard::ops {

// MaxPool, AveragePool and LpPool. MaxPool may have a second output, the indices.
struct Pool {
  enum class Kind { kMax, kAverage, kLp };

  Kind kind;
  Window window;
  bool count_include_pad;  // Even then, what ceil mode adds past the padding does not count.
  bool column_major;       // The order of the spatial axes in the indices.
  double p;

  static std::vector<Schema> Describe();
  static Pool Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // From the whole shape of X.
  WindowGeometry Resolve(const Shape& x) const {
    return window.Resolve(SpatialSizes(x), window.kernel_shape);
  }
};

struct GlobalPool {
  using Kind = Pool::Kind;

  Kind kind;
  double p;

  static std::vector<Schema> Describe();
  static GlobalPool Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct MaxUnpool {
  Window window;

  static Schema Describe();
  static MaxUnpool Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // The output's dims without `output_shape`.
  Dims DefaultDims(Dims x) const;
};

using PoolOps = OpList<Pool, GlobalPool, MaxUnpool>;

}  // namespace sard::ops
