#include "simd/fourier.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/fourier.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

using SampleTag = hn::Rebind<float, DoubleTag>;
constexpr int kFrames = static_cast<int>(hn::MaxLanes(DoubleTag())), kPoint = 2 * kFrames;

HWY_INLINE Doubles SplatDouble(double value) { return hn::Set(DoubleTag(), value); }
HWY_INLINE Doubles LoadSamples(const float* at) {
  return hn::PromoteTo(DoubleTag(), hn::LoadU(SampleTag(), at));
}
HWY_INLINE void StoreSamples(Doubles x, float* at) {
  hn::StoreU(hn::DemoteTo(SampleTag(), x), SampleTag(), at);
}

struct Complex {
  Doubles re, im;
};

HWY_INLINE Complex LoadPoint(const double* at) {
  return {hn::LoadU(DoubleTag(), at), hn::LoadU(DoubleTag(), at + kFrames)};
}
HWY_INLINE void StorePoint(Complex z, double* at) {
  hn::StoreU(z.re, DoubleTag(), at);
  hn::StoreU(z.im, DoubleTag(), at + kFrames);
}
HWY_INLINE Complex Plus(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Complex Minus(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
HWY_INLINE Complex Times(Complex z, const double* root) {
  const Doubles re = SplatDouble(root[0]), im = SplatDouble(root[1]);
  return {hn::NegMulAdd(z.im, im, z.re * re), hn::MulAdd(z.re, im, z.im * re)};
}

// Each transforms points that lie `step` doubles apart. Point j is first turned by root j * `turn`.
HWY_INLINE void Butterfly2(double* at, int64_t step, const double* roots, int64_t turn) {
  const Complex a = LoadPoint(at), b = Times(LoadPoint(at + step), roots + turn);
  StorePoint(Plus(a, b), at);
  StorePoint(Minus(a, b), at + step);
}

HWY_INLINE void Butterfly4(double* at, int64_t step, const double* roots, int64_t turn) {
  const auto point = [=](int j)
                         HWY_ATTR { return Times(LoadPoint(at + j * step), roots + j * turn); };
  const Complex a = LoadPoint(at), b = point(1), c = point(2), d = point(3);
  const Complex even = Plus(a, c), odd = Plus(b, d), rest = Minus(a, c);
  const Complex turned = {b.im - d.im, d.re - b.re};
  StorePoint(Plus(even, odd), at);
  StorePoint(Plus(rest, turned), at + step);
  StorePoint(Minus(even, odd), at + 2 * step);
  StorePoint(Minus(rest, turned), at + 3 * step);
}

// Points j and radix - j have the same cosine and opposite sines, and so do their results. `unit`
// is the distance between the radix's own roots.
HWY_INLINE void OddButterfly(int radix, double* at, int64_t step, const double* roots, int64_t turn,
                             int64_t unit) {
  const auto point = [=](int j)
                         HWY_ATTR { return Times(LoadPoint(at + j * step), roots + j * turn); };
  double sums[kLargestRadix / 2 + 1][kPoint], gaps[kLargestRadix / 2 + 1][kPoint];
  const Complex first = LoadPoint(at);
  Complex total = first;
  for (int j = 1; j <= radix / 2; ++j) {
    const Complex a = point(j), b = point(radix - j);
    StorePoint(Plus(a, b), sums[j]);
    StorePoint(Minus(a, b), gaps[j]);
    total = Plus(total, Plus(a, b));
  }
  StorePoint(total, at);
  for (int k = 1; k <= radix / 2; ++k) {
    Complex even = first, odd = {SplatDouble(0), SplatDouble(0)};
    for (int j = 1, root = k; j <= radix / 2; ++j, root += root + k < radix ? k : k - radix) {
      const Doubles cosine = SplatDouble(roots[root * unit]),
                    sine = SplatDouble(roots[root * unit + 1]);
      const Complex sum = LoadPoint(sums[j]), gap = LoadPoint(gaps[j]);
      even = {hn::MulAdd(sum.re, cosine, even.re), hn::MulAdd(sum.im, cosine, even.im)};
      odd = {hn::NegMulAdd(gap.im, sine, odd.re), hn::MulAdd(gap.re, sine, odd.im)};
    }
    StorePoint(Plus(even, odd), at + k * step);
    StorePoint(Minus(even, odd), at + (radix - k) * step);
  }
}

// Joins each `radix` neighbouring transforms of `size` points into one. kRadix is 0 for any.
template <int kRadix>
HWY_NOINLINE void Pass(const FourierTables& tables, int given, int64_t size, double* work) {
  const int radix = kRadix > 0 ? kRadix : given;
  const int64_t step = size * kPoint, unit = 2 * tables.length / radix, least_turn = unit / size;
  const double* const roots = tables.roots;
  for (double *start = work, *end = work + tables.points * kPoint; start != end;
       start += radix * step) {
    for (int64_t k = 0; k < size; ++k) {
      double* const at = start + k * kPoint;
      if constexpr (kRadix == 2) {
        Butterfly2(at, step, roots, k * least_turn);
      } else if constexpr (kRadix == 4) {
        Butterfly4(at, step, roots, k * least_turn);
      } else {
        OddButterfly(radix, at, step, roots, k * least_turn, unit);
      }
    }
  }
}

void ReadPoints(const FourierTables& tables, const float* window, const float* data, double* work) {
  const auto sample = [=](int64_t at, int64_t k) HWY_ATTR {
    return window ? LoadSamples(data + at * kFrames) * SplatDouble(window[k])
                  : LoadSamples(data + at * kFrames);
  };
  for (int64_t k = 0; k < tables.points; ++k) {
    const Complex z = tables.points < tables.length
                          ? Complex{sample(2 * k, 2 * k), sample(2 * k + 1, 2 * k + 1)}
                      : tables.is_real ? Complex{sample(k, k), SplatDouble(0)}
                                       : Complex{sample(2 * k, k), sample(2 * k + 1, k)};
    StorePoint(z, work + int64_t{tables.places[k]} * kPoint);
  }
}

// Bin k, of at most `points`, from the spectra of the even and the odd samples.
HWY_INLINE Complex BinOfPairs(const FourierTables& tables, const double* work, int64_t k) {
  const bool is_end = k == 0 || k == tables.points;
  const Complex a = LoadPoint(work + (is_end ? 0 : k) * kPoint),
                b = LoadPoint(work + (is_end ? 0 : tables.points - k) * kPoint);
  if (is_end) return {k == 0 ? a.re + a.im : a.re - a.im, SplatDouble(0)};
  const Doubles half = SplatDouble(0.5);
  const Complex odd = Times({a.im + b.im, b.re - a.re}, tables.roots + 2 * k);
  return {(a.re + b.re + odd.re) * half, (a.im - b.im + odd.im) * half};
}

int FramesAtOnce() { return kFrames; }

void TransformFrames(const FourierTables& tables, const float* window, int64_t bins, float* data,
                     double* work) {
  ReadPoints(tables, window, data, work);
  int64_t size = 1;
  for (const int radix : tables.radices) {
    (radix == 4   ? Pass<4>
     : radix == 2 ? Pass<2>
     : radix == 3 ? Pass<3>
     : radix == 5 ? Pass<5>
                  : Pass<0>)(tables, radix, size, work);
    size *= radix;
  }
  for (int64_t k = 0; k < bins; ++k) {
    const bool is_mirrored = tables.is_real && 2 * k > tables.length;
    const int64_t bin = is_mirrored ? tables.length - k : k;
    Complex z = tables.points < tables.length ? BinOfPairs(tables, work, bin)
                                              : LoadPoint(work + bin * kPoint);
    if (is_mirrored) z.im = hn::Neg(z.im);
    // As in the reference kernel, a negative real bin leans towards the phase +pi.
    if (tables.is_real && (k == 0 || 2 * k == tables.length))
      z.im = z.re * hn::IfThenElseZero(hn::And(z.re<SplatDouble(0), z.re> SplatDouble(-INFINITY)),
                                       SplatDouble(-0x1p-60));
    StoreSamples(z.re, data + k * kPoint);
    StoreSamples(z.im, data + k * kPoint + kFrames);
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

int FramesAtOnce() { return SARD_DISPATCH(FramesAtOnce)(); }
void TransformFrames(const FourierTables& tables, const float* window, int64_t bins, float* data,
                     double* work) {
  SARD_DISPATCH(TransformFrames)(tables, window, bins, data, work);
}

}  // namespace sard::simd
#endif
