#pragma once

#include <cstdint>

#include "sard/export.h"

namespace sard {

// The memory that this process may use: the least of the machine's, the cgroup's and `ulimit -v`.
SARD_API int64_t AvailableMemory();

// Input past one of these is refused with a LimitError, before the work is done.
struct Limits {
  int max_depth = 64;                      // Nested subgraphs, types and function calls.
  int max_rank = 32;                       // Axes of one tensor.
  int64_t max_nodes = 10'000'000;          // Nodes after inlining.
  int64_t max_memory = AvailableMemory();  // Bytes of tensors that one session holds.
};

}  // namespace sard
