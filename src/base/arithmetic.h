// Integer arithmetic on sizes.
#pragma once

#include <cstdint>

#include "base/format.h"

namespace sard {

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    Fail<LimitError>("the size {} + {} is too large: it overflows 64 bits.", a, b);
  }
  return sum;
}

inline int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    Fail<LimitError>("the size {} * {} is too large: it overflows 64 bits.", a, b);
  }
  return product;
}

// For a >= 0 and b > 0.
constexpr int64_t DivideUp(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

}  // namespace sard
