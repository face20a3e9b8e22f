// Softmax and its kin.
#pragma once

#include "ops/operator.h"
#include "tensor/index.h"

namespace sard::ops {

struct Softmax {
  enum class Kind { kSoftmax, kLogSoftmax, kHardmax };

  Kind kind;
  int64_t axis;
  bool flattens;  // Before opset 13, all axes from `axis` onwards form one row.

  static std::vector<Schema> Describe() {
    const auto describe = [](std::string_view name, std::string_view doc) -> Schema {
      return Schema(name, {1, 11, 13}, doc)
          .Input("input", "T")
          .Output("output", "T")
          .Mark({"input", "output"}, kDiff, Since(13))
          .Allow("T", kFloatTypes)
          .Allow("T", kBFloat16, Since(13))
          .Attr("axis", 1, Before(13))
          .Attr("axis", -1, Since(13));
    };
    return {describe("Softmax", "Turns each row into probabilities that sum to 1."),
            describe("LogSoftmax", "The logarithm of Softmax."),
            describe("Hardmax", "1 at the first largest element of each row, and 0 elsewhere.")};
  }
  static Softmax Parse(const OpNode& node) {
    const Kind kind = node.op_type() == "Softmax"      ? Kind::kSoftmax
                      : node.op_type() == "LogSoftmax" ? Kind::kLogSoftmax
                                                       : Kind::kHardmax;
    return {.kind = kind, .axis = node.Int("axis"), .flattens = node.version() < 13};
  }
  void Infer(ShapeContext& ctx) const {
    if (ctx.HasRank(0)) ctx.Axis("axis", axis, ctx.Input(0).rank());
    ctx.CopyDims(0, 0);
  }

  // The axes that form one row.
  AxisSplit Rows(const Shape& shape) const {
    const int first = NormalizeAxis(axis, shape.rank());
    return {shape, first, flattens ? shape.rank() : first + 1};
  }
};

using SoftmaxOps = OpList<Softmax>;

}  // namespace sard::ops
