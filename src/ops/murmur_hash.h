// com.microsoft's MurmurHash3, with which skl2onnx writes feature hashing.
#pragma once

#include "ops/contrib.h"

namespace sard::ops {

struct MurmurHash3 {
  uint32_t seed;
  bool is_unsigned;

  static Schema Describe() {
    return ContribSchema("MurmurHash3", "The 32-bit MurmurHash3 of the bytes of each element.")
        .Input("X", "T1")
        .Output("Y", "T2")
        .Allow("T1", {kInt32, kUInt32, kInt64, kUInt64, kFloat32, kFloat64, kString})
        .Allow("T2", {kInt32, kUInt32})
        .Attr("positive", 1)
        .Attr("seed", 0);
  }
  static MurmurHash3 Parse(const OpNode& node) {
    return {.seed = static_cast<uint32_t>(node.Int("seed")),
            .is_unsigned = node.Int("positive") == 1};
  }
  void Infer(ShapeContext& ctx) const {
    ctx.SetElementType(0, is_unsigned ? kUInt32 : kInt32);
    ctx.CopyDims(0, 0);
  }
};

using MurmurHashOps = OpList<MurmurHash3>;

}  // namespace sard::ops
