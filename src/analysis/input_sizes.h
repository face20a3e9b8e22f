// What a graph's own operators prove about the sizes of its inputs.
#pragma once

#include <memory>

#include "analysis/inference.h"

namespace sard::analysis {

using InputTypes = StringMap<ValueType>;

// The types of the tensors that a run needs, with a symbol of its own for each open size.
InputTypes SeparateAxes(const Graph& graph);

// Gives a lower bound of 1 to the symbols for which a size of 0 fails. Returns whether there are
// any.
bool ExcludeEmptyAxes(const Environment& environment, const Graph& graph, InputTypes& types);

// Replaces each symbol that the operators tie to a number or to other symbols, as a MatMul does.
void SolveEqualSizes(const Environment& environment, const Graph& graph, InputTypes& types);

// All three, for the main graph. These types hold for every input that the model accepts.
std::shared_ptr<const InputTypes> ProveInputTypes(const Environment& environment);

}  // namespace sard::analysis
