#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct ImageDecoder {
  int channels;

  static Schema Describe() {
    return Schema("ImageDecoder", {20}, "Decodes an image file to [height, width, channels].")
        .Input("encoded_stream", "T1", kNoDiff)
        .Output("image", "T2", kNoDiff)
        .Attr("pixel_format", "RGB")
        .Allow("T1", kUInt8)
        .Allow("T2", kUInt8);
  }
  static ImageDecoder Parse(const OpNode& node) {
    return {node.Choice("pixel_format", {"RGB", "BGR", "Grayscale"}) == 2 ? 1 : 3};
  }
  void Infer(ShapeContext& ctx) const {
    ctx.InputDims(0, 1);
    ctx.SetDims(0, {Dim::Unknown(), Dim::Unknown(), channels});
  }
};

using ImageDecoderOps = OpList<ImageDecoder>;

}  // namespace sard::ops
