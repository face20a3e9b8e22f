#include "ops/inverse.h"

#include <algorithm>
#include <cmath>

#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// Gauss-Jordan elimination of `matrix`, whose steps turn `result` from the identity into the
// inverse. A singular matrix divides by zero, and so gives infinities and NaN.
void Invert(double* matrix, double* result, int64_t n) {
  for (int64_t i = 0; i < n; ++i) result[i * n + i] = 1;
  for (int64_t column = 0; column < n; ++column) {
    CheckCancelled();
    int64_t best = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::abs(matrix[row * n + column]) > std::abs(matrix[best * n + column])) best = row;
    }
    const double pivot = matrix[best * n + column];
    for (double* side : {matrix, result}) {
      for (int64_t k = 0; k < n; ++k) {
        std::swap(side[column * n + k], side[best * n + k]);
        side[column * n + k] /= pivot;
      }
    }
    for (int64_t row = 0; row < n; ++row) {
      if (row == column) continue;
      const double factor = -matrix[row * n + column];
      for (double* side : {matrix, result}) {
        MultiplyAdd(&factor, side + column * n, side + row * n, 1, 1, n, n);
      }
    }
  }
}

void Run(const ops::Inverse& /*op*/, StepContext& ctx) {
  Doubles matrices = ctx.Input(0).ToVector<double>(), results(matrices.size());
  const int64_t n = ctx.Input(0).shape().back();
  for (int64_t first = 0; first < std::ssize(matrices); first += n * n) {
    Invert(&matrices[first], &results[first], n);
  }
  ctx.Output(0).Assign(results);
}
SARD_REFERENCE_KERNEL(Inverse);

}  // namespace
}  // namespace sard::ref
