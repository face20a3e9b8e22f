#include "simd/rows.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// The largest and the smallest are NaN if any element is.
template <Reduction kReduction>
struct Reducer {
  static constexpr float kNeutral = kReduction == Reduction::kMax   ? -INFINITY
                                    : kReduction == Reduction::kMin ? INFINITY
                                                                    : 0;

  static HWY_INLINE Vec Join(Vec a, Vec b) {
    if constexpr (kReduction == Reduction::kMax) return hn::Or(AtLeast(a, b), NanBits(b));
    if constexpr (kReduction == Reduction::kMin) return hn::Or(AtMost(a, b), NanBits(b));
    return a + b;
  }
  static HWY_INLINE Vec Take(Vec total, Vec x) {
    return kReduction == Reduction::kSumSquare ? hn::MulAdd(x, x, total) : Join(total, x);
  }
  // All ones, which is a NaN, where x is one.
  static HWY_INLINE Vec NanBits(Vec x) { return hn::VecFromMask(Tag(), hn::IsNaN(x)); }

  // Four totals hide the latency of each step.
  static float Row(const float* x, int64_t size, float shift) {
    const Vec by = Splat(shift);
    Vec totals[4] = {Splat(kNeutral), Splat(kNeutral), Splat(kNeutral), Splat(kNeutral)};
    int64_t i = 0;
    for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
      SARD_UNROLL for (int j = 0; j < 4; ++j) totals[j] =
          Take(totals[j], Load(x + i + j * kLanes) - by);
    }
    for (; i < size; i += kLanes)
      totals[0] = Take(totals[0], LoadFirst(x + i, size - i, kNeutral + shift) - by);
    const Vec total = Join(Join(totals[0], totals[1]), Join(totals[2], totals[3]));
    if (kNeutral == 0) return Sum(total);
    if (!hn::AllFalse(Tag(), hn::IsNaN(total))) return NAN;
    // Highway's portable MaxOfLanes would turn -infinity into the lowest finite float.
    if (hn::AllTrue(Tag(), total == Splat(kNeutral))) return kNeutral;
    return hn::GetLane(kNeutral < 0 ? hn::MaxOfLanes(Tag(), total) : hn::MinOfLanes(Tag(), total));
  }

  template <int kVectors>
  static HWY_INLINE void Channels(const Window& window, int64_t first, int64_t count, float scale,
                                  float* y) {
    Vec totals[kVectors];
    SARD_UNROLL for (Vec& total : totals) total = Splat(kNeutral);
    for (int64_t plane = 0; plane < window.planes; ++plane) {
      for (int64_t row = 0; row < window.rows; ++row) {
        const float* x =
            window.data + plane * window.plane_stride + row * window.row_stride + first;
        for (int64_t column = 0; column < window.columns; ++column, x += window.column_stride) {
          SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
            totals[j] = Take(totals[j], LoadFirst(x + j * kLanes, count));
          }
        }
      }
    }
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      StoreFirst(totals[j] * Splat(scale), y + first + j * kLanes, count);
    }
  }

  static void Pixels(const Window& window, float scale, float* y, int64_t channels) {
    int64_t c = 0;
    for (; c + 4 * kLanes <= channels; c += 4 * kLanes) Channels<4>(window, c, kLanes, scale, y);
    for (; c < channels; c += kLanes) Channels<1>(window, c, channels - c, scale, y);
  }
};

float ReduceRow(Reduction reduction, const float* x, int64_t size) {
  switch (reduction) {
    case Reduction::kSum: return Reducer<Reduction::kSum>::Row(x, size, 0);
    case Reduction::kSumSquare: return Reducer<Reduction::kSumSquare>::Row(x, size, 0);
    case Reduction::kMax: return Reducer<Reduction::kMax>::Row(x, size, 0);
    default: return Reducer<Reduction::kMin>::Row(x, size, 0);
  }
}

void ReduceWindow(Reduction reduction, const Window& window, float scale, float* y,
                  int64_t channels) {
  switch (reduction) {
    case Reduction::kSum: return Reducer<Reduction::kSum>::Pixels(window, scale, y, channels);
    case Reduction::kSumSquare:
      return Reducer<Reduction::kSumSquare>::Pixels(window, scale, y, channels);
    case Reduction::kMax: return Reducer<Reduction::kMax>::Pixels(window, scale, y, channels);
    default: return Reducer<Reduction::kMin>::Pixels(window, scale, y, channels);
  }
}

// The distances also show how far rounding has left the means off, and correct them.
template <int kVectors>
HWY_INLINE void SumSquares(const float* x, int64_t pixels, int64_t stride, int64_t count,
                           float* means, float* squares) {
  Vec centres[kVectors], sums[kVectors], totals[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    centres[j] = LoadFirst(means + j * kLanes, count);
    sums[j] = totals[j] = Splat(0);
  }
  for (int64_t i = 0; i < pixels; ++i, x += stride) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vec distance = LoadFirst(x + j * kLanes, count) - centres[j];
      sums[j] += distance;
      totals[j] = hn::MulAdd(distance, distance, totals[j]);
    }
  }
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    const Vec shift = sums[j] / Splat(static_cast<float>(pixels));
    StoreFirst(centres[j] + shift, means + j * kLanes, count);
    StoreFirst(AtLeast(hn::NegMulAdd(shift, sums[j], totals[j]), Splat(0)), squares + j * kLanes,
               count);
  }
}

