#include "ops/training.h"

#include <cmath>

#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

void TakeLogSoftmax(std::vector<double>& scores, const AxisSplit& split) {
  for (int64_t row = 0; row < split.rows(); ++row) {
    const auto at = [&](int64_t k) -> double& { return scores[split.At(row, k)]; };
    double peak = -INFINITY, total = 0;
    for (int64_t k = 0; k < split.length; ++k) peak = Larger(peak, at(k));
    for (int64_t k = 0; k < split.length; ++k) total += std::exp(at(k) - peak);
    for (int64_t k = 0; k < split.length; ++k) at(k) = at(k) - peak - std::log(total);
  }
}

void Run(const ops::Loss& op, StepContext& ctx) {
  using enum ops::Loss::Reduction;
  std::vector<double> scores = ctx.Input(0).ToVector<double>();
  const AxisSplit split(ctx.Input(0).shape(), 1);
  if (op.takes_logits) TakeLogSoftmax(scores, split);
  if (ctx.HasOutput(1)) ctx.Output(1).Assign(scores);

  std::vector<double> losses(split.rows());
  double total = 0, total_weight = 0;
  for (int64_t row = 0; row < split.rows(); ++row) {
    const auto target = ctx.Input(1).At<int64_t>(row);
    if (target == op.ignore_index) continue;
    if (target < 0 || target >= split.length) {
      Fail<RunError>(
          "the target {} is not one of the {} classes. Use one from 0 to {}, or ignore_index.",
          target, split.length, split.length - 1);
    }
    const double weight = ctx.HasInput(2) ? ctx.Input(2).At<double>(target) : 1;
    losses[row] = -scores[split.At(row, target)] * weight;
    total += losses[row];
    total_weight += weight;
  }
  if (op.reduction != kNone) losses = {op.reduction == kSum ? total : total / total_weight};
  ctx.Output(0).Assign(losses);
}
SARD_REFERENCE_KERNEL(Loss);

// Updates one element `x` and its states: `first`, and for Adam also `second`.
void Step(const ops::Optimizer& op, double rate, double step, double gradient, double& x,
          double& first, double& second) {
  using enum ops::Optimizer::Kind;
  const double alpha = op.alpha, beta = op.beta;
  gradient += op.norm_coefficient * x;
  if (op.kind == kAdagrad) {
    first += gradient * gradient;
    x -= rate / (1 + step * op.decay_factor) * gradient / (std::sqrt(first) + op.epsilon);
  } else if (op.kind == kAdam) {
    first = alpha * first + (1 - alpha) * gradient;
    second = beta * second + (1 - beta) * gradient * gradient;
    if (step > 0) rate *= std::sqrt(1 - std::pow(beta, step)) / (1 - std::pow(alpha, step));
    x = (1.0 - op.norm_coefficient_post) * (x - rate * first / (std::sqrt(second) + op.epsilon));
  } else {
    first = alpha * first + (step > 0 ? beta : 1) * gradient;
    x -= rate * (op.kind == kNesterov ? gradient + alpha * first : first);
  }
}

void Run(const ops::Optimizer& op, StepContext& ctx) {
  const double rate = ctx.Input(0).At<double>(0), step = ctx.Input(1).At<double>(0);
  const int count = ctx.num_outputs() / (op.num_states() + 1);
  for (int i = 0; i < count; ++i) {
    const auto read = [&](int group) {
      return ctx.Input(2 + group * count + i).ToVector<double>();
    };
    const std::vector<double> gradient = read(1);
    std::vector<double> values[] = {read(0), read(2), read(op.num_states() + 1)};
    for (size_t k = 0; k < gradient.size(); ++k) {
      Step(op, rate, step, gradient[k], values[0][k], values[1][k], values[2][k]);
    }
    for (int group = 0; group <= op.num_states(); ++group) {
      if (Tensor* output = ctx.OptionalOutput(group * count + i)) output->Assign(values[group]);
    }
  }
}
SARD_REFERENCE_KERNEL(Optimizer);

void Run(const ops::Gradient& /*op*/, StepContext& /*ctx*/) {
  Fail<UnsupportedError>(
      "sard does not differentiate graphs. Export the backward pass as ordinary nodes.");
}
SARD_REFERENCE_KERNEL(Gradient);

}  // namespace
}  // namespace sard::ref
