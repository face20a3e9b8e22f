#include "simd/interpolate.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/interpolate.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

template <int kVectors>
HWY_INLINE void InterpolateSome(const float* const* rows, const float* weights, int64_t count,
                                int64_t at, int64_t width, float* y) {
  Vec firsts[kVectors], sums[kVectors], gaps[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    firsts[j] = LoadFirst(rows[0] + at + j * kLanes, width);
    sums[j] = firsts[j] * Splat(weights[0]);
    gaps[j] = Splat(0);
  }
  for (int64_t k = 1; k < count; ++k) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vec value = LoadFirst(rows[k] + at + j * kLanes, width);
      sums[j] = hn::MulAdd(value, Splat(weights[k]), sums[j]);
      gaps[j] = hn::Or(gaps[j], value - firsts[j]);
    }
  }
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    StoreFirst(hn::IfThenElse(gaps[j] == Splat(0), firsts[j], sums[j]), y + at + j * kLanes, width);
  }
}

void Interpolate(const float* const* rows, const float* weights, int64_t count, float* y,
                 int64_t size) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes)
    InterpolateSome<4>(rows, weights, count, i, kLanes, y);
  for (; i < size; i += kLanes) InterpolateSome<1>(rows, weights, count, i, size - i, y);
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void Interpolate(const float* const* rows, const float* weights, int64_t count, float* y,
                 int64_t size) {
  SARD_DISPATCH(Interpolate)(rows, weights, count, y, size);
}

}  // namespace sard::simd
#endif
