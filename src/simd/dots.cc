#include "simd/dots.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/dots.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

constexpr int kDots = 8;

// Gives the end of the column.
HWY_INLINE const float* Dot(const Rows& a, const float* const (&rows)[kDots], const float* column,
                            float* dots) {
  Vec sums[kDots];
  SARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
  const int64_t whole = a.depth / kLanes * kLanes, left = a.depth - whole;
  for (int64_t k : a.taps) {
    for (const int64_t end = k + whole; k != end; k += kLanes, column += kLanes) {
      const Vec weights = Load(column);
      SARD_UNROLL for (int i = 0; i < kDots; ++i) sums[i] =
          hn::MulAdd(Load(rows[i] + k), weights, sums[i]);
    }
    if (left == 0) continue;
    const Vec weights = LoadFirst(column, left);
    SARD_UNROLL for (int i = 0; i < kDots; ++i) sums[i] =
        hn::MulAdd(LoadFirst(rows[i] + k, left), weights, sums[i]);
    column += left;
  }
  SARD_UNROLL for (int i = 0; i < kDots; ++i) dots[i] = Sum(sums[i]);
  return column;
}

void MultiplyByDots(const Rows& a, int64_t first_row, const float* b, const Epilogue& epilogue,
                    const Block& c) {
  for (int64_t row = 0; row < c.rows; row += kDots) {
    const int64_t count = std::min<int64_t>(kDots, c.rows - row);
    const float* rows[kDots];
    SARD_UNROLL for (int i = 0; i < kDots; ++i) {
      const int64_t at = first_row + row + std::min<int64_t>(i, count - 1);
      rows[i] = a.data + (a.offsets ? a.offsets[at] : at * a.stride);
    }
    const float* column = b;
    for (int64_t j = 0; j < c.columns; ++j) {
      float dots[kDots];
      column = Dot(a, rows, column, dots);
      for (int64_t i = 0; i < count; ++i) {
        float sum = epilogue.bias ? dots[i] + epilogue.bias[j] : dots[i];
        if (epilogue.addend) sum += epilogue.addend[(row + i) * epilogue.addend_stride + j];
        c.data[(row + i) * c.stride + j] = sum;
      }
    }
  }
  if (epilogue.activation.kind != Activation::kIdentity)
    simd::Activate(epilogue.activation, {c.data, c.stride}, c);
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void MultiplyByDots(const Rows& a, int64_t first_row, const float* b, const Epilogue& epilogue,
                    const Block& c) {
  SARD_DISPATCH(MultiplyByDots)(a, first_row, b, epilogue, c);
}

}  // namespace sard::simd
#endif
