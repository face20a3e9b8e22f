#include "ops/elementwise.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/memory_account.h"
#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double ClipToUnit(double x) { return Smaller(Larger(x, 0.0), 1.0); }

double Apply(const ops::Unary& op, double x) {
  using enum ops::Unary::Fn;
  const double alpha = op.alpha, beta = op.beta;
  switch (op.fn) {
    case kAbs: return std::abs(x);
    case kAcos: return std::acos(x);
    case kAcosh: return std::acosh(x);
    case kAsin: return std::asin(x);
    case kAsinh: return std::asinh(x);
    case kAtan: return std::atan(x);
    case kAtanh: return std::atanh(x);
    case kCeil: return std::ceil(x);
    case kCelu: return Larger(x, 0.0) + Smaller(alpha * std::expm1(x / alpha), 0.0);
    case kCos: return std::cos(x);
    case kCosh: return std::cosh(x);
    case kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case kErf: return std::erf(x);
    case kExp: return std::exp(x);
    case kExpm1: return std::expm1(x);
    case kFloor: return std::floor(x);
    case kGelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case kGeluTanh:  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
      return x * Sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case kHardSigmoid: return ClipToUnit(alpha * x + beta);
    case kHardSwish: return x * ClipToUnit(x / 6 + 0.5);
    case kIsInf: return std::isinf(x) ? (x < 0 ? alpha : beta) : 0;
    case kIsNaN: return std::isnan(x);
    case kLeakyRelu: return x < 0 ? alpha * x : x;
    case kLog: return std::log(x);
    case kLog1p: return std::log1p(x);
    case kMish: return x * std::tanh(Softplus(x));
    case kNeg: return -x;
    case kReciprocal: return 1 / x;
    case kRelu: return Larger(x, 0.0);
    case kRound: return std::nearbyint(x);
    case kSelu: return beta * (x > 0 ? x : alpha * std::expm1(x));
    case kShrink: return x < -alpha ? x + beta : x > alpha ? x - beta : 0;
    case kSigmoid: return Sigmoid(x);
    case kSign: return std::isnan(x) ? x : (x > 0) - (x < 0);
    case kSin: return std::sin(x);
    case kSinh: return std::sinh(x);
    case kSoftplus: return Softplus(x);
    case kSoftsign: return x / (1 + std::abs(x));
    case kSqrt: return std::sqrt(x);
    case kSwish: return x * Sigmoid(alpha * x);
    case kTan: return std::tan(x);
    case kTanh: return std::tanh(x);
    case kThresholdedRelu: return x > alpha ? x : 0;
    default: return x;  // The rest take no floats.
  }
}

template <std::integral T>
T Apply(const ops::Unary& op, T x) {
  using enum ops::Unary::Fn;
  const bool negative = std::cmp_less(x, 0);
  switch (op.fn) {
    case kAbs: return negative ? -Wrapping<T>(x) : x;
    case kBitwiseNot: return ~x;
    case kNeg: return -Wrapping<T>(x);
    case kNot: return x == 0;
    case kRelu: return negative ? 0 : x;
    default: return negative ? -1 : x != 0;  // kSign
  }
}

void Run(const ops::Unary& op, StepContext& ctx) {
  const ChunkReader input(ctx.Input(0));
  Tensor& output = ctx.Output(0);
  const bool real = op.fn == ops::Unary::Fn::kErf || op.fn == ops::Unary::Fn::kShrink;
  WithComputeType(real ? kFloat64 : ctx.Input(0).type(), [&]<class T>(T) {
    ForEachChunk(output.size(), [&](Chunk chunk) {
      T x[kChunkSize];
      input.Read(chunk, x);
      for (int i = 0; i < chunk.size; ++i) x[i] = Apply(op, x[i]);
      WriteChunk(x, chunk, output);
    });
  });
}
SARD_REFERENCE_KERNEL(Unary);

[[noreturn]] void FailDivision() {
  Fail<RunError>("an integer is divided by 0, which has no result. Check the node's inputs.");
}

