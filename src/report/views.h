// The pictures of a report: one for each graph, for each copy of a repeated block, and for each
// part of a graph that is too large for one picture.
#pragma once

#include <utility>
#include <vector>

#include "report/outline.h"

namespace sard::report {

struct Box {
  enum Kind { kNode, kRepeat, kPart, kInputs, kOutputs };

  Kind kind;
  std::vector<int> members;  // One node, the views of the copies, the view of the part, or values.
};

struct View {
  int graph;
  std::vector<Box> boxes = {};
  std::vector<std::pair<int, int>> edges = {};  // Between positions in `boxes`.
};

// The first views are those of the outline's graphs.
std::vector<View> MakeViews(const Outline& outline, double layout_seconds);

}  // namespace sard::report
