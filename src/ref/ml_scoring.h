#pragma once

#include "kernel/kernel.h"
#include "ops/ml_scoring.h"

namespace sard::ref {

// Turns a predictor's raw scores into its outputs. Threads may write different rows at once.
class ScoreWriter {
 public:
  ScoreWriter(const ops::Scoring& scoring, StepContext& ctx);

  // `scores` has room for all columns, and is overwritten. Unless `label` is given, the class with
  // the first largest score wins.
  void Write(int64_t row, double* scores, std::optional<int64_t> label = std::nullopt) const;

 private:
  const ops::Scoring* scoring_;
  Tensor* labels_;
  Tensor* scores_;
};

inline int64_t NumRows(const Tensor& features) {
  return features.rank() < 2 ? 1 : features.shape()[0];
}

}  // namespace sard::ref
