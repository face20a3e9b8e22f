// What differs between two models, without running them.
#pragma once

#include <string>
#include <vector>

#include "sard/model.h"

namespace sard {

struct Difference {
  enum class Kind {
    kHeader,     // The IR version, opsets, producer or metadata.
    kInterface,  // An input or an output.
    kStructure,  // A node or function that one model lacks, or that is connected otherwise.
    kAttribute,
    kWeight,
  };

  Kind kind;
  std::string place;  // Such as: node "conv1" (Conv), attribute "strides".
  // What each model has there. Empty if it has nothing.
  std::string first;
  std::string second;
};

SARD_API std::string ToString(Difference::Kind kind);  // "header", "weight"

// Nodes and weights are paired by name, or else by their place in the graph. So the order of nodes,
// the names of nodes and inner values, doc strings and `value_info` make no difference.
SARD_API std::vector<Difference> Diff(const Model& first, const Model& second);

}  // namespace sard
