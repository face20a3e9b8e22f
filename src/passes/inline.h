#pragma once

#include <optional>

#include "sard/inline.h"

namespace sard::passes {

// Inlines all local functions, and each operator that can run only by its body. Subgraphs are left
// with just the inputs that their nodes pass. If it throws, the model is left half changed.
// Returns the model as it was, unless there was nothing to inline.
std::optional<Model> InlineForEngine(Model& model, const Registry& registry, const Limits& limits);

// Expands the operators that are left because their bodies are newer than the model, into nodes of
// ops::kNewestDomain. The nodes are in order, and no functions are left.
void ExpandNewerBodies(Model& model, const Registry& registry, const Limits& limits);

}  // namespace sard::passes
