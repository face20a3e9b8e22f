// Keeps a model's names as text, whatever bytes they hold.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sard/stored_tensor.h"

namespace sard::report {

// Both show broken UTF-8 as \xff, and control and invisible characters as \u202e.
// In quotes, and safe inside an HTML script element.
std::string JsonString(std::string_view text);
// For use between the quotes of a label.
std::string DotLabel(std::string_view text);

std::string JsonList(const std::vector<std::string>& items);  // The items are JSON already.
std::string JsonList(const std::vector<int>& numbers);
std::string JsonList(const Metadata& pairs);
std::string JsonNumber(double number);  // null if it is not finite.

}  // namespace sard::report
