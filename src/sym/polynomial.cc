#include "sym/polynomial.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <numeric>

namespace sard {
namespace sym {
namespace {

__extension__ using Wide = __int128;

int64_t Saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
}

size_t Mix(size_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

template <class T>
int Order(const T& a, const T& b) {
  return a < b ? -1 : static_cast<int>(b < a);
}

bool AtomBefore(const AtomPtr& a, const AtomPtr& b) { return Compare(*a, *b) < 0; }

// The graded lexicographic order. Multiplying by a monomial keeps it, which division relies on.
int CompareFactors(const Term& a, const Term& b) {
  int order = Order(b.factors.size(), a.factors.size());
  for (size_t i = 0; order == 0 && i < a.factors.size(); ++i) {
    order = Compare(*a.factors[i], *b.factors[i]);
  }
  return order;
}

void Include(Summary& whole, const Summary& part) {
  whole.hash = Mix(whole.hash, part.hash);
  whole.weight += part.weight;
  whole.has_unknown |= part.has_unknown;
}

Summary Summarize(const Terms& terms) {
  Summary summary{.range = {0, 0}, .weight = 0};
  for (const Term& term : terms) {
    summary.range = summary.range + RangeOf(term);
    summary.hash = Mix(summary.hash, term.coefficient);
    summary.weight += term.coefficient != 1 || term.factors.empty() ? 1 : 0;
    for (const AtomPtr& factor : term.factors) Include(summary, factor->summary);
  }
  return summary;
}

Dim FromAtom(Atom atom) { return FromTerms({{1, {std::make_shared<Atom>(std::move(atom))}}}); }

std::optional<Dim> Multiply(const Terms& a, const Terms& b) {
  Terms products;
  products.reserve(a.size() * b.size());
  for (const Term& x : a) {
    for (const Term& y : b) {
      Term& product = products.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product.coefficient)) return {};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), AtomBefore);
    }
  }
  return Polynomial::Sum(std::move(products));
}

// a + sign*b, or nothing if it overflows or grows too large.
std::optional<Dim> Add(const Dim& a, int64_t sign, const Dim& b) {
  Terms terms = TermsOf(a);
  for (Term& term : TermsOf(b)) {
    if (__builtin_mul_overflow(term.coefficient, sign, &term.coefficient)) return {};
    terms.push_back(std::move(term));
  }
  return Polynomial::Sum(std::move(terms));
}

// Stands for a result that cannot be written down. Only its sign is kept.
Dim Lost(Range range) { return Nameless({.low = range.low >= 0 ? 0 : INT64_MIN}); }

}  // namespace

Range operator+(Range a, Range b) {
  return {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : Saturate(Wide{a.low} + b.low),
          a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : Saturate(Wide{a.high} + b.high)};
}

Range operator*(Range a, Range b) {
  // As 2^63, a missing upper bound saturates whichever sign it is multiplied by.
  const auto high = [](Range range) { return Wide{range.high} + (range.high == INT64_MAX); };
  const auto [least, most] =
      std::minmax({Wide{a.low} * b.low, a.low * high(b), high(a) * b.low, high(a) * high(b)});
  return {Saturate(least), Saturate(most)};
}

std::optional<Dim> Polynomial::Sum(Terms terms) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return CompareFactors(a, b) < 0; });
  Terms merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (merged.empty() || CompareFactors(merged.back(), term) != 0) {
      merged.push_back(std::move(term));
    } else if (int64_t& sum = merged.back().coefficient;
               __builtin_add_overflow(sum, term.coefficient, &sum)) {
      return std::nullopt;
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return Dim(0);
  if (merged[0].factors.empty()) return Dim(merged[0].coefficient);
  const Summary summary = Summarize(merged);
  if (summary.weight > kMaxWeight) return std::nullopt;
  Dim dim;
  dim.polynomial_ = std::make_shared<Polynomial>(Polynomial{std::move(merged), summary});
  return dim;
}

Terms TermsOf(const Dim& dim) {
  if (!dim.is_number()) return Polynomial::Of(dim)->terms;
  return dim.Is(0) ? Terms() : Terms{{dim.number(), {}}};
}

Summary SummaryOf(const Dim& dim) {
  if (!dim.is_number()) return Polynomial::Of(dim)->summary;
  return {.range = {dim.number(), dim.number()}, .hash = Mix(0, dim.number())};
}

Range RangeOf(const Term& term) {
  Range range{term.coefficient, term.coefficient};
  for (const AtomPtr& factor : term.factors) range = range * factor->summary.range;
  return range;
}

const Atom* AsAtom(const Dim& dim) {
  if (dim.is_number()) return nullptr;
  const Terms& terms = Polynomial::Of(dim)->terms;
  const bool single =
      terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return single ? terms[0].factors[0].get() : nullptr;
}

Dim Nameless(Range range) {
  static std::atomic<uint64_t> next_serial = 1;
  const uint64_t serial = next_serial.fetch_add(1, std::memory_order_relaxed);
  return FromAtom({.kind = Atom::Kind::kNameless,
                   .serial = serial,
                   .summary = {.range = range, .hash = Mix(1, serial), .has_unknown = true}});
}

Dim AtLeastOne(const Dim& symbol) {
  Atom atom = *AsAtom(symbol);
  atom.summary.range.low = 1;
  return FromAtom(std::move(atom));
}

