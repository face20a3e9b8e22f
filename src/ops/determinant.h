#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct Det {
  static Schema Describe() {
    return Schema("Det", {11, 22}, "The determinant of each square matrix in the last two axes.")
        .Input("X", "T", kDiff)
        .Output("Y", "T", kDiff)
        .Allow("T", kFloatTypes)
        .Allow("T", kBFloat16, Since(22));
  }
  static Det Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const {
    if (!ctx.HasRank(0)) return;
    const ValueType& x = ctx.Input(0);
    if (x.rank() < 2) {
      Fail<ShapeError>("{} is no matrix. Give it the shape [..., n, n].", ctx.DescribeInput(0));
    }
    ctx.Unify(x.dim(-2), x.dim(-1), "the numbers of rows and columns");
    ctx.SetDims(0, {x.dims().begin(), x.dims().end() - 2});
  }
};

using DeterminantOps = OpList<Det>;

}  // namespace sard::ops
