// The shape and propagation rules of the elementwise operators.
#include "ops/elementwise.h"

#include <algorithm>

#include "ops/size_reasoning.h"
#include "ops/symbolic_values.h"
#include "sym/polynomial.h"

namespace sard::ops {
namespace {

void BroadcastAll(ShapeContext& ctx) {
  if (std::optional<Dims> dims = ctx.BroadcastInputs()) ctx.SetDims(0, *std::move(dims));
}

Dim AtMost(const Dim& a, const Dim& b) {
  return Truth(SurelyLessEqual(a, b), SurelyLessEqual(b, a) && SurelyDifferent(a, b));
}

Dim Equal(const ShapeContext& ctx, const Dim& a, const Dim& b) {
  const auto is_below = [&](const Dim& x, const Dim& y) {
    return x.UpperBound() < 0 && IsNatural(ctx, y);
  };
  if (a == b) return 1;
  if (SurelyDifferent(a, b) || is_below(a, b) || is_below(b, a)) return 0;
  const Dim gap = a - b;
  return gap.has_unknown() ? Truth(false, false) : 1 - Min(Max(Max(gap, 0), -gap), 1);
}

Dim Choose(const Dim& condition, const Dim& x, const Dim& y) {
  if (condition.is_number() || x == y) return condition.Is(0) ? y : x;
  if (!condition.has_unknown()) {
    Dim chosen = condition * x + (1 - condition) * y;
    if (!chosen.has_unknown()) return chosen;
  }
  return sym::Nameless(
      {std::min(x.LowerBound(), y.LowerBound()), std::max(x.UpperBound(), y.UpperBound())});
}

std::optional<Dim> Apply(const ShapeContext& ctx, Binary::Fn fn, const Dim& a, const Dim& b) {
  using enum Binary::Fn;
  switch (fn) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return TruncatedQuotient(ctx, a, b);
    case kMod: return Mod(a, b);
    case kFmod:
      if (a.LowerBound() >= 0 && b.LowerBound() >= 0) return Mod(a, b);
      return a - TruncatedQuotient(ctx, a, b) * b;
    case kPow: return b.Is(1) ? a : b.Is(2) ? a * a : Dim::UnknownValue();
    case kAnd: return Min(a, b);
    case kOr: return Max(a, b);
    case kXor: return Truth(SurelyDifferent(a, b), a == b);
    case kEqual: return Equal(ctx, a, b);
    case kGreater: return 1 - AtMost(a, b);
    case kGreaterOrEqual: return AtMost(b, a);
    case kLess: return 1 - AtMost(b, a);
    case kLessOrEqual: return AtMost(a, b);
    default: return std::nullopt;
  }
}

}  // namespace

void Unary::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  for (Dim& x : values) {
    switch (fn) {
      case Fn::kAbs: x = Max(x, -x); break;
      case Fn::kNeg: x = -x; break;
      case Fn::kNot: x = 1 - x; break;
      case Fn::kRelu: x = Max(x, 0); break;
      case Fn::kSign: x = Max(Min(x, 1), -1); break;
      default: return;
    }
  }
  SetFittingValues(ctx, std::move(values));
}

int Binary::TrailingOnes(int rank_a, int rank_b) const {
  if (!legacy_axis) return 0;
  const int64_t axis = *legacy_axis < 0 ? *legacy_axis + rank_a : *legacy_axis;
  return axis < 0 || axis > rank_a - rank_b ? 0 : static_cast<int>(rank_a - rank_b - axis);
}

void Binary::Infer(ShapeContext& ctx) const {
  if (refuses_floats && IsFloat(ctx.Input(0).element_type())) {
    Fail<ShapeError>(
        "fmod is 0, which is for integers before opset 28, but it has {}. Set fmod to 1.",
        ctx.DescribeInput(0));
  }
  if (!keeps_shape) return BroadcastAll(ctx);
  ctx.CopyDims(0, 0);
  if (!ctx.HasRank(0) || !ctx.HasRank(1)) return;
  const Dims& a = ctx.Input(0).dims();
  if (!legacy_axis) return ctx.CheckBroadcastsTo(1, a);

  const Dims& b = ctx.Input(1).dims();
  const int rank_a = ctx.Input(0).rank(), rank_b = ctx.Input(1).rank();
  const int first = rank_a - rank_b - TrailingOnes(rank_a, rank_b);
  const bool at_axis = first == *legacy_axis || first - rank_a == *legacy_axis;
  bool fits = first >= 0 && (at_axis || fn == Fn::kPRelu || !SurelyDifferent(Product(b), 1));
  for (int axis = 0; fits && axis < rank_b; ++axis) {
    fits = !SurelyDifferent(b[axis], 1) || !SurelyDifferent(b[axis], a[first + axis]);
  }
  if (!fits) {
    Fail<ShapeError>("{} does not line up with {} from axis {} on. Give it the sizes found there.",
                     ctx.DescribeInput(1), ctx.DescribeInput(0), *legacy_axis);
  }
}

void Binary::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape || legacy_axis) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  const Dims others = BroadcastValues(ctx, 1, *shape);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::optional<Dim> value = Apply(ctx, fn, values[i], others[i]);
    if (!value) return;
    values[i] = *value;
  }
  SetFittingValues(ctx, std::move(values));
}

void Variadic::Infer(ShapeContext& ctx) const { BroadcastAll(ctx); }

void Variadic::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);  // Only Max and Min take integers.
  if (!shape) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  for (int input = 1; input < ctx.num_inputs(); ++input) {
    const Dims others = BroadcastValues(ctx, input, *shape);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = fn == Fn::kMax ? Max(values[i], others[i]) : Min(values[i], others[i]);
    }
  }
  SetFittingValues(ctx, std::move(values));
}

void Clip::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(1);
  ctx.CheckSingleElement(2);
  ctx.CopyDims(0, 0);
}

void Clip::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  for (const int input : {1, 2}) {
    if (!ctx.HasInput(input)) continue;
    const Dim bound = BroadcastValues(ctx, input, Shape::Filled(ctx.Input(input).rank(), 1))[0];
    for (Dim& x : values) x = input == 1 ? Max(x, bound) : Min(x, bound);
  }
  SetFittingValues(ctx, std::move(values));
}

void Where::Infer(ShapeContext& ctx) const { BroadcastAll(ctx); }

void Where::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> shape = PropagatedShape(ctx);
  if (!shape) return;
  Dims values = BroadcastValues(ctx, 0, *shape);
  const Dims x = BroadcastValues(ctx, 1, *shape), y = BroadcastValues(ctx, 2, *shape);
  for (size_t i = 0; i < values.size(); ++i) values[i] = Choose(values[i], x[i], y[i]);
  ctx.SetValues(0, std::move(values));
}

SARD_REGISTER_OPS(ElementwiseOps);

}  // namespace sard::ops
