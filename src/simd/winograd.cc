#include "simd/winograd.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "simd/winograd_guard-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// Each 2-D transform is its 1-D one down the columns and then along the rows.
HWY_INLINE void InputLine(const Vec (&d)[6], Vec (&v)[6]) {
  const Vec four = Splat(4), two = Splat(2);
  const Vec a = hn::NegMulAdd(four, d[2], d[4]), b = hn::NegMulAdd(four, d[1], d[3]);
  const Vec even = d[4] - d[2], odd = d[3] - d[1];
  v[0] = hn::MulAdd(four, d[0] - d[2], even);
  v[1] = a + b;
  v[2] = a - b;
  v[3] = hn::MulAdd(two, odd, even);
  v[4] = hn::NegMulAdd(two, odd, even);
  v[5] = hn::NegMulAdd(four, odd, d[5] - d[3]);
}

// The kernel's values at the points. Weights are transformed on every run, so their usual factors
// of 1/4, -1/6 and 1/24 are left for the output's transform.
HWY_INLINE void WeightLine(Vec g0, Vec g1, Vec g2, Vec (&u)[6]) {
  const Vec ends = g0 + g2, far = hn::MulAdd(Splat(4), g2, g0);
  u[0] = g0;
  u[1] = ends + g1;
  u[2] = ends - g1;
  u[3] = hn::MulAdd(Splat(2), g1, far);
  u[4] = hn::NegMulAdd(Splat(2), g1, far);
  u[5] = g2;
}

// 24 times the output.
HWY_INLINE void OutputLine(const Vec (&m)[6], Vec (&y)[4]) {
  const Vec four = Splat(4);
  const Vec near_sum = m[1] + m[2], near_difference = (m[1] - m[2]) * four;
  const Vec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  y[0] = hn::MulAdd(Splat(6), m[0], hn::NegMulAdd(four, near_sum, far_sum));
  y[1] = hn::MulSub(Splat(2), far_difference, near_difference);
  y[2] = (far_sum - near_sum) * four;
  y[3] = hn::MulAdd(Splat(24), m[5], hn::MulSub(Splat(8), far_difference, near_difference));
}

void WinogradInput(const float* const* pixels, int64_t channels, float* components,
                   int64_t component_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vec half[6][6], in[6], out[6];
    SARD_UNROLL for (int x = 0; x < 6; ++x) {
      SARD_UNROLL for (int y = 0; y < 6; ++y) in[y] = Load(pixels[y * 6 + x] + c);
      InputLine(in, out);
      SARD_UNROLL for (int y = 0; y < 6; ++y) half[y][x] = out[y];
    }
    float* target = components + c;
    for (const auto& row : half) {
      InputLine(row, out);
      SARD_UNROLL for (int x = 0; x < 6; ++x, target += component_stride) Store(out[x], target);
    }
  }
}

void WinogradWeights(const float* taps, int64_t tap_stride, int64_t size, float* components,
                     int64_t component_stride) {
  for (int64_t i = 0; i < size; i += kLanes) {
    Vec columns[3][6], out[6];
    SARD_UNROLL for (int x = 0; x < 3; ++x) {
      const float* top = taps + x * tap_stride + i;
      WeightLine(Load(top), Load(top + 3 * tap_stride), Load(top + 6 * tap_stride), columns[x]);
    }
    float* target = components + i;
    SARD_UNROLL for (int y = 0; y < 6; ++y) {
      WeightLine(columns[0][y], columns[1][y], columns[2][y], out);
      SARD_UNROLL for (int x = 0; x < 6; ++x, target += component_stride) Store(out[x], target);
    }
  }
}

// Whether the outputs inside the image are as exact as those of a direct convolution.
HWY_INLINE bool IsSound(const Vec (&out)[4][4], Vec bias, const OutputTile& tile) {
  Vec rows[4];
  SARD_UNROLL for (int y = 0; y < 4; ++y) {
    rows[y] = hn::Abs(out[y][0]) + hn::Abs(out[y][1]) + (hn::Abs(out[y][2]) + hn::Abs(out[y][3]));
  }
  const Vec size = rows[0] + rows[1] + (rows[2] + rows[3]);
  // The 9 outputs that read one large pixel may be about 60 times the others.
  TileGuard guard(size, 512, bias);
  Vec least = rows[0];
  SARD_UNROLL for (int y = 0; y < 4; ++y) {
    if (y >= tile.rows) break;
    least = hn::Min(least, rows[y]);
    SARD_UNROLL for (int x = 0; x < 4; ++x) {
      if (x < tile.columns) guard.Check(out[y][x]);
    }
  }
  // A map that is large everywhere would hide the others, so each is also judged by its own rows.
  return guard.sound() && hn::AllFalse(Tag(), least + hn::Abs(bias) < size * Splat(0x1p-12F));
}

int64_t WinogradOutput(const float* components, int64_t component_stride, int64_t channels,
                       const float* bias, const Activation& activation, const OutputTile& given) {
  const OutputTile tile = given;
  const Vec low = Splat(activation.low()), high = Splat(activation.high());
  int64_t c = 0;
  for (; c < channels; c += kLanes) {
    Vec half[4][6], in[6], out[4][4];
    SARD_UNROLL for (int x = 0; x < 6; ++x) {
      SARD_UNROLL for (int y = 0; y < 6; ++y) in[y] =
          Load(components + (y * 6 + x) * component_stride + c);
      OutputLine(in, out[0]);
      SARD_UNROLL for (int y = 0; y < 4; ++y) half[y][x] = out[0][y];
    }
    SARD_UNROLL for (int y = 0; y < 4; ++y) OutputLine(half[y], out[y]);
    const Vec shift = Load(bias + c);
    if (!IsSound(out, shift * Splat(576), tile)) break;
    SARD_UNROLL for (int y = 0; y < 4; ++y) {
      if (y >= tile.rows) break;
      SARD_UNROLL for (int x = 0; x < 4; ++x) {
        if (x >= tile.columns) break;
        const int64_t at = y * tile.row_stride + x * tile.column_stride + c;
        Vec value = hn::MulAdd(out[y][x], Splat(1.0F / 576), shift);
        if (tile.addend) value += Load(tile.addend + at);
        Store(Clamp(value, low, high), tile.data + at);
      }
    }
  }
  for (int64_t y = 0; y < tile.rows && !activation.IsClamp(); ++y) {
    float* row = tile.data + y * tile.row_stride;
    simd::Activate(activation, {row, tile.column_stride},
                   {row, tile.column_stride, tile.columns, c});
  }
  return c;
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void WinogradInput(const float* const* pixels, int64_t channels, float* components,
                   int64_t component_stride) {
  SARD_DISPATCH(WinogradInput)(pixels, channels, components, component_stride);
}
void WinogradWeights(const float* taps, int64_t tap_stride, int64_t size, float* components,
                     int64_t component_stride) {
  SARD_DISPATCH(WinogradWeights)(taps, tap_stride, size, components, component_stride);
}
int64_t WinogradOutput(const float* components, int64_t component_stride, int64_t channels,
                       const float* bias, const Activation& activation, const OutputTile& tile) {
  return SARD_DISPATCH(WinogradOutput)(components, component_stride, channels, bias, activation,
                                       tile);
}

}  // namespace sard::simd
#endif
