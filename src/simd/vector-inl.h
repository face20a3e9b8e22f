// Vector helpers and elementary functions. Highway includes this once for each target.
#if defined(SARD_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARD_SIMD_VECTOR_INL_H
#undef SARD_SIMD_VECTOR_INL_H
#else
#define SARD_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define SARD_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));
using DoubleTag = hn::ScalableTag<double>;
using Doubles = hn::Vec<DoubleTag>;
// The width of a packed panel. With 16 registers, a GEMM tile of 6 rows by 2 vectors takes 12 for
// sums, 2 for B and 1 for A. With 32 registers, it is 6 by 4.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int kPanel = kPanelVectors * kLanes;

HWY_INLINE Vec Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void Store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }
HWY_INLINE float Sum(Vec value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

// sum += a * b, for tiles that fill the registers. Left to itself, GCC reorders an unrolled loop
// and moves the sums from register to register, until some spill. An array whose element is itself
// the operand would stay in memory, hence the copy.
HWY_INLINE void AddProduct(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto total = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
  sum.raw = total;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// A row's tail goes through a whole vector too, so an element's result does not depend on where
// the row was cut.
HWY_INLINE Vec LoadFirst(const float* from, int64_t count, float rest = 0) {
  if (count >= kLanes) return Load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const auto mask = hn::FirstN(Tag(), count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, Tag(), from), Splat(rest));
#else
  float lanes[kLanes];
  Store(Splat(rest), lanes);
  std::memcpy(lanes, from, count * sizeof(float));
  return Load(lanes);
#endif
}
HWY_INLINE void StoreFirst(Vec value, float* to, int64_t count) {
  if (count >= kLanes) return Store(value, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#elif HWY_TARGET == HWY_AVX2
  // AMD's masked store takes some forty steps.
  const hn::Half<Tag> half;
  auto part = hn::LowerHalf(half, value);
  if (count & 4) {
    hn::StoreU(part, half, to);
    part = hn::UpperHalf(half, value);
    to += 4;
  }
  if (count & 2) {
    hn::StoreU(hn::LowerHalf(part), hn::Full64<float>(), to);
    part = hn::Shuffle1032(part);
    to += 2;
  }
  if (count & 1) *to = hn::GetLane(part);
#else
  float lanes[kLanes];
  Store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#endif
}

// These keep a NaN in `x`. On x86, min and max return their second operand if either is NaN.
HWY_INLINE Vec AtLeast(Vec x, Vec low) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Max(low, x);
  return hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vec AtMost(Vec x, Vec high) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Min(high, x);
  return hn::IfThenElse(x > high, high, x);
}
HWY_INLINE Vec Clamp(Vec x, Vec low, Vec high) { return AtMost(AtLeast(x, low), high); }

// A polynomial is one long chain, and the processor looks too short a way ahead to overlap enough
// of them. So the functions that take a V also take four vectors, and go through those in step.
struct Four {
  Vec at[4];
};
HWY_INLINE Vec PartOf(Vec all, int /*part*/) { return all; }
HWY_INLINE Vec PartOf(const Four& all, int part) { return all.at[part]; }

// function(operands...), part by part if any is a Four.
template <class Function, class... V>
HWY_INLINE auto Each(const Function& function, const V&... operands) {
  if constexpr ((std::is_same_v<V, Vec> && ...)) {
    return function(operands...);
  } else {
    const auto part = [&](int i) HWY_ATTR {
      Vec result = function(PartOf(operands, i)...);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
      asm volatile("" : "+v"(result.raw));  // Or GCC puts each chain together again.
#endif
      return result;
    };
    return Four{{part(0), part(1), part(2), part(3)}};
  }
}

// The coefficients run from the highest power down. Those below are minimax fits.
template <class V, class... Floats>
HWY_INLINE V Polynomial(V x, float first, float second, Floats... rest) {
  const auto step = [](Vec sum, Vec x, Vec next) HWY_ATTR { return hn::MulAdd(sum, x, next); };
  V sum = Each(step, Splat(first), x, Splat(second));
  ((sum = Each(step, sum, x, Splat(rest))), ...);
  return sum;
}

// Adding this leaves a number, rounded to an integer and plus the exponent's bias, in the low bits.
constexpr float kRounder = 0x1.8p23F + 127;
constexpr float kLog2E = 1.44269504F;

// 2^n from n + kRounder, for n from -126 to 127. It is 0 for -127, and infinite for 128.
HWY_INLINE Vec PowerOfTwo(Vec rounded) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
}

