// Where in a model each of the checker's findings belongs.
#pragma once

#include <vector>

#include "report/outline.h"
#include "sard/check.h"

namespace sard::report {

// The innermost thing that a finding is about.
struct FindingPlace {
  int graph = 0;
  // Several for a cycle, and for a fault that every call of a function has.
  std::vector<int> nodes = {};
  int value = kNone;  // Only one that no node makes.
};

// `findings` are those of Check(model, options).
std::vector<FindingPlace> Locate(const std::vector<Finding>& findings, const Outline& outline,
                                 const Model& model, const CheckOptions& options);

}  // namespace sard::report
