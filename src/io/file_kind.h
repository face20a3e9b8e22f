// Telling what a file is from its first bytes.
#pragma once

#include <string>
#include <string_view>

#include "sard/bytes.h"

namespace sard::io {

// As much of the content as the functions below look at.
std::string HeadOf(const Bytes& content);
// False for the wire format, which always has control characters near its start.
bool LooksLikeText(std::string_view content);

// What the content is and what to do about it, if it is something that users mistake for a model.
// Empty otherwise. Some of the signs are weak, so ask only once reading has failed.
std::string_view DescribeForeignContent(std::string_view content);

}  // namespace sard::io
