// Ensembles of decision trees.
#pragma once

#include "ops/ml_scoring.h"

namespace sard::ops {

// TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor. Parse has checked every index,
// and that there is no cycle. Branches may share children, so walking all paths can take for ever.
struct TreeEnsemble {
  enum class Test : uint8_t {
    kLessEqual,
    kLess,
    kGreaterEqual,
    kGreater,
    kEqual,
    kNotEqual,
    kMember
  };
  enum class Aggregate { kAverage, kSum, kMin, kMax };
  // The index of a branch, or if it is negative the complement (~) of the index of a leaf.
  using Link = int64_t;

  struct Branch {
    Test test;
    bool nan_passes;
    int64_t feature;
    double threshold;
    int64_t set;  // For kMember: an index into `sets`.
    Link if_true;
    Link if_false;
  };
  struct Vote {
    int64_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<double>> sets;  // Each is sorted.
  std::vector<Vote> votes;
  std::vector<int64_t> leaf_starts;  // Where each leaf's votes start, and the end of the last.
  std::vector<double> base_values;   // None, or one for each target.
  int64_t num_targets = 0;
  int64_t num_features = 0;  // The least that the input must have.
  Aggregate aggregate = Aggregate::kSum;
  Scoring scoring;

  static std::vector<Schema> Describe();
  static TreeEnsemble Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;

  std::span<const Vote> VotesOf(Link leaf) const {
    return {votes.data() + leaf_starts[~leaf], votes.data() + leaf_starts[~leaf + 1]};
  }
};

using MlTreeOps = OpList<TreeEnsemble>;

}  // namespace sard::ops
