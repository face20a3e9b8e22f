// Bounds, and what rests on them: comparison, min and max, broadcasting and unification.
#include <algorithm>

#include "sym/polynomial.h"

namespace sard {
namespace {

using sym::Atom;
using sym::SummaryOf;
using sym::Term;

// Finds a lower bound by replacing floors, minima and maxima with what bounds them. Unlike interval
// arithmetic, this sees that n - min(n, 512) and n - n//2 are never negative.
class BoundFinder {
 public:
  int64_t Lower(const Dim& dim) {
    const int64_t plain = SummaryOf(dim).range.low;
    if (dim.is_number() || steps_left_ <= 0) return plain;
    const std::optional<Split> split = ChooseSplit(dim);
    if (!split) return plain;
    --steps_left_;
    Term scale_term = *split->term;
    scale_term.factors.erase(scale_term.factors.begin() + split->factor);
    const Dim scale = sym::FromTerms({std::move(scale_term)});
    const Dim rest = dim - sym::FromTerms({*split->term});
    const Atom& atom = *split->term->factors[split->factor];
    return std::max(plain, atom.is_extremum() ? OverOperands(rest, scale, atom, split->way)
                                              : WithoutFloor(rest, scale, atom, *split->term));
  }

 private:
  // In order of preference: the first loses nothing.
  enum class Way { kEveryOperand, kFloor, kAnyOperand };
  struct Split {
    const Term* term;
    int factor;
    Way way;
  };

  static std::optional<Way> WayToSplit(const Term& term, const Atom& atom) {
    for (const sym::AtomPtr& other : term.factors) {
      // The atom's multiplier must have the sign of the coefficient.
      if (term.factors.size() > 1 && other->summary.range.low < 0) return std::nullopt;
    }
    if (atom.is_extremum()) {
      const bool lowers = (atom.kind == Atom::Kind::kMin) == (term.coefficient > 0);
      return lowers ? Way::kEveryOperand : Way::kAnyOperand;
    }
    if (atom.kind == Atom::Kind::kFloorDiv && atom.operands[1].is_number()) return Way::kFloor;
    return std::nullopt;
  }

  static std::optional<Split> ChooseSplit(const Dim& dim) {
    std::optional<Split> best;
    for (const Term& term : sym::Polynomial::Of(dim)->terms) {
      for (int i = 0; i < std::ssize(term.factors); ++i) {
        const std::optional<Way> way = WayToSplit(term, *term.factors[i]);
        if (way && (!best || *way < best->way)) best = Split{&term, i, *way};
      }
    }
    return best;
  }

  int64_t OverOperands(const Dim& rest, const Dim& scale, const Atom& atom, Way way) {
    int64_t bound = way == Way::kEveryOperand ? INT64_MAX : INT64_MIN;
    for (const Dim& operand : atom.operands) {
      const int64_t low = Lower(rest + scale * operand);
      bound = way == Way::kEveryOperand ? std::min(bound, low) : std::max(bound, low);
    }
    return bound;
  }

  // d*(x//d) lies between x - (d - 1) and x.
  int64_t WithoutFloor(const Dim& rest, const Dim& scale, const Atom& atom, const Term& term) {
    const int64_t divisor = atom.operands[1].number();
    const int64_t slack = term.coefficient > 0 ? divisor - 1 : 0;
    const int64_t low = Lower(rest * divisor + scale * (atom.operands[0] - slack));
    return low == INT64_MIN ? low : CeilDiv(low, divisor).number();
  }

