// Symbolic dimensions: integer polynomials, with floor division, modulo, min and max as atoms.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sard/export.h"
#include "sard/shape.h"

namespace sard {

namespace sym {
struct Polynomial;
}

// Arithmetic on two numbers allocates nothing. A result that overflows, divides by zero or grows
// past a size cap is a fresh unknown, so arithmetic never throws.
class SARD_API Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  // A named size, which is never negative. The name may be any text, and is printed as it is.
  static Dim Symbol(std::string name);
  // A nameless size, which is never negative and equals only its own copies.
  static Dim Unknown();
  // The same for an element of an integer tensor, which may be negative.
  static Dim UnknownValue();
  // Reads a Python expression over names, with + - * // % min max. Other text becomes one Symbol.
  static Dim Parse(std::string_view text);

  bool is_number() const { return !polynomial_; }
  int64_t number() const { return value_; }  // Only if is_number().
  bool Is(int64_t number) const { return !polynomial_ && value_ == number; }
  // Whether this is one named symbol and nothing more.
  bool is_symbol() const;
  // Whether any part is nameless, so that the text cannot be read back.
  bool has_unknown() const;
  // The named and nameless symbols in it, each once.
  std::vector<Dim> Symbols() const;
  // Replaces each symbol for which `replacement` gives a value, and simplifies.
  Dim Substitute(const std::function<std::optional<Dim>(const Dim& symbol)>& replacement) const;

  // Bounds that hold whatever the symbols are. INT64_MIN and INT64_MAX mean that there is none.
  int64_t LowerBound() const;
  int64_t UpperBound() const;

  // Whether both are the same expression. Two that differ may still be equal at run time.
  bool operator==(const Dim& other) const;
  size_t Hash() const;

 private:
  friend struct sym::Polynomial;

  int64_t value_ = 0;
  std::shared_ptr<const sym::Polynomial> polynomial_;
};

SARD_API Dim operator+(const Dim& a, const Dim& b);
SARD_API Dim operator-(const Dim& a, const Dim& b);
SARD_API Dim operator-(const Dim& a);
SARD_API Dim operator*(const Dim& a, const Dim& b);
SARD_API Dim FloorDiv(const Dim& a, const Dim& b);  // Common factors cancel: 6*n*m // (2*n) is 3*m.
SARD_API Dim CeilDiv(const Dim& a, const Dim& b);   // For a positive `b`.
SARD_API Dim Mod(const Dim& a, const Dim& b);       // Takes the sign of `b`, as in Python.
SARD_API Dim Min(const Dim& a, const Dim& b);
SARD_API Dim Max(const Dim& a, const Dim& b);

// True only if it holds whatever the symbols are.
SARD_API bool SurelyLessEqual(const Dim& a, const Dim& b);
SARD_API bool SurelyDifferent(const Dim& a, const Dim& b);
// The size of an axis along which `a` and `b` broadcast, or nothing if they surely cannot.
SARD_API std::optional<Dim> BroadcastDim(const Dim& a, const Dim& b);
// For two sizes that must be equal: the one that says more, or nothing if they surely differ.
SARD_API std::optional<Dim> UnifyDim(const Dim& a, const Dim& b);

using Dims = std::vector<Dim>;

SARD_API Dims ToDims(const Shape& shape);
SARD_API std::optional<Shape> ToShape(const Dims& dims);  // If all are numbers.
SARD_API Dim Product(const Dims& dims, int first, int last);
SARD_API Dim Product(const Dims& dims);

SARD_API std::string ToString(const Dim& dim);    // "(height + 1)//2"; "?" if has_unknown().
SARD_API std::string ToString(const Dims& dims);  // "[batch, 1000]"

}  // namespace sard
