// The loop of Resize.
#pragma once

#include <cstdint>

namespace sard::simd {

// y = the sum over k of weights[k] * rows[k], for one or more weights that add up to 1. Where the
// rows agree, that is their value exactly, although the rounded weights may miss 1.
void Interpolate(const float* const* rows, const float* weights, int64_t count, float* y,
                 int64_t size);

}  // namespace sard::simd
