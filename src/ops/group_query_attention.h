// com.microsoft's GroupQueryAttention: causal attention with rotary positions, over a cache that
// each sample fills to its own length.
#pragma once

#include <algorithm>
#include <optional>

#include "ops/operator.h"

namespace sard::ops {

// The query is [batch, length, query_heads * size], and the key and value are [batch, length,
// key_heads * size]. If those two are left out, they follow the query along its last axis. The
// caches are [batch, key_heads, capacity, size]. A present one holds a sample's past, then its new
// vectors, then zeros, and its capacity is the larger of the past one's and of kTotalLength.
struct GroupQueryAttention {
  enum Inputs {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,  // For each sample, the count of its past and new tokens, less one.
    kTotalLength,    // The largest such count.
    kCosines,        // [positions, pairs]. The first 2 * pairs elements of a head are turned.
    kSines,
    kPositions,  // [batch, length]
    kBias,       // [batch or 1, query_heads or 1, length, keys], added after the cap.
    kSinks,      // For each query head, the score of one more key, whose value is zero.
  };
  enum Outputs { kY, kPresentKey, kPresentValue };

  // The tokens of one sample. New token i is key `past + i`.
  struct Tokens {
    int64_t past;
    int64_t total;  // Below past + length only if a first prompt is padded at its end.
  };

  int64_t query_heads;
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;   // None unless it is above 0.
  int64_t window;  // The most keys that a query sees, with its own. 0 means all.
  bool causal;
  bool rotary;  // The query and the new keys are turned before anything else.
  bool interleaved;
  bool smooth;  // Without kSinks, each head has a sink of 0.

  static Schema Describe();
  static GroupQueryAttention Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // A new token sees the keys from FirstKey up to EndKey. Only padding may see none.
  int64_t EndKey(const Tokens& tokens, int64_t token) const {
    return causal ? std::min(tokens.past + token + 1, tokens.total) : tokens.total;
  }
  int64_t FirstKey(const Tokens& tokens, int64_t token) const {
    if (window == 0) return 0;
    return std::clamp<int64_t>(tokens.past + token + 1 - window, 0, tokens.total);
  }
};

using GroupQueryAttentionOps = OpList<GroupQueryAttention>;

}  // namespace sard::ops