void ChannelMoments(const float* x, int64_t pixels, int64_t channels, float* means,
                    float* squares) {
  Reducer<Reduction::kSum>::Pixels({x, 1, 0, pixels, channels}, 1 / static_cast<float>(pixels),
                                   means, channels);
  int64_t c = 0;
  for (; c + 4 * kLanes <= channels; c += 4 * kLanes)
    SumSquares<4>(x + c, pixels, channels, kLanes, means + c, squares + c);
  for (; c < channels; c += kLanes)
    SumSquares<1>(x + c, pixels, channels, channels - c, means + c, squares + c);
}

float ExpRow(const float* x, float peak, float* y, int64_t size) {
  const auto exp = [peak](Vec v) HWY_ATTR {
    return Exp2(AtLeast((v - Splat(peak)) * Splat(kLog2E), Splat(-127)));
  };
  Vec total = Splat(0);
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    const Vec value = exp(Load(x + i));
    Store(value, y + i);
    total += value;
  }
  if (i < size) {
    const Vec value = exp(LoadFirst(x + i, size - i, -INFINITY));
    StoreFirst(value, y + i, size - i);
    total += value;
  }
  return Sum(total);
}

Moments RowMoments(const float* x, int64_t size, bool centred, float epsilon) {
  // Two passes, as the mean of squares less the squared mean cancels badly.
  const auto count = static_cast<float>(size);
  const float mean = centred ? Reducer<Reduction::kSum>::Row(x, size, 0) / count : 0;
  const float variance = Reducer<Reduction::kSumSquare>::Row(x, size, mean) / count;
  return {mean, 1 / std::sqrt(variance + epsilon)};
}

void NormalizeRow(const float* x, Moments moments, const float* scale, const float* bias, float* y,
                  int64_t size) {
  const Vec mean = Splat(moments.mean), factor = Splat(moments.inverse_deviation);
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t left = size - i;
    const Vec shift = bias ? LoadFirst(bias + i, left) : Splat(0);
    StoreFirst(
        hn::MulAdd((LoadFirst(x + i, left) - mean) * factor, LoadFirst(scale + i, left), shift),
        y + i, left);
  }
}

void BlendRows(const float* const* rows, const float* weights, int64_t count, float* y,
               int64_t size) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    Vec sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    for (int64_t k = 0; k < count; ++k) {
      SARD_UNROLL for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(Load(rows[k] + i + j * kLanes), Splat(weights[k]), sums[j]);
      }
    }
    SARD_UNROLL for (int j = 0; j < 4; ++j) Store(sums[j], y + i + j * kLanes);
  }
  for (; i < size; i += kLanes) {
    Vec sum = Splat(0);
    for (int64_t k = 0; k < count; ++k)
      sum = hn::MulAdd(LoadFirst(rows[k] + i, size - i), Splat(weights[k]), sum);
    StoreFirst(sum, y + i, size - i);
  }
}

void SumProducts(const float* x, const int64_t* x_offsets, const float* w, const int64_t* w_offsets,
                 int64_t count, const float* bias, float* y, int64_t size) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    Vec sums[4];
    SARD_UNROLL for (int j = 0; j < 4; ++j) sums[j] = Load(bias + i + j * kLanes);
    for (int64_t k = 0; k < count; ++k) {
      const float *a = x + x_offsets[k] + i, *b = w + w_offsets[k] + i;
      SARD_UNROLL for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(Load(a + j * kLanes), Load(b + j * kLanes), sums[j]);
      }
    }
    SARD_UNROLL for (int j = 0; j < 4; ++j) Store(sums[j], y + i + j * kLanes);
  }
  for (; i < size; i += kLanes) {
    Vec sum = LoadFirst(bias + i, size - i);
    for (int64_t k = 0; k < count; ++k) {
      sum = hn::MulAdd(LoadFirst(x + x_offsets[k] + i, size - i),
                       LoadFirst(w + w_offsets[k] + i, size - i), sum);
    }
    StoreFirst(sum, y + i, size - i);
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

float ReduceRow(Reduction reduction, const float* x, int64_t size) {
  return SARD_DISPATCH(ReduceRow)(reduction, x, size);
}
void ReduceWindow(Reduction reduction, const Window& window, float scale, float* y,
                  int64_t channels) {
  SARD_DISPATCH(ReduceWindow)(reduction, window, scale, y, channels);
}
float ExpRow(const float* x, float peak, float* y, int64_t size) {
  return SARD_DISPATCH(ExpRow)(x, peak, y, size);
}
Moments RowMoments(const float* x, int64_t size, bool centred, float epsilon) {
  return SARD_DISPATCH(RowMoments)(x, size, centred, epsilon);
}
void NormalizeRow(const float* x, Moments moments, const float* scale, const float* bias, float* y,
                  int64_t size) {
  SARD_DISPATCH(NormalizeRow)(x, moments, scale, bias, y, size);
}
void BlendRows(const float* const* rows, const float* weights, int64_t count, float* y,
               int64_t size) {
  SARD_DISPATCH(BlendRows)(rows, weights, count, y, size);
}
void ChannelMoments(const float* x, int64_t pixels, int64_t channels, float* means,
                    float* squares) {
  SARD_DISPATCH(ChannelMoments)(x, pixels, channels, means, squares);
}
void SumProducts(const float* x, const int64_t* x_offsets, const float* w, const int64_t* w_offsets,
                 int64_t count, const float* bias, float* y, int64_t size) {
  SARD_DISPATCH(SumProducts)(x, x_offsets, w, w_offsets, count, bias, y, size);
}

}  // namespace sard::simd
#endif
