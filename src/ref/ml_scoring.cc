#include "ref/ml_scoring.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tensor/convert.h"

namespace sard::ref {
namespace {

// The quantile of the standard normal distribution.
double Probit(double p) {
  if (p > 0.5) return -Probit(1 - p);
  if (!(p > 0)) return p == 0 ? -INFINITY : NAN;
  // Newton's method on the logarithm of the distribution, which is concave, from below the root.
  double x = -std::sqrt(-2 * std::log(2 * p));
  for (int step = 0; step < 6; ++step) {
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    x -= std::log(below / p) * below / density;
  }
  return x;
}

void Softmax(std::span<double> scores, bool keeps_zeros) {
  const auto counts = [&](double score) { return !keeps_zeros || score != 0; };
  double peak = -INFINITY, total = 0;
  for (const double score : scores) peak = counts(score) ? std::max(peak, score) : peak;
  for (double& score : scores) total += score = counts(score) ? std::exp(score - peak) : 0;
  if (total == 0) return;
  for (double& score : scores) score /= total;
}

void Transform(ops::Scoring::Transform transform, std::span<double> scores) {
  using enum ops::Scoring::Transform;
  if (transform == kNone) return;
  if (transform == kSoftmax || transform == kSoftmaxZero)
    return Softmax(scores, transform == kSoftmaxZero);
  for (double& score : scores)
    score = transform == kProbit ? Probit(score) : 1 / (1 + std::exp(-score));
}

}  // namespace

ScoreWriter::ScoreWriter(const ops::Scoring& scoring, StepContext& ctx)
    : scoring_(&scoring),
      labels_(scoring.labels ? ctx.OptionalOutput(0) : nullptr),
      scores_(ctx.OptionalOutput(scoring.labels ? 1 : 0)) {}

void ScoreWriter::Write(int64_t row, double* scores, std::optional<int64_t> label) const {
  using enum ops::Scoring::Pair;
  const int64_t columns = scoring_->columns;
  if (scoring_->pair != kNone) {
    scores[1] = scores[0];
    scores[0] = (scoring_->pair == kComplement ? 1 : 0) - scores[0];
  }
  if (labels_) {
    if (!label) label = std::max_element(scores, scores + columns) - scores;
    if (labels_->type() == kInt64 && scoring_->labels->type() == kInt64) {
      labels_->data<int64_t>()[row] = scoring_->labels->data<int64_t>()[*label];
    } else {
      CopyElements(*scoring_->labels, *label, *labels_, row);
    }
  }
  if (!scores_) return;
  Transform(scoring_->transform, std::span(scores, columns));
  if (scores_->type() == kFloat32) {
    std::copy_n(scores, columns, scores_->data<float>() + row * columns);
  } else {
    ConvertElements(kFloat64, scores, scores_->type(),
                    scores_->bytes() + row * columns * ElementSize(scores_->type()), columns);
  }
}

}  // namespace sard::ref
