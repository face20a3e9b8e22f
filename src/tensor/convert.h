// Conversion and copying of elements.
#pragma once

#include <cstdint>

#include "sard/tensor.h"

namespace sard {

struct CastOptions {
  enum class Rounding { kUp, kDown, kNearest };

  // For the 8-bit floats: whether a value out of range becomes the largest finite one.
  bool saturate = true;
  // For float8e8m0 alone. The other floats round to the nearest, and ties to even.
  Rounding rounding = Rounding::kUp;
};

// Converts between any two of the integer, float and bool types, or copies if the types are the
// same. Integers wrap. A float becomes an integer by truncation and then wraps; NaN becomes 0, and
// what is past 64 bits saturates. Neither pointer needs to be aligned, unless they are strings.
void ConvertElements(ElementType from, const void* source, ElementType to, void* target,
                     int64_t count, CastOptions options = {});

// Copies `count` elements between tensors of the same type, strings included.
void CopyElements(const Tensor& source, int64_t source_index, Tensor& target, int64_t target_index,
                  int64_t count = 1);

// Fills `target`, in row-major order over `extent`, with the elements of `source` at
// offset + dot(index, strides). Strides may be zero or negative, so this slices, transposes and
// broadcasts.
void CopyStrided(const Tensor& source, int64_t offset, const Shape& extent, const Shape& strides,
                 Tensor& target);

}  // namespace sard
