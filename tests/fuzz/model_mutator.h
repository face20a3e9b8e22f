// Random changes that leave a model nearly valid, so that it gets past the first checks.
#pragma once

#include <cstdint>

#include "sard/model.h"

namespace sard::fuzz {

// Operators, their attributes and their types come from the global registry.
void Mutate(Model& model, uint64_t seed);
// Appends the nodes of `tail`, which then read an output of `model`.
void Chain(Model& model, Model tail, uint64_t seed);

}  // namespace sard::fuzz