Dim MakeAtom(Atom::Kind kind, Dims operands, Range range) {
  if (range.low == range.high) return range.low;
  Summary summary{.range = range, .hash = static_cast<size_t>(kind)};
  for (const Dim& operand : operands) Include(summary, SummaryOf(operand));
  if (summary.weight > kMaxWeight) return Nameless(range);
  return FromAtom({.kind = kind, .operands = std::move(operands), .summary = summary});
}

Dim FromTerms(Terms terms) {
  std::optional<Dim> sum = Polynomial::Sum(std::move(terms));
  return sum ? *std::move(sum) : Dim::UnknownValue();
}

int Compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return Order(a.kind, b.kind);
  if (a.kind == Atom::Kind::kSymbol) return a.name.compare(b.name);
  if (a.kind == Atom::Kind::kNameless) return Order(a.serial, b.serial);
  int order = Order(a.operands.size(), b.operands.size());
  for (size_t i = 0; order == 0 && i < a.operands.size(); ++i) {
    order = Compare(a.operands[i], b.operands[i]);
  }
  return order;
}

int Compare(const Dim& a, const Dim& b) {
  const Polynomial* x = Polynomial::Of(a);
  const Polynomial* y = Polynomial::Of(b);
  if (x == y) return Order(a.number(), b.number());
  if (!x || !y) return x ? -1 : 1;
  int order = Order(x->terms.size(), y->terms.size());
  for (size_t i = 0; order == 0 && i < x->terms.size(); ++i) {
    order = CompareFactors(x->terms[i], y->terms[i]);
    if (order == 0) order = Order(x->terms[i].coefficient, y->terms[i].coefficient);
  }
  return order;
}

std::optional<Dim> DivideExactly(const Dim& a, const Dim& b) {
  const Terms divisor = TermsOf(b);
  if (divisor.empty()) return std::nullopt;
  const Term& lead = divisor[0];
  Terms quotient;
  for (std::optional<Dim> rest = a; !rest->Is(0);) {
    const Term top = TermsOf(*rest)[0];
    if (quotient.size() > kMaxWeight || top.coefficient == INT64_MIN ||
        top.coefficient % lead.coefficient != 0) {
      return std::nullopt;
    }
    Term part{top.coefficient / lead.coefficient, {}};
    std::set_difference(top.factors.begin(), top.factors.end(), lead.factors.begin(),
                        lead.factors.end(), std::back_inserter(part.factors), AtomBefore);
    if (part.factors.size() + lead.factors.size() != top.factors.size()) return std::nullopt;
    const std::optional<Dim> product = Multiply({part}, divisor);
    rest = product ? Add(*rest, -1, *product) : std::nullopt;
    if (!rest) return std::nullopt;
    quotient.push_back(std::move(part));
  }
  return Polynomial::Sum(std::move(quotient));
}

uint64_t Content(const Terms& terms) {
  uint64_t content = 0;
  for (const Term& term : terms) content = std::gcd(content, Magnitude(term.coefficient));
  return content;
}

int64_t TakeConstant(Terms& terms) {
  if (terms.empty() || !terms.back().factors.empty()) return 0;
  const int64_t constant = terms.back().coefficient;
  terms.pop_back();
  return constant;
}

}  // namespace sym

Dim Dim::Symbol(std::string name) {
  const sym::Summary summary{.range = {0, sym::kLargestSize},
                             .hash = std::hash<std::string>()(name)};
  return sym::FromAtom(
      {.kind = sym::Atom::Kind::kSymbol, .name = std::move(name), .summary = summary});
}

Dim Dim::Unknown() { return sym::Nameless({0, sym::kLargestSize}); }
Dim Dim::UnknownValue() { return sym::Nameless({}); }

bool Dim::is_symbol() const {
  const sym::Atom* atom = sym::AsAtom(*this);
  return atom && atom->kind == sym::Atom::Kind::kSymbol;
}

bool Dim::has_unknown() const { return polynomial_ && polynomial_->summary.has_unknown; }

bool Dim::operator==(const Dim& other) const {
  if (polynomial_ == other.polynomial_) return value_ == other.value_;
  return polynomial_ && other.polynomial_ && Hash() == other.Hash() &&
         sym::Compare(*this, other) == 0;
}

size_t Dim::Hash() const { return sym::SummaryOf(*this).hash; }

Dim operator+(const Dim& a, const Dim& b) {
  if (int64_t sum = 0;
      a.is_number() && b.is_number() && !__builtin_add_overflow(a.number(), b.number(), &sum)) {
    return sum;
  }
  if (a.Is(0) || b.Is(0)) return a.Is(0) ? b : a;
  std::optional<Dim> sum = sym::Add(a, 1, b);
  return sum ? *std::move(sum) : sym::Lost(sym::SummaryOf(a).range + sym::SummaryOf(b).range);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (int64_t difference = 0; a.is_number() && b.is_number() &&
                              !__builtin_sub_overflow(a.number(), b.number(), &difference)) {
    return difference;
  }
  if (b.Is(0)) return a;
  if (a == b) return 0;
  std::optional<Dim> difference = sym::Add(a, -1, b);
  return difference ? *std::move(difference) : Dim::UnknownValue();
}

Dim operator-(const Dim& a) { return Dim(0) - a; }

Dim operator*(const Dim& a, const Dim& b) {
  if (int64_t product = 0;
      a.is_number() && b.is_number() && !__builtin_mul_overflow(a.number(), b.number(), &product)) {
    return product;
  }
  if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
  std::optional<Dim> product = sym::Multiply(sym::TermsOf(a), sym::TermsOf(b));
  return product ? *std::move(product)
                 : sym::Lost(sym::SummaryOf(a).range * sym::SummaryOf(b).range);
}

}  // namespace sard
