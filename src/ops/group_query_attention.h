// com.microsoft's GroupQueryAttention: causal attention with rotary positions, over a cache that
// each sample fills to its own length.
#pragma once

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"
#include "ops/operator.h"

namespace sard::ops {

// The query is [batch, length, query_heads * size], and the key and value are [batch, length,
// key_heads * size]. If those two are left out, they follow the query along its last axis. The
// caches are [batch, key_heads, capacity, size]. A present one holds a sample's past, then its new
// vectors, then zeros, and its capacity is the larger of the past one's and of kTotalLength.
// A key and a value of length 0 mean that the past, which another layer wrote, has all the tokens.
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
    kKeyScale,   // For a cache of codes: one scale, or one for each head and element.
    kValueScale,
    kQueryNorm,  // [size]. With these weights, each head is normalised before it is turned.
    kKeyNorm,
    kQueryLengths,  // For each sample, how many of the new tokens are not padding.
  };
  enum Outputs { kY, kPresentKey, kPresentValue };

  // The tokens of one sample, by their places in its whole sequence.
  struct Tokens {
    int64_t past;     // The place of the first new key.
    int64_t fresh;    // How many new keys join the cache.
    int64_t start;    // The place of the first query.
    int64_t queries;  // Those after this many are padding, and give zeros.
    int64_t total;    // Below past + fresh only if a first prompt is padded at its end.
    // The places of row 0 of the past and of the present cache. They are 0 unless it slides.
    int64_t past_origin;
    int64_t present_origin;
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
  bool slides;  // The caches keep their capacity, and drop the tokens that have left the window.
  // 8 for caches of int8 codes, 4 for uint8 ones that hold two codes raised by 8, or 0 for floats.
  int cache_bits;
  bool per_channel[2];  // For the scales of the keys and of the values.
  float query_epsilon;
  float key_epsilon;

  bool operator==(const GroupQueryAttention&) const = default;
  static Schema Describe();
  static GroupQueryAttention Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  // Whether a present cache is other than the floats of the past one and of the new vectors.
  bool RecodesCaches() const { return slides || cache_bits != 0; }
  // The first token that a cache keeps of `count`. When it is full, it drops all that it may. An
  // empty one, as a session's state is at first, grows to hold the window.
  int64_t Origin(int64_t count, int64_t past_capacity) const {
    const int64_t capacity = std::max(past_capacity, window);
    return slides && count > capacity ? RoundUp(count - capacity, capacity - window + 1) : 0;
  }
  // A query sees the keys from FirstKey up to EndKey, counted from the past cache's row 0. Only
  // padding may see none.
  int64_t EndKey(const Tokens& tokens, int64_t token) const {
    const int64_t end = causal ? std::min(tokens.start + token + 1, tokens.total) : tokens.total;
    return end - tokens.past_origin;
  }
  int64_t FirstKey(const Tokens& tokens, int64_t token) const {
    if (token >= tokens.queries) return EndKey(tokens, token);
    if (window == 0) return 0;
    return std::clamp<int64_t>(tokens.start + token + 1 - window, 0, tokens.total) -
           tokens.past_origin;
  }
};

using GroupQueryAttentionOps = OpList<GroupQueryAttention>;

}  // namespace sard::ops
