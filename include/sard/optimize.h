// Making a model smaller and simpler, without changing its answers.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"

namespace sard {

struct OptimizeOptions {
  // The most bytes by which folding one node may grow the constants.
  int64_t max_growth = 1 << 20;
  Limits limits = {};
  Registry registry = Registry::Global();
};

// Subgraphs and local functions are counted too. A Constant node counts as a weight, not a node.
struct ModelSize {
  int64_t nodes = 0;
  int64_t weights = 0;
  int64_t weight_bytes = 0;
  std::map<std::string, int64_t> operators = {};  // The nodes, by type.
};

struct OptimizeReport {
  ModelSize before;
  ModelSize after;
  std::map<std::string, int64_t> rewrites;  // How often each applied.
};

// Folds constants and shape arithmetic, removes dead and duplicate nodes and weights, cancels
// transposes and reshapes, resolves constant branches, and fuses into operators of the model's own
// opset. Inputs, outputs, dynamic dimensions, metadata and opsets stay. If it throws, the model is
// unchanged.
SARD_API OptimizeReport Optimize(Model& model, const OptimizeOptions& options = {});

}  // namespace sard
