#pragma once

#include "sard/model.h"

namespace sard::passes {

// Gives the model the lowest IR version that has its opsets and the features that it uses.
void FitIrVersion(Model& model);

// Takes the initializers off the lists of inputs, in subgraphs too. Before IR version 4 they had to
// be listed there. From then on, that makes them mere defaults.
void KeepInitializersConstant(Graph& graph);

}  // namespace sard::passes
