// Repairing the constants that have an input's old size baked in.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/edit/editing.h"

namespace sard::passes {

// A fixed size of an input that is to change. During the repair, `symbol` stands for it.
struct SizeChange {
  Dim symbol;
  int64_t old_size;
  Dim new_size;
  bool counts_samples;
};

// The model's inputs have the symbols, and `before` has the types under the old sizes. At those
// sizes the model computes what it did. At others the repairs are guesses, for the caller to check.
void RepairSizes(Model& model, const std::vector<SizeChange>& changes, const MainTypes& before);

}  // namespace sard::passes
