#include "ref/ml_linear.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using Form = ops::LinearModel::Form;
using Kernel = ops::LinearModel::Kernel;

double ApplyKernel(const ops::LinearModel& op, double product) {
  switch (op.kernel) {
    case Kernel::kPolynomial: return std::pow(op.gamma * product + op.coef0, op.degree);
    case Kernel::kRbf: return std::exp(-op.gamma * product);
    case Kernel::kSigmoid: return std::tanh(op.gamma * product + op.coef0);
    default: return product;
  }
}

// Finds the probabilities `p` of the classes that best explain those of the pairs: the minimum of
// p'Qp with sum(p) = 1, by the second method of Wu, Lin and Weng (2004). It stops as early as
// LIBSVM does, since the results are to match those of the library that fitted the model.
void CouplePairs(const ops::LinearModel& op, int64_t classes, double* scores, double* work) {
  double *q = work, *gradient = q + classes * classes, *p = scores;
  std::fill_n(q, classes * classes, 0);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      const double wins = std::clamp(
          1 / (1 + std::exp(op.prob_a[pair] * scores[pair] + op.prob_b[pair])), 1e-7, 1 - 1e-7);
      q[i * classes + i] += (1 - wins) * (1 - wins);
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * (1 - wins);
    }
  }
  const auto dot_p = [&](const double* v) { return std::inner_product(p, p + classes, v, 0.0); };
  std::fill_n(p, classes, 1.0 / classes);
  for (int64_t sweeps = std::max<int64_t>(classes, 100); sweeps > 0; --sweeps) {
    CheckCancelled();
    for (int64_t i = 0; i < classes; ++i) gradient[i] = dot_p(q + i * classes);
    const double level = dot_p(gradient);  // At the minimum, each part of the gradient equals this.
    const auto is_off = [&](double part) { return std::abs(part - level) >= 0.005 / classes; };
    if (std::none_of(gradient, gradient + classes, is_off)) return;
    for (int64_t i = 0; i < classes; ++i) {
      const double step = (dot_p(gradient) - gradient[i]) / q[i * classes + i];
      p[i] += step;
      for (int64_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q[i * classes + j]) / (1 + step);
      }
    }
  }
}

// Scores each pair of classes, and returns the class that wins most often.
int64_t Vote(const ops::LinearModel& op, int64_t classes, const double* products, double* scores,
             double* votes) {
  // A class has no coefficients against itself, so the rows of later classes move up by one.
  const auto side = [&](int64_t own, int64_t other) {
    const float* weights = op.coefficients.data() + (other - (other > own)) * op.num_vectors;
    const int64_t first = op.class_starts[own];
    return std::inner_product(products + first, products + op.class_starts[own + 1],
                              weights + first, 0.0);
  };
  std::fill_n(votes, classes, 0);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      scores[pair] = side(i, j) + side(j, i) + op.intercepts[pair];
      ++votes[scores[pair] > 0 ? i : j];
    }
  }
  return std::max_element(votes, votes + classes) - votes;
}

int64_t NumScores(const ops::LinearModel& op) {
  return std::max<int64_t>(std::ssize(op.intercepts), op.scoring.columns);
}

void Run(const ops::LinearModel& op, StepContext& ctx) {
  const std::vector<double> features = ctx.Input(0).ToVector<double>();
  const ScoreWriter writer(op.scoring, ctx);
  std::vector<double> products(op.num_vectors), work(LinearWorkSize(op));
  for (int64_t row = 0; row < NumRows(ctx.Input(0)); ++row) {
    CheckCancelled();
    for (int64_t j = 0; j < op.num_vectors; ++j) {
      products[j] = 0;
      for (int64_t k = 0; k < op.num_features; ++k) {
        const double x = features[row * op.num_features + k],
                     v = op.vectors[j * op.num_features + k];
        products[j] += op.kernel == Kernel::kRbf ? (x - v) * (x - v) : x * v;
      }
    }
    FinishLinearRow(op, products.data(), work.data(), row, writer);
  }
}
SARD_REFERENCE_KERNEL(LinearModel);

}  // namespace

int64_t LinearWorkSize(const ops::LinearModel& op) {
  const int64_t classes = op.form == Form::kPairwise ? op.scoring.labels->size() : 0;
  return NumScores(op) + classes * (classes + 1);
}

void FinishLinearRow(const ops::LinearModel& op, double* products, double* work, int64_t row,
                     const ScoreWriter& writer) {
  for (int64_t j = 0; op.kernel != Kernel::kLinear && j < op.num_vectors; ++j) {
    products[j] = ApplyKernel(op, products[j]);
  }
  double* scores = work;
  std::optional<int64_t> label;
  if (op.form == Form::kDirect) {
    for (int64_t j = 0; j < op.num_vectors; ++j) scores[j] = products[j] + op.intercepts[j];
  } else if (op.form == Form::kWeighted) {
    scores[0] =
        std::inner_product(products, products + op.num_vectors, op.coefficients.data(), 0.0) +
        op.intercepts[0];
  } else {
    const int64_t classes = op.scoring.labels->size();
    label = Vote(op, classes, products, scores, work + NumScores(op));
    if (!op.prob_a.empty()) CouplePairs(op, classes, scores, work + NumScores(op));
  }
  if (op.gives_sign) scores[0] = scores[0] > 0 ? 1 : -1;
  writer.Write(row, scores, label);
}

}  // namespace sard::ref
