// A run as JSON, for the page and for a trace.
#pragma once

#include <string>
#include <vector>

#include "report/outline.h"
#include "sard/report.h"

namespace sard::report {

// Throws unless each step's parent comes before it, as in a run from Session::Profile.
void CheckParents(const std::vector<StepProfile>& run);

// The members that the page and a trace share.
std::string StepMembers(const StepProfile& step);

// "null" if the options hold no profile.
std::string ProfileJson(const Outline& outline, const Model& model, const ReportOptions& options);

}  // namespace sard::report
