// Finds the blocks that a graph repeats, from its operators and their wiring. Names play no part.
#pragma once

#include <vector>

#include "report/outline.h"

namespace sard::report {

// `count` copies of a block of `size` nodes, one after another from the position `start`.
struct Repeat {
  int start;
  int size;
  int count;
};

// `nodes` are in topological order. The repeats are in order too, and do not overlap.
std::vector<Repeat> FindRepeats(const Outline& outline, const std::vector<int>& nodes);

}  // namespace sard::report
