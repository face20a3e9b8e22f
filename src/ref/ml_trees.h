#pragma once

#include "ops/ml_trees.h"
#include "ref/ml_scoring.h"

namespace sard::ref {

// `totals` holds what the trees gave each target, and has room for all columns. It is overwritten.
void FinishTreeRow(const ops::TreeEnsemble& op, double* totals, int64_t row,
                   const ScoreWriter& writer);

}  // namespace sard::ref
