// What the page shows of a run.
#pragma once

#include <string>

#include "report/outline.h"
#include "sard/report.h"

namespace sard::report {

// "null" if the options hold no profile.
std::string ProfileJson(const Outline& outline, const ReportOptions& options);

}  // namespace sard::report
