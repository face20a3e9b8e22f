// From a model to a plan.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/string_map.h"
#include "kernel/packed_forms.h"
#include "runtime/assumptions.h"
#include "runtime/plan.h"
#include "runtime/source.h"
#include "sard/session.h"

namespace sard::runtime {

// What a plan may take for granted about a run's inputs. A run gets the first that holds for it.
enum class Trust {
  // Dimensions of the same name have the same size, the items of containers have their declared
  // shapes, no initializer is overridden, and the plan's assumptions hold.
  kAsDeclared,
  // Only the assumptions. Exporters do reuse a name for sizes that differ.
  kUsualSizes,
  kNumbersOnly,
};
inline constexpr int kNumTrusts = 3;

struct Compiled {
  std::unique_ptr<const Plan> plan;
  Source source;
  Assumptions assumptions = {};
  kernel::PackedForms forms;
};

// Applies the options that change what the model takes and gives: the chosen outputs and the fixed
// sizes. It also inlines functions and sorts the nodes. If it inlines, `written` gets the model
// from just before.
Model Prepare(Model model, const ProgramOptions& options, std::optional<Model>& written);

// Both models are from Prepare, and must outlive the result. With kAsDeclared, the plan's inputs
// are those with no default. It shares the `earlier` forms of its weights.
Compiled Compile(const Model& prepared, const std::optional<Model>& written,
                 const ProgramOptions& options, Trust trust, ThreadPool& pool,
                 const kernel::PackedForms& earlier = {});

// The inputs that only one branch of an If reads. Callers of the other fill them with anything, as
// they do the caches of a merged decoder, so the names of their sizes are never trusted.
StringSet OneBranchInputs(const Graph& graph);

// Whether any run can need another plan than `first`. If not, the program drops the weights that it
// would be made from, so this must cover all that kAsDeclared takes for granted.
bool TrustCanFail(const Graph& graph, const Compiled& first);

// The types of all values in the prepared model's main graph.
StringMap<ValueType> InferTypes(Model model, const ProgramOptions& options);

}  // namespace sard::runtime
