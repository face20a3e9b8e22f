#pragma once

#include <cstdint>

#include "simd/gemm.h"

namespace sard::simd {

// C = epilogue(A * B) for the rows of A from `first_row` on, where C has fewer columns than a
// vector has lanes. `b` holds each column whole, one after another.
void MultiplyByDots(const Rows& a, int64_t first_row, const float* b, const Epilogue& epilogue,
                    const Block& c);

}  // namespace sard::simd
