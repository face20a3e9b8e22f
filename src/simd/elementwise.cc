#include "simd/elementwise.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// Rows that follow one another without gaps are one long row.
HWY_INLINE bool IsDense(const Operand& x, const Block& y) {
  return x.stride == (x.repeats ? 0 : y.columns) && y.stride == y.columns;
}

// Reads a row, or the one element that stands for it, with no branch in the loop.
struct RowReader {
  HWY_INLINE RowReader(const Operand& x, int64_t row) : at(x.data + row * x.stride) {
    if (!x.repeats) return;
    Store(Splat(*at), lanes);
    at = lanes;
    step = 0;
  }
  HWY_INLINE Vec Next() {
    const Vec value = Load(at);
    at += step;
    return value;
  }

  const float* at;
  int step = kLanes;
  float lanes[kLanes];
};

template <class Function>
HWY_INLINE void Map(const Operand& x, Block y, const Function& function) {
  if (IsDense(x, y)) y = {y.data, 0, 1, y.rows * y.columns};
  for (int64_t row = 0; row < y.rows; ++row) {
    RowReader in(x, row);
    float* out = y.data + row * y.stride;
    int64_t left = y.columns;
    for (; left >= kLanes; left -= kLanes, out += kLanes) Store(function(in.Next()), out);
    if (left > 0) StoreFirst(function(LoadFirst(in.at, left)), out, left);
  }
}

template <class Function>
HWY_INLINE void MapFour(const float* x, int64_t x_step, float* y, int64_t y_step,
                        const Function& function) {
  const Four result =
      function(Four{{Load(x), Load(x + x_step), Load(x + 2 * x_step), Load(x + 3 * x_step)}});
  SARD_UNROLL for (int i = 0; i < 4; ++i) Store(result.at[i], y + i * y_step);
}

// For a function that also takes a Four: from four short rows, or else from one long one.
template <class Function>
HWY_NOINLINE void MapInFours(Operand x, Block y, const Function& function) {
  if (IsDense(x, y)) y = {y.data, 0, 1, y.rows * y.columns};
  const bool is_short = y.columns < 16 * kLanes && y.rows >= 4;
  const int64_t height = is_short ? 4 : 1, width = 4 / height * kLanes;
  const int64_t rows = x.repeats ? 0 : y.rows / height * height,
                columns = y.columns / width * width;
  const int64_t x_step = is_short ? x.stride : kLanes, y_step = is_short ? y.stride : kLanes;
  for (int64_t i = 0; i < rows; i += height) {
    for (int64_t j = 0; j < columns; j += width)
      MapFour(x.data + i * x.stride + j, x_step, y.data + i * y.stride + j, y_step, function);
  }
  for (const bool is_below : {false, true}) {
    const int64_t i = is_below ? rows : 0, j = is_below ? 0 : columns;
    const Block rest = {y.data + i * y.stride + j, y.stride, is_below ? y.rows - rows : rows,
                        y.columns - j};
    if (rest.rows > 0 && rest.columns > 0)
      Map({x.data + i * x.stride + j, x.stride, x.repeats}, rest, function);
  }
}

// `usual` where the mask is set, and otherwise the library's function of x.
HWY_NOINLINE Vec FixLanes(hn::Mask<Tag> mask, Vec usual, Vec x, float (*function)(float)) {
  float flags[kLanes], lanes[kLanes];
  Store(hn::IfThenElseZero(mask, Splat(1)), flags);
  Store(hn::IfThenElse(mask, usual, x), lanes);
  for (int i = 0; i < kLanes; ++i) lanes[i] = flags[i] != 0 ? lanes[i] : function(lanes[i]);
  return Load(lanes);
}

