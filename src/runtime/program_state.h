#pragma once

#include <vector>

#include "base/fork.h"
#include "base/thread_pool.h"
#include "runtime/compiler.h"
#include "sard/session.h"

namespace sard {

struct [[gnu::visibility("hidden")]] Program::State {
  State(Model source, ProgramOptions given);

  // Compiled when a run first needs it.
  const runtime::Compiled& PlanFor(runtime::Trust trust);
  const ValueType& InferredOutput(size_t index) const {
    return usual.plan->slots[usual.plan->outputs[index]].type;
  }

  ProgramOptions options;
  std::optional<Model> written;  // Before inlining, for errors.
  Model model;                   // Prepared.
  ThreadPool pool;
  runtime::Trust most_trust = runtime::Trust::kAsDeclared;  // Under which the model compiles.
  runtime::Compiled usual;                                  // For that trust.
  std::vector<ValueInfo> inputs;                            // Those with no default.
  std::vector<ValueInfo> outputs;
  StringSet one_branch_inputs;
  StringMap<int> input_index;  // In the model's inputs, those with a default included.
  std::vector<const StoredTensor*> defaults;  // For each of those, or null.

  ForkSafeMutex mutex;  // For what is made on demand.
  runtime::Compiled others[runtime::kNumTrusts];
  StringMap<ValueType> types;
};

}  // namespace sard
