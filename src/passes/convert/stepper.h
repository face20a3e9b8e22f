// Moving nodes from one opset to another, an opset at a time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "passes/facts.h"
#include "passes/splice.h"

namespace sard::passes {

struct Refusal {
  int64_t last_opset;  // The last, on the way, in which the node can be said.
  std::string message;
};

// Where the nodes will end up. A function has no initializers.
enum class Holder { kGraph, kFunction };

// Converts a graph's sorted nodes from `opsets` to version `target` of `domain`. It goes on past a
// node that it refuses, which it drops. The first refusal is the one met first on the way.
std::vector<Refusal> ConvertNodes(Graph& graph, Holder holder, std::vector<Opset> opsets,
                                  const std::string& domain, int64_t target, Facts& facts,
                                  ir::ModelNames& names);

// Replaces the domain's imports, or adds one.
void SetOpset(std::vector<Opset>& opsets, const std::string& domain, int64_t version);

}  // namespace sard::passes
