#pragma once

#include <string>
#include <vector>

#include "analysis/inference.h"

namespace sard::cpu {

// For the first output of each node that a rewrite made: those of the model's nodes that it covers.
using Origins = StringMap<std::vector<std::string>>;

// Outputs that nobody sees but the next run, each with the input that it then is.
using CarriedValues = StringMap<std::string>;

// Rewrites the model for the tuned kernels: folds, fuses and chooses layouts. The result has
// operators of the back end's own, which this adds to the environment.
Origins Lower(Model& model, analysis::Environment& environment, bool in_bf16,
              const CarriedValues& carried = {});

// The vector instructions that the tuned kernels use on this machine.
std::string InstructionSet();
// Whether there are instructions for the precision bf16.
bool HasBf16();

}  // namespace sard::cpu
