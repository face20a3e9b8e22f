// State: inputs that each run takes from outputs of the run before.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cpu/rules/lower.h"
#include "runtime/plan.h"
#include "sard/model.h"

namespace sard::runtime {

// From each such input to its output.
using StateNames = std::map<std::string, std::string>;

// Checks the names, and makes the outputs the graph's last ones, in the order of `state`. Unless
// `chosen`, they leave their old places.
void AddStateOutputs(Graph& graph, const StateNames& state, bool chosen);
// The state that the caller never sees as an output.
cpu::CarriedValues PrivateState(const Graph& graph, const StateNames& state);

// For each state, the axis along which a run appends to it and leaves the rest as it is. It is
// kNone where the steps do not show that, as for a running sum or a sliding window.
std::vector<int> AppendedAxes(const Plan& plan, const StateNames& state);

// The start of a cache along `axis`. It is a view if that axis is the `outermost` in memory, which
// is otherwise kNone.
Tensor FirstPositions(const Tensor& cache, int axis, int outermost, int64_t length);

// A copy of a cache in which another axis is the outermost in memory. A negative axis stands for
// the usual layout, and the two differ.
Tensor WithOutermost(const Tensor& cache, int old_axis, int new_axis);

}  // namespace sard::runtime
