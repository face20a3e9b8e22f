#include "ops/determinant.h"

#include <algorithm>
#include <cmath>

#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// Gaussian elimination, in place, with the largest element of each column as its pivot.
double Determinant(double* matrix, int64_t n) {
  double product = 1;
  for (int64_t column = 0; column < n; ++column) {
    CheckCancelled();
    double *top = matrix + column * n, *pivot = top;
    for (double* row = top + n; row < matrix + n * n; row += n) {
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot[column] == 0) return 0;
    if (pivot != top) std::swap_ranges(top, top + n, pivot);
    product *= pivot == top ? top[column] : -top[column];
    for (double* row = top + n; row < matrix + n * n; row += n) {
      const double factor = row[column] / top[column];
      for (int64_t k = column + 1; k < n; ++k) row[k] -= factor * top[k];
    }
  }
  return product;
}

void Run(const ops::Det& /*op*/, StepContext& ctx) {
  std::vector<double> matrices = ctx.Input(0).ToVector<double>();
  const int64_t n = ctx.Input(0).shape().back();
  std::vector<double> results(ctx.Output(0).size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Determinant(matrices.data() + i * n * n, n);
  ctx.Output(0).Assign(results);
}
SARD_REFERENCE_KERNEL(Det);

}  // namespace
}  // namespace sard::ref
