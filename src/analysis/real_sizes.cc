#include "analysis/real_sizes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "analysis/constants.h"
#include "ops/cast.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/symbolic_values.h"

namespace sard::analysis {

struct RealSizes {
  struct Fraction {
    // Unless the denominator is a power of 2, the float is only near the fraction. It still has
    // the same floor and ceiling.
    bool is_exact() const { return std::has_single_bit(static_cast<uint64_t>(denominator)); }

    Dim numerator;
    int64_t denominator = 1;
    std::vector<ops::Bound> conditions = {};  // Under which no step so far has lost a digit.
  };

  std::vector<std::optional<Fraction>> elements;
};

namespace {

using Fraction = RealSizes::Fraction;
using Element = std::optional<Fraction>;
using Elements = std::vector<Element>;

constexpr int64_t kLargestDenominator = 1 << 16;

bool IsWideFloat(ElementType type) { return type == kFloat32 || type == kFloat64; }

// The fraction as a float of this type holds it.
Element Stored(Fraction fraction, ElementType type) {
  constexpr size_t kMostConditions = 16;
  if (fraction.denominator > kLargestDenominator || fraction.conditions.size() > kMostConditions) {
    return std::nullopt;
  }
  const int64_t largest = (int64_t{1} << (type == kFloat32 ? 24 : 53)) -
                          (fraction.is_exact() ? 0 : fraction.denominator + 1);
  fraction.conditions.push_back({fraction.numerator, -largest, largest});
  return fraction;
}

Element FromNumber(double number) {
  const double units = number * kLargestDenominator;
  if (!(std::abs(units) < 0x1p53) || units != std::trunc(units)) return std::nullopt;
  const int64_t common = std::gcd(static_cast<int64_t>(units), kLargestDenominator);
  return Fraction{static_cast<int64_t>(units) / common, kLargestDenominator / common};
}

std::optional<Elements> ElementsOf(const Fact& fact) {
  if (fact.reals) return fact.reals->elements;
  const Dim count = Product(fact.type.dims());
  if (!fact.type.has_rank() || !count.is_number() || count.number() > ops::kMaxPropagated) {
    return std::nullopt;
  }
  Elements elements(count.number());
  if (const std::optional<Tensor> tensor = ReadConstant(fact)) {
    for (int64_t i = 0; i < tensor->size(); ++i) elements[i] = FromNumber(tensor->At<double>(i));
  }
  return elements;
}

Element Rounded(const Element& x, ops::Unary::Fn fn) {
  using enum ops::Unary::Fn;
  if (!x) return x;
  if (fn == kNeg) return Fraction{-x->numerator, x->denominator, x->conditions};
  if (fn != kFloor && fn != kCeil) return std::nullopt;
  return Fraction{(fn == kFloor ? FloorDiv : CeilDiv)(x->numerator, x->denominator), 1,
                  x->conditions};
}

Element Combined(const Element& a, const Element& b, ops::Binary::Fn fn, ElementType type) {
  using enum ops::Binary::Fn;
  if (!a || !b || !a->is_exact() || !b->is_exact()) return std::nullopt;
  Fraction result = *a;
  result.conditions.insert(result.conditions.end(), b->conditions.begin(), b->conditions.end());
  if (fn == kAdd || fn == kSub) {
    result.denominator = std::max(a->denominator, b->denominator);
    result.numerator = a->numerator * (result.denominator / a->denominator) +
                       b->numerator * (result.denominator / b->denominator) * (fn == kAdd ? 1 : -1);
  } else if (fn == kMul) {
    result.numerator = a->numerator * b->numerator;
    result.denominator *= b->denominator;
  } else if (const Dim& divisor = b->numerator; fn == kDiv && divisor.is_number() &&
                                                divisor.number() > 0 &&
                                                divisor.number() <= kLargestDenominator) {
    result.numerator = a->numerator * b->denominator;
    result.denominator *= divisor.number();
  } else {
    return std::nullopt;
  }
  return Stored(std::move(result), type);
}

// Shows a rule that moves elements their positions in place of the floats, to see where each goes.
class Positions final : public ShapeContext {
 public:
  Positions(ShapeContext& outer, std::vector<Dims> positions)
      : ShapeContext(outer.node()), outer_(&outer), positions_(std::move(positions)) {
    for (int i = 0; i < std::ssize(positions_); ++i)
      types_.emplace_back(kInt64, outer.Input(i).dims());
    SetOutput(0, ValueType(kInt64, outer.Output(0).dims()));
  }

