#include "simd/rows.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

using WideTag = hn::ScalableTag<double>;
using Wide = hn::Vec<WideTag>;
using HalfTag = hn::Rebind<float, WideTag>;
constexpr int kWideLanes = static_cast<int>(hn::MaxLanes(WideTag()));

HWY_INLINE Wide SplatWide(double value) { return hn::Set(WideTag(), value); }

// Goes over floats as doubles, and totals them or their squares.
template <bool kSquares>
struct Summer {
  using Total = Wide;
  static constexpr int kStep = kWideLanes;

  static HWY_INLINE Wide Start() { return SplatWide(0); }
  static HWY_INLINE Wide Read(const float* x, int64_t count, float rest = 0) {
    if (count >= kStep) return hn::PromoteTo(WideTag(), hn::LoadU(HalfTag(), x));
    float lanes[kLanes];
    Store(LoadFirst(x, count, rest), lanes);
    return hn::PromoteTo(WideTag(), hn::LoadU(HalfTag(), lanes));
  }
  static HWY_INLINE Wide Join(Wide a, Wide b) { return a + b; }
  static HWY_INLINE Wide Take(Wide total, Wide x) {
    return kSquares ? hn::MulAdd(x, x, total) : total + x;
  }
  static HWY_INLINE double Across(Wide total) {
    return hn::GetLane(hn::SumOfLanes(WideTag(), total));
  }
  static HWY_INLINE void Write(Wide total, double scale, float* y, int64_t count) {
    const auto floats = hn::DemoteTo(HalfTag(), total * SplatWide(scale));
    if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4 && count >= kStep) {
      return hn::StoreU(floats, HalfTag(), y);
    }
    // Highway's portable conversion would not overflow to infinity.
    double lanes[kStep];
    hn::StoreU(total * SplatWide(scale), WideTag(), lanes);
    for (int i = 0; i < std::min<int64_t>(count, kStep); ++i) y[i] = static_cast<float>(lanes[i]);
  }
};

// The same for the largest or the smallest, which is NaN if any element is.
template <bool kLargest>
struct Picker {
  using Total = Vec;
  static constexpr int kStep = kLanes;
  static constexpr float kNeutral = kLargest ? -INFINITY : INFINITY;

  static HWY_INLINE Vec Start() { return Splat(kNeutral); }
  static HWY_INLINE Vec Read(const float* x, int64_t count) {
    return LoadFirst(x, count, kNeutral);
  }
  // The mask is all ones, which is a NaN, where b is one.
  static HWY_INLINE Vec Join(Vec a, Vec b) {
    return hn::Or(kLargest ? AtLeast(a, b) : AtMost(a, b), hn::VecFromMask(Tag(), hn::IsNaN(b)));
  }
  static HWY_INLINE Vec Take(Vec total, Vec x) { return Join(total, x); }
  static HWY_INLINE double Across(Vec total) {
    if (!hn::AllFalse(Tag(), hn::IsNaN(total))) return NAN;
    // Highway's portable MaxOfLanes would turn -infinity into the lowest finite float.
    if (hn::AllTrue(Tag(), total == Splat(kNeutral))) return kNeutral;
    return hn::GetLane(kLargest ? hn::MaxOfLanes(Tag(), total) : hn::MinOfLanes(Tag(), total));
  }
  static HWY_INLINE void Write(Vec total, double, float* y, int64_t count) {
    StoreFirst(total, y, count);
  }
};

// Four totals hide the latency of each step.
template <class R>
double TotalOfRow(const float* x, int64_t size) {
  typename R::Total totals[4] = {R::Start(), R::Start(), R::Start(), R::Start()};
  int64_t i = 0;
  for (; i + 4 * R::kStep <= size; i += 4 * R::kStep) {
    SARD_UNROLL for (int j = 0; j < 4; ++j) {
      totals[j] = R::Take(totals[j], R::Read(x + i + j * R::kStep, R::kStep));
    }
  }
  for (; i < size; i += R::kStep) totals[0] = R::Take(totals[0], R::Read(x + i, size - i));
  return R::Across(R::Join(R::Join(totals[0], totals[1]), R::Join(totals[2], totals[3])));
}

template <class R, int kVectors>
HWY_INLINE void TotalChannels(const Window& window, int64_t first, int64_t count, double scale,
                              float* y) {
  typename R::Total totals[kVectors];
  SARD_UNROLL for (auto& total : totals) total = R::Start();
  for (int64_t plane = 0; plane < window.planes; ++plane) {
    for (int64_t row = 0; row < window.rows; ++row) {
      const float* x = window.data + plane * window.plane_stride + row * window.row_stride + first;
      for (int64_t column = 0; column < window.columns; ++column, x += window.column_stride) {
        SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
          totals[j] = R::Take(totals[j], R::Read(x + j * R::kStep, count));
        }
      }
    }
  }
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    R::Write(totals[j], scale, y + first + j * R::kStep, count);
  }
}

