// Blocking and threading of matrix products.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "cpu/matrix/matrix.h"

namespace sard::cpu {

// C = epilogue(A * B). A has as many taps times floats as B has rows.
struct MatrixProduct {
  simd::Rows a;
  int64_t rows;
  Matrix b;
  simd::Epilogue epilogue;
  float* c;
  int64_t c_stride;
};

// Computes some panels of some rows on this thread. How a product is cut up changes no result.
void MultiplyPart(const MatrixProduct& product, int64_t first_row, int64_t last_row,
                  int64_t first_panel, int64_t last_panel);
inline void MultiplyHere(const MatrixProduct& product) {
  MultiplyPart(product, 0, product.rows, 0, product.b.panels());
}

// Computes `count` products, which all have the same sizes.
void Multiply(ThreadPool& pool, int64_t count, FunctionRef<MatrixProduct(int64_t)> product);
inline void Multiply(ThreadPool& pool, const MatrixProduct& product) {
  Multiply(pool, 1, [&](int64_t) { return product; });
}

// Whether it is quicker to decode the weights again for each row than to store them as floats.
inline bool SuitsRowByRow(const MatrixProduct& product) {
  constexpr int kFewRows = 4;
  return product.b.is_narrow() && (product.rows <= kFewRows || RoundsToBytes(product.b.narrow));
}
// For such a product, with one tap and no offsets. `scratch` has PreparedRowSize for each row.
void MultiplyRowByRow(ThreadPool& pool, const MatrixProduct& product, float* scratch);

}  // namespace sard::cpu
