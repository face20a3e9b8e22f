#include "ref/ml_trees.h"

#include <algorithm>
#include <cmath>

#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using Trees = ops::TreeEnsemble;

bool Passes(const Trees& op, const Trees::Branch& branch, double x) {
  using enum Trees::Test;
  // NaN differs from every threshold, so it passes kNotEqual, as it does in other engines.
  if (std::isnan(x)) return branch.nan_passes || branch.test == kNotEqual;
  switch (branch.test) {
    case kLessEqual: return x <= branch.threshold;
    case kLess: return x < branch.threshold;
    case kGreaterEqual: return x >= branch.threshold;
    case kGreater: return x > branch.threshold;
    case kEqual: return x == branch.threshold;
    case kNotEqual: return x != branch.threshold;
    default: return std::binary_search(op.sets[branch.set].begin(), op.sets[branch.set].end(), x);
  }
}

void Run(const Trees& op, StepContext& ctx) {
  using enum Trees::Aggregate;
  const std::vector<double> features = ctx.Input(0).ToVector<double>();
  const ScoreWriter writer(op.scoring, ctx);
  std::vector<double> totals;
  std::vector<bool> has_vote;
  for (int64_t row = 0; row < NumRows(ctx.Input(0)); ++row) {
    CheckCancelled();
    const double* x = features.data() + row * ctx.Input(0).shape().back();
    totals.assign(op.scoring.columns, 0);
    has_vote.assign(op.num_targets, false);
    for (Trees::Link at : op.roots) {
      while (at >= 0) {
        const Trees::Branch& branch = op.branches[at];
        at = Passes(op, branch, x[branch.feature]) ? branch.if_true : branch.if_false;
      }
      for (const auto [target, weight] : op.VotesOf(at)) {
        double& total = totals[target];
        total = !has_vote[target]      ? weight
                : op.aggregate == kMin ? std::min(total, weight)
                : op.aggregate == kMax ? std::max(total, weight)
                                       : total + weight;
        has_vote[target] = true;
      }
    }
    FinishTreeRow(op, totals.data(), row, writer);
  }
}
SARD_REFERENCE_KERNEL(TreeEnsemble);

}  // namespace

void FinishTreeRow(const Trees& op, double* totals, int64_t row, const ScoreWriter& writer) {
  const bool averages = op.aggregate == Trees::Aggregate::kAverage && !op.roots.empty();
  for (int64_t target = 0; target < op.num_targets; ++target) {
    if (averages) totals[target] /= static_cast<double>(op.roots.size());
    if (!op.base_values.empty()) totals[target] += op.base_values[target];
  }
  writer.Write(row, totals);
}

}  // namespace sard::ref
