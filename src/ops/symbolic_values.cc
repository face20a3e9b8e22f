#include "ops/symbolic_values.h"

#include "tensor/index.h"

namespace sard::ops {
namespace {

Dim UnknownOf(ElementType type) {
  return type == kBool ? Truth(false, false) : Dim::UnknownValue();
}

bool Fits(const Dim& value, ElementType type) {
  if (type == kInt64) return true;
  const bool is_signed = IsSignedInteger(type);
  const int bits = type == kBool ? 1 : BitWidth(type) - is_signed;
  if (!value.is_number() && bits >= 31) return is_signed || value.LowerBound() >= 0;
  const int64_t largest = bits >= 63 ? INT64_MAX : (int64_t{1} << bits) - 1;
  return value.LowerBound() >= (is_signed ? -largest - 1 : 0) && value.UpperBound() <= largest;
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
    if (!Fits(value, type)) value = UnknownOf(type);
  }
  ctx.SetValues(0, std::move(values));
}

Dim Truth(bool surely_true, bool surely_false) {
  return surely_true ? Dim(1) : surely_false ? Dim(0) : Min(Dim::Unknown(), 1);
}

}  // namespace sard::ops
