// The parts of a cost, for EstimateCost and for the report, which also counts inside subgraphs.
#pragma once

#include "analysis/inference.h"
#include "sard/cost.h"

namespace sard::analysis {

// By the dims, so that a model whose external data is elsewhere has the same count.
void AddParameters(const StoredTensor& tensor, Cost& cost);

// Visits the node, and sets its FLOPs and bytes. The scope's environment must count FLOPs.
void CountWork(const Node& node, Scope& scope, Cost& cost);

}  // namespace sard::analysis
