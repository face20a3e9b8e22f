#include "ops/softmax.h"

#include <cmath>

#include "ref/reference.h"

namespace sard::ref {
namespace {

void Run(const ops::Softmax& op, StepContext& ctx) {
  using enum ops::Softmax::Kind;
  std::vector<double> values = ctx.Input(0).ToVector<double>();
  const AxisSplit split = op.Rows(ctx.Input(0).shape());
  for (int64_t row = 0; row < split.rows(); ++row) {
    const auto at = [&](int64_t k) -> double& { return values[split.At(row, k)]; };
    int64_t best = 0;
    for (int64_t k = 1; k < split.length; ++k) {
      if (at(k) > at(best)) best = k;
    }
    const double peak = at(best);  // Shifting by the peak keeps exp() from overflowing.
    double total = 0;
    for (int64_t k = 0; k < split.length; ++k) total += std::exp(at(k) - peak);
    for (int64_t k = 0; k < split.length; ++k) {
      if (op.kind == kSoftmax) at(k) = std::exp(at(k) - peak) / total;
      if (op.kind == kLogSoftmax) at(k) = at(k) - peak - std::log(total);
      if (op.kind == kHardmax) at(k) = k == best ? 1 : 0;
    }
  }
  ctx.Output(0).Assign(values);
}
SARD_REFERENCE_KERNEL(Softmax);

}  // namespace
}  // namespace sard::ref
