#include "simd/depthwise.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// Pixels that are computed together. With 5 weights and an input, that is 13 of 16 registers; and
// the widths in image networks tend to be 7 times a power of two.
constexpr int kStrip = 7;

// One vector of channels for kPixels neighbours in a row. With the width and the stride known, each
// input is loaded once for all the windows that it is in. A width of 0 stands for any window.
template <int kPixels, int kWidth, int kStride, int kDilation>
HWY_INLINE void Convolve(const Depthwise& task, const float* in, int64_t channel, float* out) {
  Vec sums[kPixels];
  SARD_UNROLL for (Vec& sum : sums) sum = Load(task.bias + channel);
  const float* weights = task.weights + channel;
  in += channel;
  for (int64_t y = 0; y < task.kernel_height; ++y, in += task.dilation_y * task.input_row_stride) {
    if constexpr (kWidth > 0) {
      Vec taps[kWidth];
      SARD_UNROLL for (int x = 0; x < kWidth; ++x, weights += kPanel) taps[x] = Load(weights);
      _Pragma("GCC unroll 32") for (int at = 0;
                                    at <= (kPixels - 1) * kStride + (kWidth - 1) * kDilation;
                                    ++at) {
        const Vec value = Load(in + at * kPanel);
        SARD_UNROLL for (int i = 0; i < kPixels; ++i) {
          const int x = at - i * kStride;
          if (x >= 0 && x % kDilation == 0 && x / kDilation < kWidth) {
            AddProduct(sums[i], value, taps[x / kDilation]);
          }
        }
      }
    } else {
      for (int64_t x = 0; x < task.kernel_width; ++x, weights += kPanel) {
        const Vec tap = Load(weights);
        SARD_UNROLL for (int i = 0; i < kPixels; ++i) {
          sums[i] = hn::MulAdd(Load(in + (x * task.dilation_x + i * task.stride_x) * kPanel), tap,
                               sums[i]);
        }
      }
    }
  }
  const Vec low = Splat(task.activation.low()), high = Splat(task.activation.high());
  const int64_t count = task.channels - channel, stride = task.output_pixel_stride;
  if (count >= kLanes) {
    SARD_UNROLL for (int i = 0; i < kPixels; ++i)
        Store(Clamp(sums[i], low, high), out + channel + i * stride);
    return;
  }
  float ragged[kPixels][kLanes];
  SARD_UNROLL for (int i = 0; i < kPixels; ++i) Store(Clamp(sums[i], low, high), ragged[i]);
  for (int i = 0; i < kPixels; ++i) StoreFirst(Load(ragged[i]), out + channel + i * stride, count);
}

template <int kPixels, int kWidth, int kStride, int kDilation = 1>
HWY_NOINLINE void ConvolveRows(
    const Depthwise task) {  // NOLINT(performance-*): a copy cannot alias.
  for (int64_t y = 0; y < task.height; ++y) {
    const float* in = task.input + y * task.stride_y * task.input_row_stride;
    float* out = task.output + y * task.width * task.output_pixel_stride;
    for (int64_t next = 0; next < task.width; next += kPixels) {
      const int64_t x =
          std::min(next, task.width - kPixels);  // The last strip overlaps the one before.
      for (int64_t channel = 0; channel < task.channels; channel += kLanes) {
        Convolve<kPixels, kWidth, kStride, kDilation>(task, in + x * task.stride_x * kPanel,
                                                      channel, out + x * task.output_pixel_stride);
      }
    }
    if (!task.activation.IsClamp()) {
      simd::Activate(task.activation, {out, task.output_pixel_stride},
                     {out, task.output_pixel_stride, task.width, task.channels});
    }
  }
}

void ConvolveDepthwise(const Depthwise& task) {
  if (task.width < kStrip) return ConvolveRows<1, 0, 0>(task);
  const auto is = [&](int64_t width, int64_t stride, int64_t dilation = 1) {
    return task.kernel_width == width && task.stride_x == stride && task.dilation_x == dilation;
  };
  if (is(3, 1)) return ConvolveRows<kStrip, 3, 1>(task);
  if (is(3, 2)) return ConvolveRows<kStrip, 3, 2>(task);
  if (is(5, 1)) return ConvolveRows<kStrip, 5, 1>(task);
  if (is(5, 2)) return ConvolveRows<kStrip, 5, 2>(task);
  if (is(7, 1)) return ConvolveRows<kStrip, 7, 1>(task);
  if (is(3, 1, 2)) return ConvolveRows<kStrip, 3, 1, 2>(task);
  if (is(5, 1, 2)) return ConvolveRows<kStrip, 5, 1, 2>(task);
  ConvolveRows<kStrip, 0, 0>(task);
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void ConvolveDepthwise(const Depthwise& task) { SARD_DISPATCH(ConvolveDepthwise)(task); }

}  // namespace sard::simd
#endif
