// The canonical form behind a Dim. Everything here is immutable once it is made, so threads share
// it without a lock.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sard/dim.h"

namespace sard::sym {

// No axis is longer than this, so that min(n, INT64_MAX) is n, and n + INT64_MIN is negative.
inline constexpr int64_t kLargestSize = int64_t{1} << 48;
// The most parts that an expression may have. It bounds the cost and the depth of every operation.
inline constexpr int kMaxWeight = 256;

// INT64_MIN as `low` and INT64_MAX as `high` mean that there is no bound.
struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};
Range operator+(Range a, Range b);
Range operator*(Range a, Range b);

// What is cached of an atom or a polynomial.
struct Summary {
  Range range;
  size_t hash = 0;
  int weight = 1;
  bool has_unknown = false;
};

// A factor that arithmetic cannot look into.
struct Atom {
  enum class Kind { kSymbol, kNameless, kFloorDiv, kMod, kMax, kMin };

  bool is_extremum() const { return kind == Kind::kMin || kind == Kind::kMax; }

  Kind kind;
  std::string name = {};
  uint64_t serial = 0;  // Tells nameless symbols apart.
  Dims operands = {};
  Summary summary = {};
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient;
  std::vector<AtomPtr> factors;  // In order, and repeated for a power. None in the constant term.
};
using Terms = std::vector<Term>;

struct Polynomial {
  // Null for a number.
  static const Polynomial* Of(const Dim& dim) { return dim.polynomial_.get(); }
  // Orders and adds up the terms. Gives nothing if they overflow or are too many.
  static std::optional<Dim> Sum(Terms terms);

  Terms terms;  // By falling degree, so a constant term is last. No coefficient is 0.
  Summary summary;
};

Terms TermsOf(const Dim& dim);
Summary SummaryOf(const Dim& dim);
Range RangeOf(const Term& term);
// The atom, if the expression is just one.
const Atom* AsAtom(const Dim& dim);

// A fresh symbol, of which only the range is known.
Dim Nameless(Range range);
// The same symbol, which is known not to be 0.
Dim AtLeastOne(const Dim& symbol);
// Makes the atom as it is, with no simplification. `range` is that of its value.
Dim MakeAtom(Atom::Kind kind, Dims operands, Range range);
Dim FromTerms(Terms terms);

// A total order that does not depend on addresses, so that the text of a result is repeatable.
int Compare(const Dim& a, const Dim& b);
int Compare(const Atom& a, const Atom& b);

// The polynomial q for which a = q*b, if there is one.
std::optional<Dim> DivideExactly(const Dim& a, const Dim& b);
// The greatest common divisor of the coefficients, or 0 if there are none.
uint64_t Content(const Terms& terms);
// Takes the constant term out of `terms`.
int64_t TakeConstant(Terms& terms);

constexpr uint64_t Magnitude(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}
// For a quotient that does not overflow.
constexpr int64_t FloorQuotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace sard::sym
