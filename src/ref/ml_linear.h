// The steps of a linear model or an SVM that follow the pass over the features.
#pragma once

#include "ops/ml_linear.h"
#include "ref/ml_scoring.h"

namespace sard::ref {

// How many doubles of `work` FinishLinearRow needs.
int64_t LinearWorkSize(const ops::LinearModel& op);

// `products` holds the row's dot product with each vector, or for the RBF kernel its squared
// distance from it. It is overwritten.
void FinishLinearRow(const ops::LinearModel& op, double* products, double* work, int64_t row,
                     const ScoreWriter& writer);

}  // namespace sard::ref