template <class R>
void TotalOfWindow(const Window& window, double scale, float* y, int64_t channels) {
  constexpr int kStep = R::kStep;
  int64_t c = 0;
  for (; c + 4 * kStep <= channels; c += 4 * kStep) TotalChannels<R, 4>(window, c, kStep, scale, y);
  for (; c < channels; c += kStep) TotalChannels<R, 1>(window, c, channels - c, scale, y);
}

double ReduceRow(Reduction reduction, const float* x, int64_t size) {
  switch (reduction) {
    case Reduction::kSum: return TotalOfRow<Summer<false>>(x, size);
    case Reduction::kSumSquare: return TotalOfRow<Summer<true>>(x, size);
    case Reduction::kMax: return TotalOfRow<Picker<true>>(x, size);
    default: return TotalOfRow<Picker<false>>(x, size);
  }
}

void ReduceRows(Reduction reduction, const float* x, int64_t rows, int64_t size, double scale,
                float* y) {
  int64_t i = 0;
  // Pairs, such as the parts of complex numbers, have only one sum to round.
  if (size == 2 && scale == 1 &&
      (reduction == Reduction::kSum || reduction == Reduction::kSumSquare)) {
    for (; i < rows; i += kLanes) {
      const int64_t left = 2 * (rows - i);
      float pairs[2 * kLanes];
      const float* from = x + 2 * i;
      if (left < 2 * kLanes) {
        std::fill(std::copy_n(from, left, pairs), std::end(pairs), 0.0F);
        from = pairs;
      }
      Vec a = Splat(0), b = a;
      hn::LoadInterleaved2(Tag(), from, a, b);
      StoreFirst(reduction == Reduction::kSum ? a + b : hn::MulAdd(a, a, b * b), y + i, rows - i);
    }
  }
  for (; i < rows; ++i)
    y[i] = static_cast<float>(scale * HWY_NAMESPACE::ReduceRow(reduction, x + i * size, size));
}

void ReduceWindow(Reduction reduction, const Window& window, double scale, float* y,
                  int64_t channels) {
  switch (reduction) {
    case Reduction::kSum: return TotalOfWindow<Summer<false>>(window, scale, y, channels);
    case Reduction::kSumSquare: return TotalOfWindow<Summer<true>>(window, scale, y, channels);
    case Reduction::kMax: return TotalOfWindow<Picker<true>>(window, scale, y, channels);
    default: return TotalOfWindow<Picker<false>>(window, scale, y, channels);
  }
}

// The sums of the distances from an origin, and of their squares, in each lane.
struct Distances {
  // On Arm, an implicit one would lack the target's attributes.
  HWY_INLINE explicit Distances(Wide origin = SplatWide(0))
      : origin(origin), sum(SplatWide(0)), squares(sum) {}

  HWY_INLINE void Take(const float* x, int64_t count, float rest = 0) {
    const Wide distance = Summer<false>::Read(x, count, rest) - origin;
    sum += distance;
    squares = hn::MulAdd(distance, distance, squares);
  }

  Wide origin, sum, squares;
};

template <int kVectors>
HWY_INLINE void SumDistancesOf(const float* x, int64_t pixels, int64_t stride, int64_t count,
                               const float* origins, double* sums, double* squares) {
  Distances lanes[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    lanes[j].origin = Summer<false>::Read(origins + j * kWideLanes, count);
  }
  for (int64_t i = 0; i < pixels; ++i, x += stride) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) lanes[j].Take(x + j * kWideLanes, count);
  }
  double results[2][kVectors * kWideLanes];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    hn::StoreU(lanes[j].sum, WideTag(), results[0] + j * kWideLanes);
    hn::StoreU(lanes[j].squares, WideTag(), results[1] + j * kWideLanes);
  }
  std::copy_n(results[0], kVectors * count, sums);
  std::copy_n(results[1], kVectors * count, squares);
}

void SumDistances(const float* x, int64_t pixels, int64_t channels, const float* origins,
                  double* sums, double* squares) {
  int64_t c = 0;
  for (; c + 4 * kWideLanes <= channels; c += 4 * kWideLanes) {
    SumDistancesOf<4>(x + c, pixels, channels, kWideLanes, origins + c, sums + c, squares + c);
  }
  for (; c < channels; c += kWideLanes) {
    SumDistancesOf<1>(x + c, pixels, channels, std::min<int64_t>(channels - c, kWideLanes),
                      origins + c, sums + c, squares + c);
  }
}