template <class T>
T Quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) FailDivision();
    if (std::cmp_equal(b, -1)) return -Wrapping<T>(a);  // The lowest value would trap.
  }
  return a / b;
}

double Remainder(double a, double b, bool floors) {
  const double rest = std::fmod(a, b);
  if (!floors) return rest;
  return std::copysign(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest, b);
}

template <std::integral T>
T Remainder(T a, T b, bool floors) {
  const T rest = Wrapping<T>(a) - Wrapping<T>(Quotient(a, b)) * b;
  return floors && rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(b, 0) ? rest + b : rest;
}

double Power(double base, double exponent) { return std::pow(base, exponent); }

template <std::integral T>
T Power(T base, T exponent) {
  // 1 / base^n truncates as (1 / base)^n does.
  const bool inverts = std::cmp_less(exponent, 0);
  uint64_t result = 1, factor = inverts ? Quotient<T>(1, base) : base;
  for (uint64_t bits = inverts ? -Wrapping<T>(exponent) : exponent; bits != 0; bits >>= 1) {
    if (bits & 1) result *= factor;
    factor *= factor;
  }
  return result;
}

// Leaves the results in `a`.
template <class T>
void Apply(ops::Binary::Fn fn, T* a, const T* b, int count) {
  using enum ops::Binary::Fn;
  using W = Wrapping<T>;
  const auto each = [&](const auto& function) {
    for (int i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
  };
  switch (fn) {
    case kAdd: return each([](W x, W y) { return x + y; });
    case kSub: return each([](W x, W y) { return x - y; });
    case kMul: return each([](W x, W y) { return x * y; });
    case kDiv: return each([](T x, T y) { return Quotient(x, y); });
    case kPow: return each([](T x, T y) { return Power(x, y); });
    case kMod:
    case kFmod: return each([&](T x, T y) { return Remainder(x, y, fn == kMod); });
    case kEqual: return each([](T x, T y) { return x == y; });
    case kGreater: return each([](T x, T y) { return x > y; });
    case kGreaterOrEqual: return each([](T x, T y) { return x >= y; });
    case kLess: return each([](T x, T y) { return x < y; });
    case kLessOrEqual: return each([](T x, T y) { return x <= y; });
    case kPRelu: return each([](T x, W slope) { return x > 0 ? W(x) : W(x) * slope; });
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    if (fn == kAnd || fn == kBitwiseAnd) each([](T x, T y) { return x & y; });
    if (fn == kOr || fn == kBitwiseOr) each([](T x, T y) { return x | y; });
    if (fn == kXor || fn == kBitwiseXor) each([](T x, T y) { return x ^ y; });
    if (fn == kShiftLeft) each([](W x, W y) { return y < 64 ? x << y : 0; });
    if (fn == kShiftRight) each([](T x, W y) { return y < 64 ? x >> y : x >> 63 >> 1; });
  }
}

void Run(const ops::Binary& op, StepContext& ctx) {
  const Tensor &a = ctx.Input(0), &b = ctx.Input(1);
  Tensor& output = ctx.Output(0);
  Shape shape_b = b.shape();
  for (int i = op.TrailingOnes(a.rank(), b.rank()); i > 0; --i) shape_b.push_back(1);
  const ChunkReader left(a, output.shape()), right(b, shape_b, output.shape());
  if (a.type() == kString) {
    return ForEachChunk(output.size(), [&](Chunk chunk) {
      int64_t in_a[kChunkSize], in_b[kChunkSize];
      left.broadcast().Positions(chunk, in_a);
      right.broadcast().Positions(chunk, in_b);
      for (int i = 0; i < chunk.size; ++i) {
        output.data<bool>()[chunk.first + i] =
            a.data<std::string>()[in_a[i]] == b.data<std::string>()[in_b[i]];
      }
    });
  }
  // Only Pow mixes types. Its integer results wrap alike for signed and unsigned bases.
  WithComputeType(IsFloat(a.type()) ? a.type() : b.type(), [&]<class T>(T) {
    ForEachChunk(output.size(), [&](Chunk chunk) {
      T x[kChunkSize], y[kChunkSize];
      left.Read(chunk, x);
      right.Read(chunk, y);
      Apply(op.fn, x, y, chunk.size);
      WriteChunk(x, chunk, output);
    });
  });
}
SARD_REFERENCE_KERNEL(Binary);

void Run(const ops::Variadic& op, StepContext& ctx) {
  using enum ops::Variadic::Fn;
  Tensor& output = ctx.Output(0);
  WithComputeType(output.type(), [&]<class T>(T) {
    ForEachChunk(output.size(), [&](Chunk chunk) {
      T total[kChunkSize], x[kChunkSize];
      ChunkReader(ctx.Input(0), output.shape()).Read(chunk, total);
      for (int input = 1; input < ctx.num_inputs(); ++input) {
        ChunkReader(ctx.Input(input), output.shape()).Read(chunk, x);
        for (int i = 0; i < chunk.size; ++i) {
          total[i] = op.fn == kMax   ? Larger(total[i], x[i])
                     : op.fn == kMin ? Smaller(total[i], x[i])
                                     : total[i] + x[i];
        }
      }
      for (int i = 0; op.fn == kMean && i < chunk.size; ++i) total[i] /= ctx.num_inputs();
      WriteChunk(total, chunk, output);
    });
  });
}
SARD_REFERENCE_KERNEL(Variadic);

void Run(const ops::Clip& op, StepContext& ctx) {
  const ChunkReader input(ctx.Input(0));
  Tensor& output = ctx.Output(0);
  WithComputeType(output.type(), [&]<class T>(T) {
    std::optional<T> low = op.min, high = op.max;
    if (ctx.HasInput(1)) low = ctx.Input(1).At<T>(0);
    if (ctx.HasInput(2)) high = ctx.Input(2).At<T>(0);
    ForEachChunk(output.size(), [&](Chunk chunk) {
      T x[kChunkSize];
      input.Read(chunk, x);
      for (int i = 0; low && i < chunk.size; ++i) x[i] = Larger(x[i], *low);
      for (int i = 0; high && i < chunk.size; ++i) x[i] = Smaller(x[i], *high);
      WriteChunk(x, chunk, output);
    });
  });
}
SARD_REFERENCE_KERNEL(Clip);

template <class Element>
void Select(StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const ChunkReader condition(ctx.Input(0), output.shape());
  const Broadcast from_x(ctx.Input(1).shape(), output.shape());
  const Broadcast from_y(ctx.Input(2).shape(), output.shape());
  const auto* x = reinterpret_cast<const Element*>(ctx.Input(1).bytes());
  const auto* y = reinterpret_cast<const Element*>(ctx.Input(2).bytes());
  ForEachChunk(output.size(), [&](Chunk chunk) {
    uint8_t takes_x[kChunkSize];
    int64_t in_x[kChunkSize], in_y[kChunkSize];
    condition.ReadAs(chunk, kBool, takes_x);
    from_x.Positions(chunk, in_x);
    from_y.Positions(chunk, in_y);
    Element* out = reinterpret_cast<Element*>(output.bytes()) + chunk.first;
    for (int i = 0; i < chunk.size; ++i) CopyElement(takes_x[i] ? x[in_x[i]] : y[in_y[i]], out[i]);
  });
}

void Run(const ops::Where& /*op*/, StepContext& ctx) {
  if (ctx.Input(1).type() == kString) return Select<std::string>(ctx);
  switch (ElementSize(ctx.Input(1).type())) {
    case 1: return Select<std::array<char, 1>>(ctx);
    case 2: return Select<std::array<char, 2>>(ctx);
    case 4: return Select<std::array<char, 4>>(ctx);
    case 8: return Select<std::array<char, 8>>(ctx);
    default: return Select<std::array<char, 16>>(ctx);
  }
}
SARD_REFERENCE_KERNEL(Where);

}  // namespace
}  // namespace sard::ref