// The polynomials from here on are Taylor series, cut where the next term is below a rounding.
template <bool kCosine>
HWY_INLINE Vec Sine(Vec x) {
  // |x| is r plus n quarter turns. Pi / 2 is split into parts of 9 bits, whose products with n are
  // exact even without an FMA.
  constexpr float kToInteger = 0x1.8p23F;
  const Vec size = hn::Abs(x);
  const Vec rounded = hn::MulAdd(size, Splat(0.636619772F), Splat(kToInteger));
  const Vec n = rounded - Splat(kToInteger);
  Vec r = size;
  SARD_UNROLL for (const float part : {0x1.92p+0F, 0x1.fbp-12F, 0x1.51p-22F, 6.0771005e-11F}) {
    r = hn::NegMulAdd(n, Splat(part), r);
  }
  const Vec square = r * r;
  const Vec sine = hn::MulAdd(
      r * square, Polynomial(square, 1 / 362880.0F, -1 / 5040.0F, 1 / 120.0F, -1 / 6.0F), r);
  const Vec cosine = Polynomial(square, 1 / 40320.0F, -1 / 720.0F, 1 / 24.0F, -0.5F, 1.0F);
  const hn::RebindToUnsigned<Tag> words;
  const auto quadrant = hn::BitCast(words, rounded) + hn::Set(words, kCosine);
  const auto is_odd = hn::RebindMask(Tag(), hn::TestBit(quadrant, hn::Set(words, 1)));
  const Vec signs = hn::Xor(hn::BitCast(Tag(), hn::ShiftLeft<30>(quadrant)), kCosine ? size : x);
  const Vec y = hn::Xor(hn::IfThenElse(is_odd, cosine, sine), hn::And(signs, Splat(-0.0F)));
  const auto in_range = size < Splat(HWY_NATIVE_FMA ? 0x1p18F : 0x1p15F);
  return hn::AllTrue(Tag(), in_range) ? y : FixLanes(in_range, y, x, kCosine ? cosf : sinf);
}

HWY_INLINE Vec SquareRoot(Vec x) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) lane = std::sqrt(lane);
  return Load(lanes);
#else
  return hn::Sqrt(x);
#endif
}

// log(1 + u), for u from -1/2 to 1, as 2 atanh(u / (2 + u)).
HWY_INLINE Vec LogOnePlus(Vec u) {
  const Vec s = u / (Splat(2) + u);
  return s * Polynomial(s * s, 2 / 13.0F, 2 / 11.0F, 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F, 2.0F);
}

HWY_INLINE Vec Log(Vec x) {
  // x is 2^n times a number from 3/4 to 3/2.
  const hn::RebindToSigned<Tag> ints;
  const auto bits = hn::BitCast(ints, x);
  const auto n =
      hn::ShiftRight<23>(hn::BitCast(ints, hn::Abs(x)) - hn::BitCast(ints, Splat(0.75F)));
  const Vec rest = hn::BitCast(Tag(), bits - hn::ShiftLeft<23>(n));
  const Vec y =
      hn::MulAdd(hn::ConvertTo(Tag(), n), Splat(0.693147181F), LogOnePlus(rest - Splat(1)));
  const auto normal = hn::And(x >= Splat(0x1p-126F), x < Splat(INFINITY));
  return hn::AllTrue(Tag(), normal) ? y : FixLanes(normal, y, x, logf);
}

HWY_INLINE Vec Atan(Vec x) {
  // The angle is measured from the nearest of 0, 45 and 90 degrees.
  const Vec size = hn::Abs(x), one = Splat(1);
  const auto middle = size > Splat(0.414213562F), steep = size > Splat(2.41421356F);
  const Vec t = hn::IfThenElse(steep, Splat(-1), hn::IfThenElse(middle, size - one, size)) /
                hn::IfThenElse(steep, size, hn::IfThenElse(middle, size + one, one));
  const Vec base =
      hn::IfThenElse(steep, Splat(1.57079633F), hn::IfThenElseZero(middle, Splat(0.785398163F)));
  const Vec series = Polynomial(t * t, 1 / 17.0F, -1 / 15.0F, 1 / 13.0F, -1 / 11.0F, 1 / 9.0F,
                                -1 / 7.0F, 1 / 5.0F, -1 / 3.0F, 1.0F);
  return hn::CopySignToAbs(hn::MulAdd(t, series, base), x);
}

