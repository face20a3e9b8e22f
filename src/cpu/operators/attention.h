// The operators that the cpu back end makes of attention, its rotary positions and its caches.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ops/attention.h"
#include "ops/group_query_attention.h"
#include "simd/elementwise.h"

namespace sard::cpu {

// What is done to the scores between their product and the softmax. All but kCap read a mask.
struct ScoreStep {
  enum Kind {
    kCombine,  // arithmetic(scores, mask)
    kKeep,     // `number` where a bool mask is false
    kHide,     // `number` where it is true
    kCap,      // number * tanh(scores)
  };

  Kind kind = kCombine;
  simd::Arithmetic arithmetic = simd::Arithmetic::kAdd;
  float number = 0;
  // If it is not 0, the mask does not broadcast over batch and heads. Each of its matrices serves
  // this many heads in turn, and they go round, as they do for the windows of an image.
  int64_t heads_for_each = 0;

  bool operator==(const ScoreStep&) const = default;
};

// softmax(steps(scale * Q K')) V. The batch and head axes broadcast, and so do the masks.
struct FusedAttention {
  static constexpr int kMaxSteps = 5;
  enum Inputs { kQ, kK, kV, kFirstMask };

  // How an input is read as [batch, heads, positions, features], with no copy.
  struct Operand {
    std::array<int, 4> axes;  // The input's axis for each of those, or -1 for a size of 1.
    // An axis along which Q, K and V are stacked, and this one's place on it.
    int stack_axis = -1;
    int64_t stack_index = 0;
    int64_t repeats = 1;    // Neighbouring heads that share each of the input's.
    bool is_cache = false;  // Whether it is laid out as Append describes.

    bool operator==(const Operand&) const = default;
  };

  std::array<Operand, 3> operands;
  // For each axis of the output, which of [batch, heads, queries, features] it is.
  std::vector<int> output_axes;
  float scale = 1;
  std::vector<ScoreStep> steps;
  bool zeroes_nan = false;    // A row that masks hide whole gives zeros, not NaN.
  bool has_key_ends = false;  // Then the last input is the KeyEnds of its one mask.
  // Whether nothing reads a sample's results from its last key end on. Those are then zeros.
  bool skips_padding = false;

  bool operator==(const FusedAttention&) const = default;
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Where the keys end that a mask lets through, as int64 [batch, queries]. Either size is 1 if the
// mask's is. The ends never fall from one query to the next, and INT64_MAX stands for all the keys.
struct KeyEnds {
  // Beside one of the second, a score that has the first added has a weight of exactly 0.
  static constexpr float kMostHidden = -1e36F, kLeastSeen = -1e30F;

  ScoreStep step;

  void Infer(ShapeContext& ctx) const;

  static int64_t Of(const Tensor& ends, int64_t sample, int64_t query = INT64_MAX) {
    const int64_t queries = ends.shape()[1];
    if (ends.size() == 0) return INT64_MAX;
    return ends.data<int64_t>()[sample % ends.shape()[0] * queries + std::min(query, queries - 1)];
  }
};

// x * cosines + (-second half, first half of x) * sines, along the last axis. The other axes
// broadcast.
struct Rotate {
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// The Concat of a cache and its new positions. The cache and the result have their usual shapes,
// but in memory `axis` is the outermost. So the result starts with the cache, and can take its
// place. Only attention and Shape may read either.
struct Append {
  int axis;

  bool operator==(const Append&) const = default;
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext&) const { return 0; }
};

// An attention operator whose past and present keys and values are laid out in that way.
template <class Op>
struct Caching : Op {};

// Whether the tuned kernel takes the node.
bool IsTuned(const ops::Attention& op, const Node& node, std::span<const ValueType> inputs);
bool IsTuned(const ops::GroupQueryAttention& op, const Node& node,
             std::span<const ValueType> inputs);

// Whether both are one of these operators, with the same fields. A decoder has one in each layer,
// and their shapes change with every token.
bool AreTwins(const ops::Operator& a, const ops::Operator& b);

// If the operator's first output, or each later one, is a cache in the layout of Append: its axis
// of positions. Otherwise -1.
int CacheAxis(const ops::Operator& op, bool first_output);
// The input that a tuned kernel brings up to date, if this output is the same memory. Or -1.
int UpdatedInput(const ops::Operator& op, const Node& node, int output);

}  // namespace sard::cpu
