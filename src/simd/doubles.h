#pragma once

#include <cstdint>

namespace sard::simd {

// C += A * B. Strides count doubles, and the rows of A and of C are dense.
struct DoubleProduct {
  const double* a;
  const double* b;
  int64_t b_row_stride, b_column_stride;
  double* c;
  int64_t c_stride;
  int64_t rows, columns, depth;
};

void AddDoubleProduct(const DoubleProduct& product);

}  // namespace sard::simd
