// Cutting the work of an elementwise node, whose inputs broadcast together, into blocks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "kernel/kernel.h"

namespace sard::cpu {

inline constexpr int kMaxBlockInputs = 8;
// The blocks of all inputs and steps fit the L1 cache together. A block fits this even as floats.
inline constexpr int64_t kBlockBytes = 4096;

// Rows that follow one another in the output. Strides count elements.
struct BroadcastBlock {
  struct Input {
    const std::byte* data;
    int64_t stride;
    bool repeats;  // Whether one element stands for its whole row.
  };

  std::byte* output;
  int64_t rows, columns;
  Input inputs[kMaxBlockInputs];
};

// Visits blocks that cover output 0, on any threads. `cost` is for each element. If rows are
// shorter than `flatten_below`, the inputs are first broadcast into buffers, and a block is one
// long row in which nothing repeats. No element is wider than 8 bytes.
void ForEachBlock(StepContext& ctx, int64_t cost, int64_t flatten_below,
                  FunctionRef<void(const BroadcastBlock&)> visit);

}  // namespace sard::cpu
