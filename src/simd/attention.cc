#include "simd/attention.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/attention.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// Spreads the fetching of what comes next evenly over the vectors.
class Fetcher {
 public:
  HWY_INLINE Fetcher(Upcoming upcoming, int64_t vectors)
      : next_(upcoming.data),
        goal_(next_),
        step_(upcoming.size / std::max<int64_t>(vectors, 1) + (upcoming.size > 0)) {}

  HWY_INLINE void Pass(int64_t vectors) {
    for (goal_ += vectors * step_; next_ < goal_; next_ += 16) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const float *next_, *goal_;
  int64_t step_;
};

template <int kKeys>
HWY_INLINE void ScoreSome(const float* query, const float* key, int64_t stride, int64_t size,
                          float* scores) {
  Vec sums[kKeys];
  SARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
  int64_t k = 0;
  for (; k + kLanes <= size; k += kLanes) {
    const Vec factor = Load(query + k);
    SARD_UNROLL for (int j = 0; j < kKeys; ++j) {
      sums[j] = hn::MulAdd(factor, Load(key + j * stride + k), sums[j]);
    }
  }
  SARD_UNROLL for (int j = 0; j < kKeys; ++j) scores[j] = Sum(sums[j]);
  for (; k < size; ++k) {
    for (int j = 0; j < kKeys; ++j) scores[j] += query[k] * key[j * stride + k];
  }
}

void ScoreKeys(const float* query, const Vectors& keys, float* scores) {
  const auto [data, stride, count, size, upcoming] = keys;
  Fetcher fetcher(upcoming, count);
  int64_t j = 0;
  for (; j + 4 <= count; j += 4) {
    fetcher.Pass(4);
    ScoreSome<4>(query, data + j * stride, stride, size, scores + j);
  }
  for (; j < count; ++j) ScoreSome<1>(query, data + j * stride, stride, size, scores + j);
}

template <int kVectors>
HWY_INLINE void MixSome(const float* weights, const Vectors& values, int64_t first, int64_t width,
                        float* y) {
  Vec sums[kVectors];
  SARD_UNROLL for (int i = 0; i < kVectors; ++i) sums[i] = LoadFirst(y + first + i * kLanes, width);
  const float* value = values.data + first;
  Fetcher fetcher(first == 0 ? values.upcoming : Upcoming(), values.count);
  for (int64_t j = 0; j < values.count; ++j, value += values.stride) {
    fetcher.Pass(1);
    const Vec weight = Splat(weights[j]);
    SARD_UNROLL for (int i = 0; i < kVectors; ++i) {
      sums[i] = hn::MulAdd(weight, LoadFirst(value + i * kLanes, width), sums[i]);
    }
  }
  SARD_UNROLL for (int i = 0; i < kVectors; ++i) StoreFirst(sums[i], y + first + i * kLanes, width);
}

void MixValues(const float* weights, const Vectors& values, float* y) {
  int64_t k = 0;
  for (; k + 8 * kLanes <= values.size; k += 8 * kLanes) MixSome<8>(weights, values, k, kLanes, y);
  for (; k + 4 * kLanes <= values.size; k += 4 * kLanes) MixSome<4>(weights, values, k, kLanes, y);
  for (; k < values.size; k += kLanes) MixSome<1>(weights, values, k, values.size - k, y);
}

// It may miss a NaN, which the exponential then keeps.
HWY_INLINE float Peak(const float* x, int64_t size, float start) {
  Vec peaks[4] = {Splat(start), Splat(start), Splat(start), Splat(start)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    SARD_UNROLL for (int j = 0; j < 4; ++j) peaks[j] = hn::Max(Load(x + i + j * kLanes), peaks[j]);
  }
  for (; i < size; i += kLanes) peaks[0] = hn::Max(Load(x + i), peaks[0]);
  const Vec peak = hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
  return hn::GetLane(hn::MaxOfLanes(Tag(), peak));
}

template <class V, class P>
HWY_INLINE V ExpBelow(V x, P peak) {
  const auto exponent = [](Vec x, Vec peak)
                            HWY_ATTR { return AtLeast((x - peak) * Splat(kLog2E), Splat(-127)); };
  return Exp2(Each(exponent, x, peak));
}

void Exponentiate(const Block& scores, float* peaks, float* totals, float* decays) {
  const auto [data, stride, rows, columns] = scores;
  const int64_t whole = columns / kLanes * kLanes, size = whole + (whole < columns ? kLanes : 0);
  // The peaks come first, so that the wait for one row's is not in the way of its exponentials.
  for (int64_t i = 0; i < rows; ++i) {
    float* row = data + i * stride;
    if (whole < size) {
      const auto inside = hn::FirstN(Tag(), columns - whole);
      Store(hn::IfThenElse(inside, Load(row + whole), Splat(-INFINITY)), row + whole);
    }
    decays[i] = peaks[i];
    peaks[i] = Peak(row, size, peaks[i]);
  }
  for (int64_t i = 0; i < rows; i += kLanes)
    Store(ExpBelow(Load(decays + i), Load(peaks + i)), decays + i);
  for (int64_t i = 0; i < rows; ++i) {
    float* row = data + i * stride;
    const Vec peak = Splat(peaks[i]);
    Vec total = Splat(0);
    int64_t j = 0;
    for (; j + 4 * kLanes <= size; j += 4 * kLanes) {
      float* const at = row + j;
      const Four values = ExpBelow(
          Four{{Load(at), Load(at + kLanes), Load(at + 2 * kLanes), Load(at + 3 * kLanes)}}, peak);
      SARD_UNROLL for (int k = 0; k < 4; ++k) Store(values.at[k], at + k * kLanes);
      total += (values.at[0] + values.at[1]) + (values.at[2] + values.at[3]);
    }
    for (; j < size; j += kLanes) {
      const Vec value = ExpBelow(Load(row + j), peak);
      Store(value, row + j);
      total += value;
    }
    totals[i] = totals[i] * decays[i] + Sum(total);
  }
}

template <bool kDivides>
HWY_INLINE void ApplyFactors(Operand x, Operand factors, const Block& y) {
  constexpr int64_t kAhead = 8;
  auto [to, stride, rows, columns] = y;
  for (; rows > 0; --rows, x.data += x.stride, factors.data += factors.stride, to += stride) {
    const Vec factor = Splat(*factors.data);
    const int64_t ahead = std::min(kAhead, rows - 1);
    for (int64_t j = 0; j < columns; j += kLanes) {
      __builtin_prefetch(x.data + ahead * x.stride + j);
      __builtin_prefetch(to + ahead * stride + j);
      const Vec value = LoadFirst(x.data + j, columns - j);
      StoreFirst(kDivides ? value / factor : value * factor, to + j, columns - j);
    }
  }
}

void ScaleRows(Operand x, Operand factors, const Block& y) { ApplyFactors<false>(x, factors, y); }
void DivideRows(Operand x, Operand divisors, const Block& y) { ApplyFactors<true>(x, divisors, y); }

bool AreFinite(const Block& x) {
  Vec bits = Splat(0);  // A number less itself has no bit set, unless it is not finite.
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j < x.columns; j += kLanes) {
      const Vec value = LoadFirst(x.data + i * x.stride + j, x.columns - j);
      bits = hn::Or(bits, hn::Sub(value, value));
    }
  }
  return Sum(bits) == 0;
}

