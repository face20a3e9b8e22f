#pragma once

#include "sard/inline.h"

namespace sard::passes {

// Inlines all local functions, and each operator that can run only by its body. Subgraphs are left
// with just the inputs that their nodes pass. If it throws, the model is left half changed.
void InlineForEngine(Model& model, const Registry& registry, const Limits& limits);

// Expands the operators that are left because their bodies are newer than the model, into nodes of
// ops::kNewestDomain. The nodes are in order, and no functions are left.
void ExpandNewerBodies(Model& model, const Registry& registry, const Limits& limits);

}  // namespace sard::passes
