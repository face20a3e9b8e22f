// The pictures of a report: one for each graph, and one for each copy of a repeated block.
#pragma once

#include <string>
#include <vector>

#include "report/outline.h"

namespace sard::report {

struct Box {
  enum Kind { kNode, kRepeat, kInputs, kOutputs };

  Kind kind;
  std::vector<int> members;  // One node, the views of the copies, or values.
};

struct View {
  int graph;
  std::vector<Box> boxes = {};
  // For Graphviz: only the boxes' positions in the list, their sizes and the edges. So no text from
  // the model reaches it, and the copies of a block share one layout.
  std::string dot = {};
};

// The first views are those of the outline's graphs.
std::vector<View> MakeViews(const Outline& outline);

}  // namespace sard::report
