#include "simd/signal_winograd.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/signal_winograd.cc"
#include <hwy/foreach_target.h>

#include "simd/winograd_guard-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// A component weighs the samples by the polynomial that is zero at all the other points. All but
// one of those have the factor x - 1/2, so it is applied first.
SignalPeaks SignalInput(const float* const* samples, int64_t channels, float* components,
                        int64_t component_stride) {
  const Vec four = Splat(4), two = Splat(2);
  Vec peaks[2] = {Splat(0), Splat(0)};
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vec d[7], e[6];
    SARD_UNROLL for (int i = 0; i < 7; ++i) {
      d[i] = LoadFirst(samples[i] + c, channels - c);
      peaks[i / kSignalTile] = hn::Max(hn::Abs(d[i]), peaks[i / kSignalTile]);
    }
    SARD_UNROLL for (int i = 0; i < 6; ++i) e[i] = hn::NegMulAdd(Splat(0.5F), d[i], d[i + 1]);
    const Vec a = hn::NegMulAdd(four, e[2], e[4]), b = hn::NegMulAdd(four, e[1], e[3]);
    const Vec even = e[4] - e[2], odd = e[3] - e[1];
    const Vec v[7] = {hn::MulAdd(four, e[0] - e[2], even),
                      a + b,
                      a - b,
                      hn::MulAdd(two, odd, even),
                      hn::NegMulAdd(two, odd, even),
                      hn::MulAdd(four, d[1] - d[3], d[5] - d[3]),
                      hn::NegMulAdd(four, odd, e[5] - e[3])};
    SARD_UNROLL for (int i = 0; i < 7; ++i) Store(v[i], components + i * component_stride + c);
  }
  return {hn::GetLane(hn::MaxOfLanes(Tag(), peaks[0])),
          hn::GetLane(hn::MaxOfLanes(Tag(), peaks[1]))};
}

// The taps' polynomial at each point, over the product of that point's distances from the others.
void SignalWeights(const float* taps, int64_t tap_stride, int64_t count, int64_t size,
                   float* components, int64_t component_stride) {
  const Vec four = Splat(4), two = Splat(2), half = Splat(0.5F);
  for (int64_t at = 0; at < size; at += kLanes) {
    Vec g[4];
    SARD_UNROLL for (int i = 0; i < 4; ++i) {
      g[i] = i < count ? Load(taps + i * tap_stride + at) : Splat(0);
    }
    const Vec even = g[0] + g[2], odd = g[1] + g[3];
    const Vec far_even = hn::MulAdd(four, g[2], g[0]), far_odd = hn::MulAdd(four, g[3], g[1]);
    const Vec u[6] = {g[0] * Splat(-0.5F),
                      (even + odd) * Splat(-1.0F / 3),
                      (even - odd) * Splat(1.0F / 9),
                      hn::MulAdd(two, far_odd, far_even) * Splat(1.0F / 36),
                      hn::NegMulAdd(two, far_odd, far_even) * Splat(-1.0F / 60),
                      hn::MulAdd(hn::MulAdd(hn::MulAdd(g[3], half, g[2]), half, g[1]), half, g[0]) *
                          Splat(32.0F / 45)};
    SARD_UNROLL for (int i = 0; i < 6; ++i) Store(u[i], components + i * component_stride + at);
  }
}

int64_t SignalOutput(const float* components, int64_t component_stride, const float* bias,
                     const float* addend, const Activation& activation, const Block& given) {
  const Block y = given;
  const Vec low = Splat(activation.low()), high = Splat(activation.high());
  int64_t c = 0;
  for (; c < y.columns; c += kLanes) {
    Vec m[7];
    SARD_UNROLL for (int i = 0; i < 7; ++i) m[i] = Load(components + i * component_stride + c);
    const Vec shift = Load(bias + c);
    const Vec sum = m[1] + m[2], difference = m[1] - m[2];
    const Vec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    const Vec out[4] = {
        m[0] + m[5] + sum + far_sum,
        hn::MulAdd(Splat(0.5F), m[5], hn::MulAdd(Splat(2), far_difference, difference)),
        hn::MulAdd(Splat(0.25F), m[5], hn::MulAdd(Splat(4), far_sum, sum)),
        hn::MulAdd(Splat(0.125F), m[5], hn::MulAdd(Splat(8), far_difference, difference)) + m[6]};
    // The components are judged, as they also mix in samples past the kernel's last tap.
    Vec size = hn::Abs(m[0]);
    SARD_UNROLL for (int i = 1; i < 7; ++i) size += hn::Abs(m[i]);
    TileGuard guard(size, 256, shift);
    SARD_UNROLL for (int i = 0; i < 4; ++i) {
      if (i < y.rows) guard.Check(out[i]);
    }
    if (!guard.sound()) break;
    SARD_UNROLL for (int i = 0; i < 4; ++i) {
      if (i >= y.rows) break;
      const int64_t at = i * y.stride + c, left = y.columns - c;
      Vec value = out[i] + shift;
      if (addend) value += LoadFirst(addend + at, left);
      StoreFirst(Clamp(value, low, high), y.data + at, left);
    }
  }
  const Block done = {y.data, y.stride, y.rows, std::min(c, y.columns)};
  if (!activation.IsClamp()) simd::Activate(activation, {y.data, y.stride}, done);
  return done.columns;
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

SignalPeaks SignalInput(const float* const* samples, int64_t channels, float* components,
                        int64_t component_stride) {
  return SARD_DISPATCH(SignalInput)(samples, channels, components, component_stride);
}
void SignalWeights(const float* taps, int64_t tap_stride, int64_t count, int64_t size,
                   float* components, int64_t component_stride) {
  SARD_DISPATCH(SignalWeights)(taps, tap_stride, count, size, components, component_stride);
}
int64_t SignalOutput(const float* components, int64_t component_stride, const float* bias,
                     const float* addend, const Activation& activation, const Block& y) {
  return SARD_DISPATCH(SignalOutput)(components, component_stride, bias, addend, activation, y);
}

}  // namespace sard::simd
#endif