// 2^(x + kBoost), for an exponent from -127 to 128. The relative error is 2e-7, and results below
// 2^-126 become 0.
template <int kBoost = 0, class V>
HWY_INLINE V Exp2(V x) {
  const V rounded = Each([](Vec x) HWY_ATTR { return x + Splat(kRounder + kBoost); }, x);
  const V fraction =
      Each([](Vec x, Vec rounded) HWY_ATTR { return x - (rounded - Splat(kRounder + kBoost)); }, x,
           rounded);
  const V series = Polynomial(fraction, 0.00132646515F, 0.00967151899F, 0.0555073399F, 0.24022242F,
                              0.693146977F, 1.0F);
  return Each([](Vec rounded, Vec series) HWY_ATTR { return PowerOfTwo(rounded) * series; },
              rounded, series);
}

// Right to about an ulp over the whole range. ln 2 is split so that n times its head is exact, and
// 2^n is applied in two halves so that it overflows and underflows only when the result does.
HWY_INLINE Vec Exp(Vec x) {
  x = Clamp(x, Splat(-104), Splat(89));
  const Vec n = hn::MulAdd(x, Splat(kLog2E), Splat(kRounder)) - Splat(kRounder);
  const Vec r = hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
  const Vec half = hn::MulAdd(n, Splat(0.5F), Splat(kRounder));
  const Vec other_half = n - (half - Splat(kRounder)) + Splat(kRounder);
  return Polynomial(r, 0.0013814517F, 0.00836874163F, 0.0416683909F, 0.166665204F, 0.499999934F,
                    1.0F, 1.0F) *
         PowerOfTwo(half) * PowerOfTwo(other_half);
}

// numerator / (1 + e^-x)
template <class N, class V>
HWY_INLINE V TimesSigmoid(N numerator, V x) {
  const auto exponent = [](Vec x)
                            HWY_ATTR { return Clamp(x * Splat(-kLog2E), Splat(-127), Splat(128)); };
  return Each([](Vec numerator, Vec e) HWY_ATTR { return numerator / (Splat(1) + e); }, numerator,
              Exp2(Each(exponent, x)));
}
template <class V>
HWY_INLINE V Sigmoid(V x) {
  return TimesSigmoid(Splat(1), x);
}

HWY_INLINE Vec Tanh(Vec x) {
  // Near 0, subtracting from 1 would lose the leading digits.
  const Vec size = hn::Abs(x), square = x * x;
  const Vec small = hn::MulAdd(size * square,
                               Polynomial(square, -0.00628228395F, 0.0210776359F, -0.0538538311F,
                                          0.133326015F, -0.33333318F),
                               size);
  const Vec large =
      Splat(1) - Splat(2) / (Splat(1) + Exp2(AtMost(size * Splat(2 * kLog2E), Splat(64))));
  return hn::CopySignToAbs(hn::IfThenElse(square < Splat(0.3F), small, large), x);
}

constexpr float kEndOfTail = 11;

// The chance that a standard normal variable is above x, for x from 0 to kEndOfTail, where it is
// exactly 0. Its logarithm is smooth. The absolute error is 4e-8.
template <class V>
HWY_INLINE V NormalTail(V x) {
  return Exp2(Polynomial(x, -1.30865874e-06F, 2.19984613e-05F, -0.000108568413F, -0.000310366129F,
                         0.00726827094F, -0.0526200272F, -0.459174424F, -1.15110815F, -1.0F));
}

// Minus infinity meets a tail of 0, and gives NaN as the formula does.
template <class V>
HWY_INLINE V Gelu(V x) {
  const V tail =
      NormalTail(Each([](Vec x) HWY_ATTR { return AtMost(hn::Abs(x), Splat(kEndOfTail)); }, x));
  const auto finish = [](Vec x, Vec tail) HWY_ATTR {
    return hn::NegMulAdd(hn::Abs(AtMost(x, Splat(kEndOfTail))), tail, AtLeast(x, Splat(-0.0F)));
  };
  return Each(finish, x, tail);
}

HWY_INLINE Vec Erf(Vec x) {
  const Vec square = x * x;
  const Vec small = x * Polynomial(square, 0.00471986976F, -0.0267581312F, 0.112828377F,
                                   -0.376126093F, 1.12837917F);
  const Vec tail = NormalTail(AtMost(hn::Abs(x) * Splat(1.41421356F), Splat(kEndOfTail)));
  return hn::IfThenElse(square < Splat(0.25F), small,
                        hn::CopySignToAbs(hn::NegMulAdd(Splat(2), tail, Splat(1)), x));
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
