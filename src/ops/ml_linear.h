// Linear models and support vector machines.
#pragma once

#include "ops/ml_scoring.h"

namespace sard::ops {

// LinearClassifier, LinearRegressor, SVMClassifier and SVMRegressor. Each compares a row of
// features with its vectors through a kernel function, and makes scores of the results.
struct LinearModel {
  enum class Kernel { kLinear, kPolynomial, kRbf, kSigmoid };
  enum class Form {
    kDirect,    // Each vector gives a score.
    kWeighted,  // One score, the sum weighted by `coefficients`.
    kPairwise,  // One score and one vote for each pair of classes.
  };

  Form form = Form::kDirect;
  Kernel kernel = Kernel::kLinear;
  double gamma = 0;
  double coef0 = 0;
  double degree = 0;
  int64_t num_vectors = 0;
  int64_t num_features = 0;
  std::vector<float> vectors;         // [num_vectors, num_features]
  std::vector<float> intercepts;      // One for each raw score.
  std::vector<float> coefficients;    // For kPairwise: [classes - 1, num_vectors].
  std::vector<int64_t> class_starts;  // Where each class's vectors start, and the end of the last.
  std::vector<float> prob_a;          // If any, Platt's scaling of each pair to a probability.
  std::vector<float> prob_b;
  bool gives_sign = false;  // A one-class SVM gives 1 or -1.
  Scoring scoring;

  static std::vector<Schema> Describe();
  static LinearModel Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

using MlLinearOps = OpList<LinearModel>;

}  // namespace sard::ops
