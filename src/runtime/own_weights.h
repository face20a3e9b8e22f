// How a program comes to own its weights, and holds each only once.
//
// Before compiling, each large weight gets a stand-in that reads the original. A kernel that packs
// one without loss moves the stand-in to the packed form, from which a later plan can still read
// it. Afterwards, the others are cut off from their files.
#pragma once

#include "base/thread_pool.h"
#include "sard/model.h"

namespace sard::runtime {

// Large weights get stand-ins, and all other tensors are read.
void AdoptWeights(Model& model);
// The same for the large constants that rewrites have made, so that packing frees them.
void AdoptComputedWeights(Graph& graph);

// If no other plan can follow, what only the first one needed is dropped.
void SettleWeights(Model& model, bool for_another_plan, ThreadPool& pool);

// For a model that is kept only for its shapes.
void KeepOnlySmallWeights(Model& model);

}  // namespace sard::runtime
