// Attention, and the rotary position embedding that goes with it.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/operator.h"

namespace sard::ops {

// Where the vectors of a tensor lie that is [batch, heads, length, size], or else
// [batch, length, heads * size].
struct HeadLayout {
  // `packed_heads` counts only at rank 3.
  HeadLayout(const Shape& shape, int64_t packed_heads)
      : packed(shape.rank() == 3),
        batch(shape[0]),
        heads(packed ? packed_heads : shape[1]),
        length(shape[packed ? 1 : 2]),
        size(packed ? shape[2] / packed_heads : shape[3]) {}

  int64_t At(int64_t sample, int64_t head, int64_t position) const {
    return size * (packed ? (sample * length + position) * heads + head
                          : (sample * heads + head) * length + position);
  }

  bool packed;
  int64_t batch;
  int64_t heads;
  int64_t length;
  int64_t size;
};

// What scores are multiplied by.
inline double ScoreScale(std::optional<float> scale, int64_t head_size) {
  if (scale) return *scale;
  return head_size == 0 ? 1 : 1 / std::sqrt(static_cast<double>(head_size));
}

// A query sees no key outside its range. Neither end falls from one query to the next.
struct KeyRange {
  int64_t first;
  int64_t end;
};

// A key that the mask or the range hides is not read, and a query that sees no key gives zeros.
// Query head h reads key and value head h / (query heads / key heads).
struct Attention {
  enum Inputs { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidLengths };
  enum Outputs { kY, kPresentKey, kPresentValue, kScores };
  enum class Stage { kProduct, kCapped, kMasked, kProbabilities };

  int64_t query_heads;  // These two are 0 if they are left to inputs of rank 4.
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;  // None unless it is above 0.
  // How many keys a query sees before and after its own position, if there is a limit. A causal one
  // sees none after it.
  std::optional<int64_t> keys_before;
  std::optional<int64_t> keys_after;
  // From opset 24, the keys past the end of the mask's last axis are hidden, even if its size is 1.
  bool pads_mask;
  Stage scores_stage;     // What the fourth output holds.
  ElementType precision;  // Of the softmax. kUndefined if it follows the inputs.

  bool operator==(const Attention&) const = default;
  static Schema Describe();
  static Attention Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // Whether the softmax's type holds less than `input` does.
  bool RoundsSoftmax(ElementType input) const;
};

struct RotaryEmbedding {
  int64_t num_heads;    // 0 if it is left to an input of rank 4.
  int64_t rotary_size;  // How many elements of each head are turned. 0 means all.
  bool interleaved;     // Pairs are neighbours, rather than half of `rotary_size` apart.

  static Schema Describe();
  static RotaryEmbedding Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// The update rule has a decay or a delta correction exactly if the node has the input for it.
struct LinearAttention {
  enum Inputs { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

  int64_t query_heads;
  int64_t key_heads;
  int64_t value_heads;  // The state has these. Either they or the query's heads share the keys.
  std::optional<float> scale;

  int64_t output_heads() const { return std::max(query_heads, value_heads); }

  static Schema Describe();
  static LinearAttention Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

struct FlexAttention {
  std::optional<float> scale;
  ElementType precision;  // kUndefined if it follows the inputs.
  bool modifies_scores;
  bool modifies_probabilities;

  static Schema Describe();
  static FlexAttention Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // Checks that the inputs fit together, and gives the dims of the scores. The kernel calls it too,
  // as a run has no shape rule for a node with subgraphs.
  static Dims ScoreDims(const Dims& query, const Dims& key, const Dims& value);
  // The element type that the subgraphs take and give.
  ElementType ScoreType(ElementType input) const;
};

using AttentionOps = OpList<Attention, RotaryEmbedding, LinearAttention, FlexAttention>;

}  // namespace sard::ops