  int steps_left_ = 32;
};

Dims OperandsOf(const Dim& dim, Atom::Kind kind) {
  const Atom* atom = sym::AsAtom(dim);
  return atom && atom->kind == kind ? atom->operands : Dims{dim};
}

Dim Extremum(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool least = kind == Atom::Kind::kMin;
  const auto beats = [&](const Dim& x, const Dim& y) {
    return least ? SurelyLessEqual(x, y) : SurelyLessEqual(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  Dims operands = OperandsOf(a, kind);
  for (const Dim& next : OperandsOf(b, kind)) {
    if (std::any_of(operands.begin(), operands.end(), [&](auto& x) { return beats(x, next); })) {
      continue;
    }
    std::erase_if(operands, [&](const Dim& x) { return beats(next, x); });
    operands.push_back(next);
  }
  if (operands.size() == 1) return operands[0];
  std::sort(operands.begin(), operands.end(),
            [](const Dim& x, const Dim& y) { return sym::Compare(x, y) < 0; });
  const auto pick = [&](int64_t x, int64_t y) { return least ? std::min(x, y) : std::max(x, y); };
  const sym::Range range{pick(a.LowerBound(), b.LowerBound()),
                         pick(a.UpperBound(), b.UpperBound())};
  return sym::MakeAtom(kind, std::move(operands), range);
}

// Sizes broadcast to the largest of them, or to 0 if one is 0. That is min(largest, product).
struct Broadcasted {
  // Takes an earlier result apart, so that broadcasting with the same size again changes nothing.
  static Broadcasted Of(const Dim& dim) {
    const Dims parts = OperandsOf(dim, Atom::Kind::kMin);
    for (size_t i = 0; parts.size() == 2 && i < 2; ++i) {
      const Dim& product = parts[1 - i];
      const Dims sizes = OperandsOf(parts[i], Atom::Kind::kMax);
      const auto divides = [&](const Dim& x) { return sym::DivideExactly(product, x).has_value(); };
      if (std::all_of(sizes.begin(), sizes.end(), divides) && SurelyLessEqual(0, product)) {
        return {parts[i], product};
      }
    }
    return {dim, dim};
  }

  Dim With(const Broadcasted& other) const {
    const Dim zero_if_any = sym::DivideExactly(product, other.product)   ? product
                            : sym::DivideExactly(other.product, product) ? other.product
                                                                         : product * other.product;
    // Comparing such sizes takes steeply longer with each one, and tells ever less.
    constexpr size_t kMostSizes = 4;
    const Dim both = Max(largest, other.largest);
    return OperandsOf(both, Atom::Kind::kMax).size() > kMostSizes ? Dim::Unknown()
                                                                  : Min(both, zero_if_any);
  }

  Dim largest;
  Dim product;
};

// Of two expressions for the same size, the one that tells a reader more.
Dim Plainer(const Dim& a, const Dim& b) {
  if (a.is_number() || b.is_number()) return a.is_number() ? a : b;
  if (a.has_unknown() != b.has_unknown()) return a.has_unknown() ? b : a;
  return SummaryOf(b).weight < SummaryOf(a).weight ? b : a;
}

}  // namespace

int64_t Dim::LowerBound() const { return is_number() ? value_ : BoundFinder().Lower(*this); }

int64_t Dim::UpperBound() const {
  if (is_number()) return value_;
  const int64_t plain = polynomial_->summary.range.high;
  if (sym::AsAtom(*this)) return plain;
  const int64_t negated = BoundFinder().Lower(-*this);
  return negated == INT64_MIN ? plain : std::min(plain, -negated);
}

bool SurelyLessEqual(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return a.number() <= b.number();
  const sym::Range x = SummaryOf(a).range, y = SummaryOf(b).range;
  if (x.high <= y.low || a == b) return true;
  return x.low <= y.high && (b - a).LowerBound() >= 0;
}

bool SurelyDifferent(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return a.number() != b.number();
  const Dim difference = a - b;
  if (difference.is_number()) return !difference.Is(0);
  sym::Terms terms = sym::TermsOf(difference);
  const uint64_t constant = sym::Magnitude(sym::TakeConstant(terms));
  return constant % sym::Content(terms) != 0 || difference.LowerBound() > 0 ||
         difference.UpperBound() < 0;
}

Dim Min(const Dim& a, const Dim& b) { return Extremum(Atom::Kind::kMin, a, b); }
Dim Max(const Dim& a, const Dim& b) { return Extremum(Atom::Kind::kMax, a, b); }

std::optional<Dim> BroadcastDim(const Dim& a, const Dim& b) {
  if (b.Is(1) || a == b) return a;
  if (a.Is(1)) return b;
  const bool a_stays = SurelyDifferent(a, 1), b_stays = SurelyDifferent(b, 1);
  if (a_stays && b_stays) return UnifyDim(a, b);
  if (a_stays || b_stays) return a_stays ? a : b;
  const bool rises = SurelyLessEqual(a, b), falls = SurelyLessEqual(b, a);
  if (rises && falls) return Plainer(a, b);
  // The larger one is the result, unless it can be 1 while the other is 0.
  if (rises && SurelyLessEqual(Min(b, 1), a)) return b;
  if (falls && SurelyLessEqual(Min(a, 1), b)) return a;
  return Broadcasted::Of(a).With(Broadcasted::Of(b));
}

std::optional<Dim> UnifyDim(const Dim& a, const Dim& b) {
  if (a == b) return a;
  if (SurelyDifferent(a, b)) return std::nullopt;
  return Plainer(a, b);
}

}  // namespace sard
