#include "ops/size_reasoning.h"

#include <algorithm>

#include "sym/polynomial.h"

namespace sard::ops {
namespace {

const SizeReasoning* ReasoningOf(const ShapeContext& ctx) {
  return dynamic_cast<const SizeReasoning*>(&ctx);
}

}  // namespace

bool IsNatural(const ShapeContext& ctx, const Dim& value) {
  if (value.LowerBound() >= 0) return true;
  const SizeReasoning* reasoning = value.is_number() ? nullptr : ReasoningOf(ctx);
  if (!reasoning) return false;
  if (reasoning->IsSizeOfAxis(value)) return true;
  const sym::Atom* atom = sym::AsAtom(value);
  if (!atom || !atom->is_extremum()) return false;
  const auto count = std::count_if(atom->operands.begin(), atom->operands.end(),
                                   [&](const Dim& operand) { return IsNatural(ctx, operand); });
  return atom->kind == sym::Atom::Kind::kMax ? count > 0 : count == std::ssize(atom->operands);
}

bool MayRelyOn(const ShapeContext& ctx, const Bound& bound) {
  const Dim& value = bound.value;
  const sym::Range plain = sym::SummaryOf(value).range;
  const bool above = plain.low >= bound.low || value.LowerBound() >= bound.low ||
                     (bound.low <= 0 && IsNatural(ctx, value));
  if (above && (plain.high <= bound.high || value.UpperBound() <= bound.high)) return true;
  const SizeReasoning* reasoning = value.is_number() ? nullptr : ReasoningOf(ctx);
  return reasoning && reasoning->Assume(bound);
}

bool RequireEqual(const ShapeContext& ctx, const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (SurelyDifferent(a, b)) return false;
  if (const SizeReasoning* reasoning = ReasoningOf(ctx)) reasoning->NoteEqual(a, b);
  return true;
}

}  // namespace sard::ops