void Activate(const Activation& activation, Operand x, const Block& y) {
  const Vec alpha = Splat(activation.alpha), beta = Splat(activation.beta);
  const Vec zero = Splat(0), one = Splat(1);
  switch (activation.kind) {
    case Activation::kIdentity: return Map(x, y, [](Vec v) HWY_ATTR { return v; });
    case Activation::kClamp:
      return Map(x, y, [&](Vec v) HWY_ATTR {
        v = hn::IfThenElse(v <= alpha, alpha, v);  // So that Relu(-0) is +0.
        return hn::IfThenElse(v >= beta, beta, v);
      });
    case Activation::kAbs: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Abs(v); });
    case Activation::kAtan: return Map(x, y, [](Vec v) HWY_ATTR { return Atan(v); });
    case Activation::kCos: return Map(x, y, [](Vec v) HWY_ATTR { return Sine<true>(v); });
    // Highway's portable Ceil and Floor lose the sign of a zero.
    case Activation::kCeil:
      return Map(x, y, [](Vec v) HWY_ATTR { return hn::CopySign(hn::Ceil(v), v); });
    case Activation::kElu:
      // e^v - 1 = 2t / (1 - t) for t = tanh(v / 2), which stays accurate near 0.
      return Map(x, y, [&](Vec v) HWY_ATTR {
        const Vec t = Tanh(v * Splat(0.5F));
        return beta * hn::IfThenElse(v < zero, alpha * (t + t) / (one - t), v);
      });
    case Activation::kErf: return Map(x, y, [](Vec v) HWY_ATTR { return Erf(v); });
    case Activation::kExp: return Map(x, y, [](Vec v) HWY_ATTR { return Exp(v); });
    case Activation::kFloor:
      return Map(x, y, [](Vec v) HWY_ATTR { return hn::CopySign(hn::Floor(v), v); });
    case Activation::kGelu: return MapInFours(x, y, [](auto v) HWY_ATTR { return Gelu(v); });
    case Activation::kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return MapInFours(x, y, [](auto v) HWY_ATTR {
        const auto twice_u = [](Vec v) HWY_ATTR {
          return v * Polynomial(v * v, 1.59576912F * 0.044715F, 1.59576912F);
        };
        return TimesSigmoid(v, Each(twice_u, v));
      });
    case Activation::kHalfPower:
      return Map(x, y, [&](Vec v) HWY_ATTR {
        return SquareRoot(hn::IfThenElse(v == Splat(-INFINITY), hn::Abs(v), v + zero));
      });
    case Activation::kHardSigmoid:
      return Map(x, y,
                 [&](Vec v) HWY_ATTR { return Clamp(hn::MulAdd(v, alpha, beta), zero, one); });
    case Activation::kHardSwish:
      return Map(x, y,
                 [&](Vec v) HWY_ATTR { return v * Clamp(hn::MulAdd(v, alpha, beta), zero, one); });
    case Activation::kLeakyRelu:
      return Map(x, y, [&](Vec v) HWY_ATTR { return hn::IfThenElse(v < zero, v * alpha, v); });
    case Activation::kLog: return Map(x, y, [](Vec v) HWY_ATTR { return Log(v); });
    case Activation::kMish:
      // tanh(log(1 + e)) = n / (n + 2) for n = e (e + 2).
      return Map(x, y, [](Vec v) HWY_ATTR {
        const Vec e = Exp(AtMost(v, Splat(20))), n = e * (e + Splat(2));
        return v * (n / (n + Splat(2)));
      });
    case Activation::kNeg: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Neg(v); });
    case Activation::kReciprocal: return Map(x, y, [&](Vec v) HWY_ATTR { return one / v; });
    case Activation::kSigmoid: return MapInFours(x, y, [](auto v) HWY_ATTR { return Sigmoid(v); });
    case Activation::kSin: return Map(x, y, [](Vec v) HWY_ATTR { return Sine<false>(v); });
    case Activation::kSoftplus:
      return Map(x, y, [&](Vec v) HWY_ATTR {
        return AtLeast(v, zero) + LogOnePlus(Exp(hn::Neg(hn::Abs(v))));
      });
    case Activation::kSoftsign:
      return Map(x, y, [&](Vec v) HWY_ATTR { return v / (one + hn::Abs(v)); });
    case Activation::kSqrt: return Map(x, y, [](Vec v) HWY_ATTR { return SquareRoot(v); });
    case Activation::kSwish:
      return MapInFours(x, y, [&](auto v) HWY_ATTR {
        return TimesSigmoid(v, Each([](Vec v, Vec alpha) HWY_ATTR { return v * alpha; }, v, alpha));
      });
    case Activation::kTanh: return Map(x, y, [](Vec v) HWY_ATTR { return Tanh(v); });
  }
}

