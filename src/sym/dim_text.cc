// Sizes as Python expressions, in both directions.
#include <algorithm>
#include <charconv>

#include "base/format.h"
#include "sym/polynomial.h"

namespace sard {
namespace {

using sym::Atom;
using sym::Term;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool IsNameCharacter(char c) {
  return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         static_cast<unsigned char>(c) >= 0x80;
}

bool IsWord(std::string_view text) {
  return std::all_of(text.begin(), text.end(), IsNameCharacter);
}

std::string Enclosed(const std::string& text) { return IsWord(text) ? text : "(" + text + ")"; }

// `alone` says that no other factor, and no minus sign of its own, stands beside it.
std::string AtomText(const Atom& atom, bool alone) {
  if (atom.kind == Atom::Kind::kSymbol) return Enclosed(atom.name);
  if (atom.is_extremum()) {
    const std::string list = ToString(atom.operands);
    return Format("{}({})", atom.kind == Atom::Kind::kMin ? "min" : "max",
                  list.substr(1, list.size() - 2));
  }
  const std::string text = Enclosed(ToString(atom.operands[0])) +
                           (atom.kind == Atom::Kind::kMod ? "%" : "//") +
                           Enclosed(ToString(atom.operands[1]));
  return alone ? text : Enclosed(text);
}

void AppendTerm(const Term& term, std::string& text) {
  const bool negative = term.coefficient < 0, negated = negative && text.empty();
  text += negated ? "-" : negative ? " - " : text.empty() ? "" : " + ";
  std::vector<std::string> parts;
  const uint64_t magnitude = sym::Magnitude(term.coefficient);
  if (magnitude != 1 || term.factors.empty()) parts.push_back(std::to_string(magnitude));
  const bool alone = !negated && parts.size() + term.factors.size() == 1;
  for (const sym::AtomPtr& factor : term.factors) parts.push_back(AtomText(*factor, alone));
  text += Join(parts, "*");
}

// After a fault, every method returns at once.
class DimParser {
 public:
  explicit DimParser(std::string_view text) : rest_(text) {}

  std::optional<Dim> Parse() {
    Dim dim = Sum();
    SkipSpaces();
    if (failed_ || !rest_.empty() || dim.has_unknown()) return std::nullopt;
    return dim;
  }

 private:
  void SkipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size())); }

  bool Take(std::string_view token) {
    SkipSpaces();
    if (failed_ || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  Dim Reject() {
    failed_ = true;
    return 0;
  }

  Dim Sum() {
    for (Dim sum = Chain();;) {
      if (Take("+")) {
        sum = sum + Chain();
      } else if (Take("-")) {
        sum = sum - Chain();
      } else {
        return sum;
      }
    }
  }

  Dim Chain() {
    for (Dim result = Signed();;) {
      if (Take("*")) {
        result = result * Signed();
      } else if (Take("//")) {
        result = FloorDiv(result, Signed());
      } else if (Take("%")) {
        result = Mod(result, Signed());
      } else {
        return result;
      }
    }
  }

  Dim Signed() {
    if (++depth_ > sym::kMaxWeight) return Reject();
    Dim result = Take("-") ? -Signed() : Take("+") ? Signed() : Primary();
    --depth_;
    return result;
  }

  Dim Primary() {
    if (Take("(")) return Closed(Sum());
    const std::string_view word(rest_.begin(),
                                std::find_if_not(rest_.begin(), rest_.end(), IsNameCharacter));
    if (failed_ || word.empty()) return Reject();
    rest_.remove_prefix(word.size());
    if (IsDigit(word[0])) return Number(word);
    if ((word == "min" || word == "max") && Take("(")) return Extremum(word == "min" ? Min : Max);
    return Dim::Symbol(std::string(word));
  }

  Dim Number(std::string_view word) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    return error == std::errc() && end == word.data() + word.size() ? Dim(number) : Reject();
  }

  Dim Extremum(Dim (*combine)(const Dim&, const Dim&)) {
    Dim result = Sum();
    if (!Take(",")) return Reject();
    do {
      result = combine(result, Sum());
    } while (Take(","));
    return Closed(result);
  }

  Dim Closed(const Dim& dim) { return Take(")") ? dim : Reject(); }

  std::string_view rest_;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

Dim Dim::Parse(std::string_view text) {
  constexpr size_t kLongestExpression = 16384;
  std::optional<Dim> dim =
      text.size() > kLongestExpression ? std::nullopt : DimParser(text).Parse();
  return dim ? *std::move(dim) : Symbol(std::string(text));
}

std::string ToString(const Dim& dim) {
  if (dim.is_number()) return std::to_string(dim.number());
  if (dim.has_unknown()) return "?";
  if (dim.is_symbol()) return sym::AsAtom(dim)->name;
  std::string text;
  for (const bool positive : {true, false}) {
    for (const Term& term : sym::Polynomial::Of(dim)->terms) {
      if ((term.coefficient > 0) == positive) AppendTerm(term, text);
    }
  }
  return text;
}

std::string ToString(const Dims& dims) {
  std::vector<std::string> parts;
  parts.reserve(dims.size());
  for (const Dim& dim : dims) parts.push_back(ToString(dim));
  return "[" + Join(parts) + "]";
}

}  // namespace sard
