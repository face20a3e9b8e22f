// The inner loops of matrix products. Strides and offsets count floats.
#pragma once

#include <cstdint>
#include <span>

#include "simd/elementwise.h"

namespace sard::simd {

inline constexpr int kTileRows = 6;
// The longest run of the depth that is summed in registers, so that long sums do not drift. It is
// the same on every machine, so that results are.
inline constexpr int64_t kDepthBlock = 1024;
inline constexpr int64_t kOneTap[] = {0};

// Floats in a vector, and in a row of a whole panel of B.
int Lanes();
int PanelWidth();
inline constexpr int64_t kWidestPanel = 64;

// The rows of A. Each is the concatenation of `depth` floats at each tap, which is how a
// convolution reads its window in place.
struct Rows {
  const float* data;
  int64_t stride;
  int64_t depth;
  std::span<const int64_t> taps = kOneTap;
  const int64_t* offsets = nullptr;  // If given, row i starts at offsets[i], not at i * stride.
};

// What happens to a sum on its way out: activation(sum + bias + addend).
struct Epilogue {
  // For the part of C that starts here.
  Epilogue From(int64_t row, int64_t column) const {
    return {bias ? bias + column : nullptr,
            addend ? addend + row * addend_stride + column : nullptr, addend_stride, activation};
  }

  const float* bias = nullptr;    // One for each column.
  const float* addend = nullptr;  // It may be C itself.
  int64_t addend_stride = 0;
  Activation activation = {};
};

// Memory that will be read next, and is fetched during the arithmetic.
struct Upcoming {
  const float* data = nullptr;
  int64_t size = 0;
};

// C = epilogue(A * B) for at most one panel of columns. Each row of B is readable up to a whole
// number of vectors.
void MultiplyPanel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                   const Block& c, Upcoming upcoming = {});

// The same for a processor with AVX512_BF16. A and B have words of two bfloat16 in place of floats.
void MultiplyBf16Panel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                       const Block& c, Upcoming upcoming);

// The same as MultiplyPanel for one row of A, with one tap, and the columns from `first` to `last`
// of whole panels. Both are multiples of a vector.
void MultiplyRow(const float* a, int64_t depth, const float* b, const Epilogue& epilogue, float* c,
                 int64_t first, int64_t last);

}  // namespace sard::simd
