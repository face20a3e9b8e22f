// Copies of floats that change their layout. A source need not be aligned even to a float.
#pragma once

#include <cstdint>

#include "simd/elementwise.h"

namespace sard::simd {

// target[i][j] = source[i][j], and 0 from there up to a whole number of vectors.
void CopyPadded(const void* source, int64_t source_stride, const Block& target);
// target[j][i] = source[i][j].
void Transpose(const void* source, int64_t source_stride, const Block& target);

}  // namespace sard::simd