void FillWhere(const bool* flags, bool when, float fill, float* x, int64_t size) {
  const hn::RebindToSigned<Tag> ints;
  const auto* bytes = reinterpret_cast<const uint8_t*>(flags);
  int64_t j = 0;
  for (; j + kLanes <= size; j += kLanes) {
    const auto wide = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint8_t, Tag>(), bytes + j));
    const auto unset = hn::RebindMask(Tag(), wide == hn::Zero(ints));
    Store(hn::IfThenElse(when ? hn::Not(unset) : unset, Splat(fill), Load(x + j)), x + j);
  }
  for (; j < size; ++j) x[j] = (bytes[j] != 0) == when ? fill : x[j];
}

void RotateHalves(const float* x, const float* cosines, const float* sines, int64_t offset,
                  float* y, int64_t pairs) {
  for (int64_t i = 0; i < pairs; i += kLanes) {
    const auto at = [=](const float* from) HWY_ATTR { return LoadFirst(from + i, pairs - i); };
    const Vec first = at(x), second = at(x + pairs);
    StoreFirst(hn::NegMulAdd(second, at(sines), first * at(cosines)), y + i, pairs - i);
    StoreFirst(hn::MulAdd(first, at(sines + offset), second * at(cosines + offset)), y + pairs + i,
               pairs - i);
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void ScoreKeys(const float* query, const Vectors& keys, float* scores) {
  SARD_DISPATCH(ScoreKeys)(query, keys, scores);
}
void MixValues(const float* weights, const Vectors& values, float* y) {
  SARD_DISPATCH(MixValues)(weights, values, y);
}
void Exponentiate(const Block& scores, float* peaks, float* totals, float* decays) {
  SARD_DISPATCH(Exponentiate)(scores, peaks, totals, decays);
}
void ScaleRows(Operand x, Operand factors, const Block& y) {
  SARD_DISPATCH(ScaleRows)(x, factors, y);
}
void DivideRows(Operand x, Operand divisors, const Block& y) {
  SARD_DISPATCH(DivideRows)(x, divisors, y);
}
bool AreFinite(const Block& x) { return SARD_DISPATCH(AreFinite)(x); }
void FillWhere(const bool* flags, bool when, float fill, float* x, int64_t size) {
  SARD_DISPATCH(FillWhere)(flags, when, fill, x, size);
}
void RotateHalves(const float* x, const float* cosines, const float* sines, int64_t offset,
                  float* y, int64_t pairs) {
  SARD_DISPATCH(RotateHalves)(x, cosines, sines, offset, y, pairs);
}

}  // namespace sard::simd
#endif
