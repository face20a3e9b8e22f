#include "ops/symbolic_values.h"

#include "ops/size_reasoning.h"
#include "sym/polynomial.h"
#include "tensor/index.h"

namespace sard::ops {
namespace {

Dim UnknownOf(ElementType type) {
  return type == kBool ? Truth(false, false) : Dim::UnknownValue();
}

bool Fits(const ShapeContext& ctx, const Dim& value, ElementType type) {
  if (type == kInt64) {
    // A minimum or a quotient is no larger than its operands, which did fit.
    const sym::Atom* atom = sym::AsAtom(value);
    if (value.is_number() || (atom && !atom->operands.empty())) return true;
  }
  const bool is_signed = IsSignedInteger(type);
  const int bits = type == kBool ? 1 : BitWidth(type) - is_signed;
  // The extremes of int64 stand for no bound at all.
  const int64_t largest = bits >= 63 ? INT64_MAX - 1 : (int64_t{1} << bits) - 1;
  const int64_t least = is_signed ? -largest - 1 : 0;
  // Everyday sizes overflow the narrow types, so for those nothing is assumed.
  if (bits < 31) return value.LowerBound() >= least && value.UpperBound() <= largest;
  return (is_signed || IsNatural(ctx, value)) && MayRelyOn(ctx, {value, least, largest});
}

}  // namespace

std::optional<Shape> PropagatedShape(const ShapeContext& ctx) {
  if (!ctx.HasOutput(0)) return std::nullopt;
  const ValueType& output = ctx.Output(0);
  if (!IsInteger(output.element_type()) && output.element_type() != kBool) return std::nullopt;
  if (!output.has_rank()) return std::nullopt;
  const Dim count = Product(output.dims());
  if (!count.is_number() || count.number() < 1 || count.number() > kMaxPropagated) {
    return std::nullopt;
  }
  return output.shape();
}

Dims BroadcastValues(ShapeContext& ctx, int input, const Shape& shape) {
  const ValueType& type = ctx.Input(input);
  const std::optional<Shape> own = type.shape();
  // A Dim cannot hold the upper half of uint64.
  const std::optional<Dims> values =
      own && type.element_type() != kUInt64 ? ctx.Values(input) : std::nullopt;
  const Shape strides = BroadcastStrides(own.value_or(Shape()), shape.rank());
  Dims repeated;
  Shape index = Shape::Filled(shape.rank(), 0);
  do {
    repeated.push_back(values ? values->at(Offset(index, strides))
                              : UnknownOf(type.element_type()));
  } while (NextIndex(index, shape));
  return repeated;
}

void SetFittingValues(ShapeContext& ctx, Dims values) {
  const ElementType type = ctx.Output(0).element_type();
  for (Dim& value : values) {
    if (!Fits(ctx, value, type)) value = UnknownOf(type);
  }
  ctx.SetValues(0, std::move(values));
}

Dim TruncatedQuotient(const ShapeContext& ctx, const Dim& a, const Dim& b) {
  const auto sign = [&](const Dim& x) {
    return IsNatural(ctx, x) ? 1 : x.UpperBound() <= 0 ? -1 : 0;
  };
  if (b.Is(1) || b.Is(-1)) return a * b;
  if (sign(b) == 0 || b.Is(0)) return Dim::UnknownValue();
  const Dim divisor = b * sign(b);
  if (sign(a) != 0) return FloorDiv(a * sign(a), divisor) * (sign(a) * sign(b));
  if (a.has_unknown() && a.LowerBound() == INT64_MIN) return Dim::UnknownValue();
  if (const std::optional<Dim> whole = sym::DivideExactly(a, b)) return *whole;
  return (FloorDiv(Max(a, 0), divisor) - FloorDiv(Max(-a, 0), divisor)) * sign(b);
}

Dim Truth(bool surely_true, bool surely_false) {
  return surely_true ? Dim(1) : surely_false ? Dim(0) : Min(Dim::Unknown(), 1);
}

}  // namespace sard::ops