double ExpRow(const float* x, float peak, float* y, int64_t size) {
  constexpr int kBoost = 32;
  static_assert(kExpScale == static_cast<double>(int64_t{1} << kBoost));
  const auto exponent = [peak](Vec v) HWY_ATTR {
    return AtLeast((v - Splat(peak)) * Splat(kLog2E), Splat(-127 - kBoost));
  };
  const auto exp = [&](Vec v) HWY_ATTR { return Exp2<kBoost>(exponent(v)); };
  double total = 0;
  for (int64_t i = 0; i < size;) {
    Vec sum = Splat(0);
    const int64_t end = std::min<int64_t>(i + 32 * kLanes, size);
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      const float* const at = x + i;
      const Four values = Exp2<kBoost>(
          Each(exponent,
               Four{{Load(at), Load(at + kLanes), Load(at + 2 * kLanes), Load(at + 3 * kLanes)}}));
      SARD_UNROLL for (int k = 0; k < 4; ++k) Store(values.at[k], y + i + k * kLanes);
      sum += (values.at[0] + values.at[1]) + (values.at[2] + values.at[3]);
    }
    for (; i + kLanes <= end; i += kLanes) {
      const Vec value = exp(Load(x + i));
      Store(value, y + i);
      sum += value;
    }
    if (i < end) {
      const Vec value = exp(LoadFirst(x + i, end - i, -INFINITY));
      StoreFirst(value, y + i, end - i);
      sum += value;
      i = end;
    }
    total += Sum(sum);
  }
  return total;
}

Moments RowMoments(const float* x, int64_t size, bool centred, float epsilon) {
  if (!centred) return MomentsOf(0, 0, TotalOfRow<Summer<true>>(x, size), size, epsilon);
  const float origin = size > 0 ? x[0] : 0;
  const Distances none(SplatWide(origin));
  Distances lanes[4] = {none, none, none, none};
  int64_t i = 0;
  for (; i + 4 * kWideLanes <= size; i += 4 * kWideLanes) {
    SARD_UNROLL for (int j = 0; j < 4; ++j) lanes[j].Take(x + i + j * kWideLanes, kWideLanes);
  }
  for (; i < size; i += kWideLanes) lanes[0].Take(x + i, size - i, origin);
  const auto across = [&](Wide Distances::* part) HWY_ATTR {
    return Summer<false>::Across(lanes[0].*part + lanes[1].*part +
                                 (lanes[2].*part + lanes[3].*part));
  };
  return MomentsOf(origin, across(&Distances::sum), across(&Distances::squares), size, epsilon);
}

void NormalizeRow(const float* x, Moments moments, const float* scale, const float* bias, float* y,
                  int64_t size) {
  const Vec mean = Splat(moments.mean), factor = Splat(moments.inverse_deviation);
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t left = size - i;
    const Vec shift = bias ? LoadFirst(bias + i, left) : Splat(-0.0F);
    StoreFirst(
        hn::MulAdd((LoadFirst(x + i, left) - mean) * factor, LoadFirst(scale + i, left), shift),
        y + i, left);
  }
}

void BlendRows(const float* const* rows, const float* weights, int64_t count, float* y,
               int64_t size) {
  const Vec nothing = Splat(count > 0 ? -0.0F : 0);  // So that one row keeps the sign of its zeros.
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    Vec sums[4] = {nothing, nothing, nothing, nothing};
    for (int64_t k = 0; k < count; ++k) {
      SARD_UNROLL for (int j = 0; j < 4; ++j) {
        sums[j] = hn::MulAdd(Load(rows[k] + i + j * kLanes), Splat(weights[k]), sums[j]);
      }
    }
    SARD_UNROLL for (int j = 0; j < 4; ++j) Store(sums[j], y + i + j * kLanes);
  }
  for (; i < size; i += kLanes) {
    Vec sum = nothing;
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

double ReduceRow(Reduction reduction, const float* x, int64_t size) {
  return SARD_DISPATCH(ReduceRow)(reduction, x, size);
}
void ReduceWindow(Reduction reduction, const Window& window, double scale, float* y,
                  int64_t channels) {
  SARD_DISPATCH(ReduceWindow)(reduction, window, scale, y, channels);
}
void ReduceRows(Reduction reduction, const float* x, int64_t rows, int64_t size, double scale,
                float* y) {
  SARD_DISPATCH(ReduceRows)(reduction, x, rows, size, scale, y);
}
double ExpRow(const float* x, float peak, float* y, int64_t size) {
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
void SumDistances(const float* x, int64_t pixels, int64_t channels, const float* origins,
                  double* sums, double* squares) {
  SARD_DISPATCH(SumDistances)(x, pixels, channels, origins, sums, squares);
}
void SumProducts(const float* x, const int64_t* x_offsets, const float* w, const int64_t* w_offsets,
                 int64_t count, const float* bias, float* y, int64_t size) {
  SARD_DISPATCH(SumProducts)(x, x_offsets, w, w_offsets, count, bias, y, size);
}

}  // namespace sard::simd
#endif