 private:
  bool IsMoved(int index) const { return index < std::ssize(positions_); }
  const ValueType& TypeOfInput(int index) const override {
    return IsMoved(index) ? types_[index] : outer_->Input(index);
  }
  const Tensor* ConstantOfInput(int index) override { return outer_->Constant(index); }
  const Dims* SymbolsOfInput(int index) override {
    return IsMoved(index) ? &positions_[index] : nullptr;
  }

  ShapeContext* outer_;
  std::vector<Dims> positions_;
  std::vector<ValueType> types_;
};

Elements Moved(const ops::Operator& op, ShapeContext& ctx, std::span<const Fact* const> data) {
  Elements all, moved;
  std::vector<Dims> positions;
  for (const Fact* input : data) {
    const std::optional<Elements> elements = input ? ElementsOf(*input) : std::nullopt;
    if (!elements) return {};
    Dims& own = positions.emplace_back(elements->size());
    std::iota(own.begin(), own.end(), std::ssize(all));
    all.insert(all.end(), elements->begin(), elements->end());
  }
  Positions traced(ctx, std::move(positions));
  op.Propagate(traced);
  for (const Dim& position : traced.OutputValues(0).value_or(Dims())) {
    moved.push_back(position.is_number() ? all.at(position.number()) : std::nullopt);
  }
  return moved;
}

Elements Converted(const Fact& input, ElementType type) {
  Elements elements;
  if (input.reals) {
    for (const Element& x : input.reals->elements) elements.push_back(x ? Stored(*x, type) : x);
  } else {
    for (const Dim& value : *input.values) elements.push_back(Stored({value}, type));
  }
  return elements;
}

Elements Computed(const ops::Operator& op, ShapeContext& ctx, std::span<const Fact* const> inputs,
                  size_t count) {
  const ElementType type = ctx.Output(0).element_type();
  Elements result;
  if (op.As<ops::Concat>()) return Moved(op, ctx, inputs);
  if (op.IsView() || op.As<ops::Gather>() || op.As<ops::Slice>()) {
    return Moved(op, ctx, inputs.first(1));
  }
  if (const auto* unary = op.As<ops::Unary>()) {
    for (const Element& x : inputs[0]->reals->elements) result.push_back(Rounded(x, unary->fn));
  } else if (const auto* binary = op.As<ops::Binary>()) {
    const std::optional<Elements> a = ElementsOf(*inputs[0]), b = ElementsOf(*inputs[1]);
    const auto lines_up = [&](const auto& x) {
      return x && (x->size() == count || x->size() == 1);
    };
    for (size_t i = 0; lines_up(a) && lines_up(b) && i < count; ++i) {
      result.push_back(Combined((*a)[i % a->size()], (*b)[i % b->size()], binary->fn, type));
    }
  }
  return result;
}

void CastToIntegers(ShapeContext& ctx, const Elements& elements) {
  Dims values;
  for (const Element& x : elements) {
    const bool is_known =
        x && std::all_of(x->conditions.begin(), x->conditions.end(),
                         [&](const ops::Bound& bound) { return ops::MayRelyOn(ctx, bound); });
    values.push_back(is_known ? ops::TruncatedQuotient(ctx, x->numerator, x->denominator)
                              : Dim::UnknownValue());
  }
  ops::SetFittingValues(ctx, std::move(values));
}

}  // namespace

std::shared_ptr<const RealSizes> PropagateReals(const ops::Operator& op, ShapeContext& ctx,
                                                std::span<const Fact* const> inputs) {
  const bool casts = op.As<ops::Cast>() != nullptr;
  const auto has_reals = [](const Fact* input) { return input && input->reals; };
  const bool applies = casts ? inputs[0]->reals || (inputs[0]->values && !inputs[0]->constant)
                             : std::any_of(inputs.begin(), inputs.end(), has_reals);
  if (!applies || !ctx.HasOutput(0)) return nullptr;
  const ValueType& output = ctx.Output(0);
  const Dim count = Product(output.dims());
  if (!output.shape() || !count.is_number() || count.number() > ops::kMaxPropagated) return nullptr;
  const ElementType type = output.element_type();
  if (casts && inputs[0]->reals && IsInteger(type)) CastToIntegers(ctx, inputs[0]->reals->elements);
  if (!IsWideFloat(type)) return nullptr;
  Elements elements =
      casts ? Converted(*inputs[0], type) : Computed(op, ctx, inputs, count.number());
  const auto is_known = [](const Element& x) { return x.has_value(); };
  if (std::none_of(elements.begin(), elements.end(), is_known)) return nullptr;
  return std::make_shared<RealSizes>(RealSizes{std::move(elements)});
}

}  // namespace sard::analysis
