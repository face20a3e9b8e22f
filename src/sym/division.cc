// Floor division and modulo, in a canonical form.
#include <algorithm>
#include <numeric>

#include "sym/polynomial.h"

namespace sard {
namespace {

using sym::Atom;
using sym::FloorQuotient;
using sym::FromTerms;
using sym::Range;
using sym::Term;
using sym::Terms;
using sym::TermsOf;

// (x//d + rest)//c is (x + d*rest)//(d*c), as `rest` is an integer.
std::optional<Dim> MergeNestedFloor(const Dim& numerator, int64_t divisor) {
  for (const Term& term : TermsOf(numerator)) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const Atom& inner = *term.factors[0];
    if (inner.kind != Atom::Kind::kFloorDiv || !inner.operands[1].is_number()) continue;
    const Dim both = inner.operands[1] * divisor;
    const Dim widened = inner.operands[0] + inner.operands[1] * (numerator - FromTerms({term}));
    if (both.is_number() && widened.has_unknown() == numerator.has_unknown()) {
      return FloorDiv(widened, both);
    }
  }
  return std::nullopt;
}

// What stays under the floor has a positive first term, no term that is a multiple of the divisor,
// no factor in common with it, and a constant below it.
Dim DivideByPositive(const Dim& a, int64_t divisor) {
  Terms inside, outside;
  Terms terms = TermsOf(a);
  const int64_t constant = sym::TakeConstant(terms);
  for (Term& term : terms) {
    const bool exact = term.coefficient % divisor == 0;
    if (exact) term.coefficient /= divisor;
    (exact ? outside : inside).push_back(std::move(term));
  }
  Dim whole = FromTerms(std::move(outside)) + FloorQuotient(constant, divisor);
  if (inside.empty()) return whole;

  const auto common = static_cast<int64_t>(std::gcd<uint64_t>(sym::Content(inside), divisor));
  const int64_t remainder = Mod(constant, divisor).number() / common;
  divisor /= common;
  for (Term& term : inside) term.coefficient /= common;
  const bool negative = inside[0].coefficient < 0;
  const Dim numerator = FromTerms(std::move(inside)) + remainder;
  if (negative) return whole - FloorDiv(Dim(divisor - 1) - numerator, divisor);
  if (const auto merged = MergeNestedFloor(numerator, divisor)) return whole + *merged;

  const int64_t low = numerator.LowerBound(), high = numerator.UpperBound();
  const Range range{low == INT64_MIN ? low : FloorQuotient(low, divisor),
                    high == INT64_MAX ? high : FloorQuotient(high, divisor)};
  return whole + sym::MakeAtom(Atom::Kind::kFloorDiv, {numerator, divisor}, range);
}

// The largest monomial that divides every term of both.
Dim CommonFactor(const Dim& a, const Dim& b) {
  Terms terms = TermsOf(a);
  for (Term& term : TermsOf(b)) terms.push_back(std::move(term));
  const uint64_t content = sym::Content(terms);
  Term common{content > INT64_MAX ? 1 : static_cast<int64_t>(content), terms[0].factors};
  for (const Term& term : terms) {
    std::vector<sym::AtomPtr> shared;
    std::set_intersection(common.factors.begin(), common.factors.end(), term.factors.begin(),
                          term.factors.end(), std::back_inserter(shared),
                          [](const auto& x, const auto& y) { return sym::Compare(*x, *y) < 0; });
    common.factors = std::move(shared);
  }
  return FromTerms({std::move(common)});
}

// a//b, if the symbols of b cancel. A divisor is never 0 in a run that succeeds.
std::optional<Dim> CancelDivisor(const Dim& a, const Dim& b) {
  const uint64_t content = sym::Content(TermsOf(b));
  if (content > INT64_MAX) return std::nullopt;
  const Dim scale = static_cast<int64_t>(content);
  const std::optional<Dim> primitive = sym::DivideExactly(b, scale);
  const std::optional<Dim> quotient = primitive ? sym::DivideExactly(a, *primitive) : std::nullopt;
  if (quotient) return FloorDiv(*quotient, scale);
  if (SurelyLessEqual(0, a) && SurelyLessEqual(a + 1, b)) return Dim(0);
  return std::nullopt;
}

}  // namespace

Dim FloorDiv(const Dim& a, const Dim& b) {
  if (b.is_number()) {
    if (b.Is(0)) return Dim::UnknownValue();
    if (b.Is(1)) return a;
    if (b.Is(-1)) return -a;
    if (a.is_number()) return FloorQuotient(a.number(), b.number());
    if (b.Is(INT64_MIN)) return Dim::UnknownValue();
    return b.number() > 0 ? DivideByPositive(a, b.number()) : DivideByPositive(-a, -b.number());
  }
  if (std::optional<Dim> quotient = CancelDivisor(a, b)) return *std::move(quotient);
  if (const Dim common = CommonFactor(a, b); !common.Is(1)) {
    const std::optional<Dim> x = sym::DivideExactly(a, common), y = sym::DivideExactly(b, common);
    if (x && y) return FloorDiv(*x, *y);
  }
  const bool natural = SurelyLessEqual(0, a) && SurelyLessEqual(0, b);
  return sym::MakeAtom(Atom::Kind::kFloorDiv, {a, b}, natural ? Range{0, a.UpperBound()} : Range{});
}

Dim CeilDiv(const Dim& a, const Dim& b) {
  // For numbers, this form cannot overflow.
  if (a.is_number() && b.is_number()) return FloorDiv(a, b) + (Mod(a, b).Is(0) ? 0 : 1);
  return -FloorDiv(-a, b);
}

Dim Mod(const Dim& a, const Dim& b) {
  if (b.Is(0)) return Dim::UnknownValue();
  if (b.Is(1) || b.Is(-1)) return 0;
  if (a.is_number() && b.is_number()) {
    const int64_t rest = a.number() % b.number();
    return rest != 0 && (rest < 0) != (b.number() < 0) ? rest + b.number() : rest;
  }
  // Written with a floor, a remainder cancels against other floors: n + (-n)%8 is 8*((n + 7)//8).
  if (b.is_number()) return a - b * FloorDiv(a, b);
  if (const std::optional<Dim> quotient = CancelDivisor(a, b)) return a - b * *quotient;
  return sym::MakeAtom(Atom::Kind::kMod, {a, b},
                       SurelyLessEqual(0, b) ? Range{0, b.UpperBound()} : Range{});
}

}  // namespace sard
