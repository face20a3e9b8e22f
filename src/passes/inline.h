#pragma once

#include "sard/inline.h"

namespace sard::passes {

// Inlines all local functions, and each operator that can run only by its body. Subgraphs are left
// with just the inputs that their nodes pass. If it throws, the model is left half changed.
void InlineForEngine(Model& model, const Registry& registry, const Limits& limits);

}  // namespace sard::passes
