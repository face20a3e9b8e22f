// Losses, optimisers and Gradient.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
struct Loss {
  enum class Reduction { kNone, kSum, kMean };

  bool takes_logits;  // Otherwise input 0 holds logarithms of probabilities already.
  Reduction reduction;
  std::optional<int64_t> ignore_index;

  static std::vector<Schema> Describe();
  static Loss Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

// Adagrad, Adam and Momentum. After the rate and the step count, the inputs are n tensors, their n
// gradients, and n of each kind of state. The outputs are the new tensors and states.
struct Optimizer {
  enum class Kind { kAdagrad, kAdam, kMomentum, kNesterov };

  Kind kind;
  float alpha;
  float beta;
  float epsilon;
  float decay_factor;
  float norm_coefficient;
  float norm_coefficient_post;

  static std::vector<Schema> Describe();
  static Optimizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  int num_states() const { return kind == Kind::kAdam ? 2 : 1; }
};

struct Gradient {
  int num_differentiated;  // The first inputs. Each has an output.
  int num_others;

  static Schema Describe();
  static Gradient Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using TrainingOps = OpList<Loss, Optimizer, Gradient>;

}  // namespace sard::ops