template <class Function>
HWY_INLINE void Zip(const Operand& a, const Operand& b, Block y, const Function& function) {
  if (IsDense(a, y) && IsDense(b, y)) y = {y.data, 0, 1, y.rows * y.columns};
  for (int64_t row = 0; row < y.rows; ++row) {
    RowReader u(a, row), v(b, row);
    float* out = y.data + row * y.stride;
    int64_t left = y.columns;
    for (; left >= kLanes; left -= kLanes, out += kLanes) Store(function(u.Next(), v.Next()), out);
    if (left > 0) StoreFirst(function(LoadFirst(u.at, left), LoadFirst(v.at, left)), out, left);
  }
}

// These keep a NaN on either side. Of two zeros they give the second.
HWY_INLINE Vec Larger(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vec Smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }

void Combine(Arithmetic arithmetic, Operand a, Operand b, const Block& y) {
  switch (arithmetic) {
    case Arithmetic::kAdd: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u + v; });
    case Arithmetic::kSub: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u - v; });
    case Arithmetic::kMul: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u * v; });
    case Arithmetic::kDiv: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u / v; });
    case Arithmetic::kMax: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return Larger(u, v); });
    case Arithmetic::kMin: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return Smaller(u, v); });
    case Arithmetic::kPRelu:
      return Zip(a, b, y,
                 [](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(u < Splat(0), u * v, u); });
  }
}

// Each function has a pass of its own, so that its vectors overlap.
void LstmCell(float* gates, float* cell, float* hidden, int64_t size) {
  const float *input = gates, *output = gates + size, *forget = gates + 2 * size;
  float* const fresh = gates + 3 * size;
  HWY_NAMESPACE::Activate({Activation::kSigmoid}, {gates}, {gates, 0, 1, 3 * size});
  HWY_NAMESPACE::Activate({Activation::kTanh}, {fresh}, {fresh, 0, 1, size});
  for (int64_t i = 0; i < size; i += kLanes) {
    const auto at = [&](const float* row) HWY_ATTR { return LoadFirst(row + i, size - i); };
    const Vec state = hn::MulAdd(at(cell), at(forget), at(fresh) * at(input));
    StoreFirst(state, cell + i, size - i);
    StoreFirst(Tanh(state) * at(output), hidden + i, size - i);
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void Activate(const Activation& activation, Operand x, const Block& y) {
  SARD_DISPATCH(Activate)(activation, x, y);
}
void Combine(Arithmetic arithmetic, Operand a, Operand b, const Block& y) {
  SARD_DISPATCH(Combine)(arithmetic, a, b, y);
}
void LstmCell(float* gates, float* cell, float* hidden, int64_t size) {
  SARD_DISPATCH(LstmCell)(gates, cell, hidden, size);
}

}  // namespace sard::simd
#endif
