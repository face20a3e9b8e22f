// Comparing the values of two runs.
#pragma once

#include <optional>
#include <string>

#include "sard/verify.h"

namespace sard {

// A float may be off by `tolerance` times the largest magnitude in its tensor, or times
// `least_scale` if that is more. The name and the node are left empty.
Comparison CompareValues(const Value& a, const Value& b, double tolerance, double least_scale = 0);

// How many elements are NaN, and where the first is. Nothing if none is.
std::optional<std::string> DescribeNans(const Value& value);

}  // namespace sard
