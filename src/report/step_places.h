// Which nodes of a model, as it was written, each step of its run stands for.
#pragma once

#include <vector>

#include "report/outline.h"
#include "sard/session.h"

namespace sard::report {

struct StepPlace {
  std::vector<int> nodes;
  // For a step that stands for none, such as a change of layout: the node that it serves.
  int host = kNone;
};

std::vector<StepPlace> Locate(const std::vector<StepProfile>& run, const Outline& outline,
                              const Model& model, const Limits& limits);

}  // namespace sard::report
