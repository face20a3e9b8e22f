// Slice, Split and Concat move nothing where each part is one run of the whole's memory.
#pragma once

#include <span>

#include "runtime/plan.h"

namespace sard::runtime {

// Whether the step is a Slice or a Split whose outputs are such runs of its input, at any sizes.
bool CutsRuns(const Plan& plan, const Step& step);
// Points the outputs of such a step at its input.
void ShareRuns(const Step& step, StepContext& ctx);

// Finds the Concats of known sizes whose inputs can all be computed where the output has them, and
// gives those slots their `whole` and `offset`.
void JoinInPlace(Plan& plan, std::span<const int> last_reads);

}  // namespace sard::runtime
