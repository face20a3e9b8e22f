// The operators that let an image stay channels-last. All work on float.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/operators/fused.h"
#include "ops/movement.h"
#include "ops/reshape.h"

namespace sard::cpu {

// A Reshape that keeps the batch and the channels. Its target is in ONNX's order.
struct TurnedReshape : ChannelsLast<ops::Reshape> {
  static constexpr bool kIsView = true;
};

// Splits axes into parts, and joins the parts in another order, as shuffling channels or pixels
// does.
struct Shuffle {
  static constexpr int64_t kRest = -1;
  struct Part {
    int from, to;  // Axes of the input and of the output.
    int64_t size;  // One part of each input axis is kRest.
  };

  std::vector<Part> parts;  // In the input's order.
  std::vector<int> order;   // Their indices, in the output's order.

  void Infer(ShapeContext& ctx) const;
  ops::StridedView View(const Shape& input) const;
};

// For each image and channel, the mean of the channel's group and 1 / sqrt(its variance + epsilon).
// The two outputs broadcast to the input, so normalising can be part of an elementwise chain.
struct GroupMoments {
  int64_t group_size;
  float epsilon;

  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const { return 3 * Product(ctx.Input(0).dims()); }
};

}  // namespace sard::cpu
