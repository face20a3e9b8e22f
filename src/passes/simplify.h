#pragma once

#include <cstdint>
#include <vector>

#include "base/memory_account.h"
#include "passes/rewriter.h"

namespace sard::passes {

struct SimplifyOptions {
  // The most bytes by which folding one node may grow the constants.
  int64_t max_growth = 1 << 20;
  // For the engine, the result need not be a file. So fused operators may come from
  // ops::kNewestDomain, and the rules do not read large weights unless a fold needs them.
  bool for_engine = false;
  // What folding has made and still holds. A node that would pass the limit is left for the run.
  std::shared_ptr<MemoryAccount> folded = std::make_shared<MemoryAccount>(AvailableMemory());
};

// The stages of rewrites that keep a model's meaning: folding, cancelling and fusing into standard
// operators. `optimize` and the cpu back end both start with them. The rules remember what they
// have seen, so the result serves one call of Rewrite.
std::vector<std::vector<Rule>> SimplifyStages(const SimplifyOptions& options);

}  // namespace sard::passes
