// com.microsoft's Inverse, which PyTorch's exporter writes for torch.inverse.
#pragma once

#include "ops/contrib.h"

namespace sard::ops {

struct Inverse {
  static Schema Describe() {
    return ContribSchema("Inverse", "The inverse of each square matrix in the last two axes.")
        .Input("X", "T")
        .Output("Y", "T")
        .Allow("T", kFloatTypes);
  }
  static Inverse Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const {
    if (!ctx.HasRank(0)) return;
    CheckLeastRank(ctx, 0, 2);
    ctx.Unify(ctx.Input(0).dim(-2), ctx.Input(0).dim(-1), "the numbers of rows and columns");
    ctx.CopyDims(0, 0);
  }
  Dim Flops(const ShapeContext& ctx) const {
    return 2 * ElementsFrom(ctx.Input(0)) * SizeOfAxis(ctx.Input(0), -1);
  }
};

using InverseOps = OpList<Inverse>;

}  // namespace sard::ops
