// Refusals of what is past the limits, in the same words for every format.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/format.h"
#include "sard/limits.h"

namespace sard::io {

inline void CheckDepth(int depth, const Limits& limits) {
  if (depth > limits.max_depth) {
    Fail<LimitError>(
        "subgraphs or types are nested more than {} deep. If that is intended, raise the limit on "
        "depth.",
        limits.max_depth);
  }
}

inline void CheckRank(size_t rank, const Limits& limits) {
  if (static_cast<int64_t>(rank) > limits.max_rank) {
    Fail<LimitError>(
        "a tensor has rank {}, but the limit is {}. If that is intended, raise the limit on rank.",
        rank, limits.max_rank);
  }
}

inline void CheckNodeCount(int64_t count, const Limits& limits) {
  if (count > limits.max_nodes) {
    Fail<LimitError>("there are more than {} nodes. If that is intended, raise the limit on nodes.",
                     limits.max_nodes);
  }
}

inline void CheckMemory(uint64_t bytes, const Limits& limits) {
  if (bytes > static_cast<uint64_t>(limits.max_memory)) {
    Fail<LimitError>(
        "its tensors take at least {} bytes of memory, but the limit is {}. Use smaller ones, or "
        "raise the limit.",
        bytes, limits.max_memory);
  }
}

}  // namespace sard::io
