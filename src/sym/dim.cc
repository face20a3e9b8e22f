// Substitution, and lists of sizes.
#include <algorithm>

#include "sym/polynomial.h"

namespace sard {
namespace {

using sym::Atom;
using Replacement = std::function<std::optional<Dim>(const Dim&)>;

Dim AsDim(const sym::AtomPtr& atom) { return sym::FromTerms({{1, {atom}}}); }

void CollectSymbols(const Dim& dim, Dims& symbols) {
  if (dim.is_number()) return;
  for (const sym::Term& term : sym::Polynomial::Of(dim)->terms) {
    for (const sym::AtomPtr& atom : term.factors) {
      for (const Dim& operand : atom->operands) CollectSymbols(operand, symbols);
      if (!atom->operands.empty()) continue;
      Dim symbol = AsDim(atom);
      if (std::find(symbols.begin(), symbols.end(), symbol) == symbols.end()) {
        symbols.push_back(std::move(symbol));
      }
    }
  }
}

Dim SubstituteIn(const sym::AtomPtr& atom, const Replacement& replacement) {
  if (atom->operands.empty()) {
    const Dim symbol = AsDim(atom);
    return replacement(symbol).value_or(symbol);
  }
  Dims operands;
  for (const Dim& operand : atom->operands) operands.push_back(operand.Substitute(replacement));
  if (operands == atom->operands) return AsDim(atom);
  const auto combine = atom->kind == Atom::Kind::kFloorDiv ? &FloorDiv
                       : atom->kind == Atom::Kind::kMod    ? &Mod
                       : atom->kind == Atom::Kind::kMin    ? &Min
                                                           : &Max;
  Dim result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = combine(result, operands[i]);
  return result;
}

}  // namespace

std::vector<Dim> Dim::Symbols() const {
  Dims symbols;
  CollectSymbols(*this, symbols);
  return symbols;
}

Dim Dim::Substitute(const Replacement& replacement) const {
  if (is_number()) return *this;
  Dim sum;
  for (const sym::Term& term : polynomial_->terms) {
    Dim product = term.coefficient;
    for (const sym::AtomPtr& atom : term.factors)
      product = product * SubstituteIn(atom, replacement);
    sum = sum + product;
  }
  return sum;
}

Dims ToDims(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::optional<Shape> ToShape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.is_number()) return std::nullopt;
    shape.push_back(dim.number());
  }
  return shape;
}

Dim Product(const Dims& dims, int first, int last) {
  Dim product = 1;
  for (int axis = first; axis < last; ++axis) product = product * dims[axis];
  return product;
}

Dim Product(const Dims& dims) { return Product(dims, 0, static_cast<int>(dims.size())); }

}  // namespace sard
