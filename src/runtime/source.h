// The way back from a plan to the model as it was written, so that errors speak of the user's
// nodes, values and layouts, and not of what inlining and fusing made of them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "analysis/inference.h"
#include "cpu/rules/lower.h"

namespace sard::runtime {

// How far a run has come in one of the graphs that it is inside.
struct Position {
  const Node* step = nullptr;
  std::string_view attribute;            // The subgraph that the step is running, if any.
  StringMap<analysis::Fact> facts = {};  // About the values so far.
};

struct Source {
  // The user's node for which a step stands. `outer` leads from the main graph to the step's own.
  std::string Describe(const Node& step, std::span<const Position> outer = {}) const;
  // Infers the user's own graph, with what a run has seen, and throws the first fault of that kind.
  // The last position is in the graph that failed. It returns if inference finds none.
  void ThrowOwnFault(ErrorKind kind, std::span<const Position> positions) const;

  analysis::Environment written;  // Its model is sorted, and nothing in it is inlined.
  const Model* inlined = nullptr;
  cpu::Origins origins = {};
};

}  // namespace sard::runtime
