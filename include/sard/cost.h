// What a model costs: parameters, arithmetic and memory traffic.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sard/infer.h"

namespace sard {

// Counts are expressions over the inputs' dimensions, or numbers once InferOptions::dims fixes
// those. One that depends on data, or on an unknown operator, has_unknown().
struct Cost {
  // Elements of initializers and of Constant nodes' tensors, and the bytes that they are stored in.
  int64_t parameters = 0;
  int64_t parameter_bytes = 0;
  // A multiply-add is two. An If counts as its dearer branch, and a Loop as its whole trip count.
  Dim flops;
  Dim bytes_read;     // The size of the inputs.
  Dim bytes_written;  // The size of the outputs.
};

// A parameter belongs to the first node that reads it, so none is counted twice.
struct NodeCost : Cost {
  std::string name;
  std::string op_type;
};

struct ModelCost {
  Cost total;                   // With the parameters that no node reads, and those of functions.
  std::vector<NodeCost> nodes;  // One for each node of the main graph, in its order.
};

// Reads no weights.
SARD_API ModelCost EstimateCost(const Model& model, const InferOptions& options = {});

}  // namespace sard
