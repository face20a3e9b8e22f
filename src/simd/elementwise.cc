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

void Activate(const Activation& activation, Operand x, const Block& y) {
  const Vec alpha = Splat(activation.alpha), beta = Splat(activation.beta);
  const Vec zero = Splat(0), one = Splat(1);
  switch (activation.kind) {
    case Activation::kIdentity: return Map(x, y, [](Vec v) HWY_ATTR { return v; });
    case Activation::kClamp:
      return Map(x, y, [&](Vec v) HWY_ATTR { return Clamp(v, alpha, beta); });
    case Activation::kAbs: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Abs(v); });
    case Activation::kCeil: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Ceil(v); });
    case Activation::kElu:
      // e^v - 1 = 2t / (1 - t) for t = tanh(v / 2), which stays accurate near 0.
      return Map(x, y, [&](Vec v) HWY_ATTR {
        const Vec t = Tanh(v * Splat(0.5F));
        return hn::IfThenElse(v < zero, alpha * (t + t) / (one - t), v);
      });
    case Activation::kErf: return Map(x, y, [](Vec v) HWY_ATTR { return Erf(v); });
    case Activation::kExp: return Map(x, y, [](Vec v) HWY_ATTR { return Exp(v); });
    case Activation::kFloor: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Floor(v); });
    case Activation::kGelu: return Map(x, y, [](Vec v) HWY_ATTR { return Gelu(v); });
    case Activation::kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return Map(x, y, [](Vec v) HWY_ATTR {
        return TimesSigmoid(v, v * Polynomial(v * v, 1.59576912F * 0.044715F, 1.59576912F));
      });
    case Activation::kHardSigmoid:
      return Map(x, y,
                 [&](Vec v) HWY_ATTR { return Clamp(hn::MulAdd(v, alpha, beta), zero, one); });
    case Activation::kHardSwish:
      return Map(x, y,
                 [&](Vec v) HWY_ATTR { return v * Clamp(hn::MulAdd(v, alpha, beta), zero, one); });
    case Activation::kLeakyRelu:
      return Map(x, y, [&](Vec v) HWY_ATTR { return hn::IfThenElse(v < zero, v * alpha, v); });
    case Activation::kNeg: return Map(x, y, [](Vec v) HWY_ATTR { return hn::Neg(v); });
    case Activation::kReciprocal: return Map(x, y, [&](Vec v) HWY_ATTR { return one / v; });
    case Activation::kSigmoid: return Map(x, y, [](Vec v) HWY_ATTR { return Sigmoid(v); });
    case Activation::kSqrt:
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
      return Map(x, y, [](Vec v) HWY_ATTR {
        float lanes[kLanes];
        Store(v, lanes);
        for (float& lane : lanes) lane = std::sqrt(lane);
        return Load(lanes);
      });
#else
      return Map(x, y, [](Vec v) HWY_ATTR { return hn::Sqrt(v); });
#endif
    case Activation::kSwish:
      return Map(x, y, [&](Vec v) HWY_ATTR { return TimesSigmoid(v, v * alpha); });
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

void Combine(Arithmetic arithmetic, Operand a, Operand b, const Block& y) {
  switch (arithmetic) {
    case Arithmetic::kAdd: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u + v; });
    case Arithmetic::kSub: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u - v; });
    case Arithmetic::kMul: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u * v; });
    case Arithmetic::kDiv: return Zip(a, b, y, [](Vec u, Vec v) HWY_ATTR { return u / v; });
    case Arithmetic::kMax:
      return Zip(a, b, y,
                 [](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(v == v, AtLeast(u, v), v); });
    case Arithmetic::kMin:
      return Zip(a, b, y,
                 [](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(v == v, AtMost(u, v), v); });
    case Arithmetic::kPRelu:
      return Zip(a, b, y,
                 [](Vec u, Vec v) HWY_ATTR { return hn::IfThenElse(u < Splat(0), u * v, u); });
  }
}

void LstmCell(const float* gates, float* cell, float* hidden, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const auto gate = [&](int index)
                          HWY_ATTR { return LoadFirst(gates + index * size + i, size - i); };
    const Vec state =
        TimesSigmoid(LoadFirst(cell + i, size - i), gate(2)) + TimesSigmoid(Tanh(gate(3)), gate(0));
    StoreFirst(state, cell + i, size - i);
    StoreFirst(TimesSigmoid(Tanh(state), gate(1)), hidden + i, size - i);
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
void LstmCell(const float* gates, float* cell, float* hidden, int64_t size) {
  SARD_DISPATCH(LstmCell)(gates, cell, hidden, size);
}

}  // namespace sard::simd
#endif
