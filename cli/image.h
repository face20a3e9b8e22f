// A picture as a model's input.
#pragma once

#include <string_view>

#include "cli/command.h"
#include "sard/model.h"

namespace sard::cli {

Options ImageFlags();
// The input's type gives the layout, the channels and the size.
Tensor ReadImage(std::string_view content, const ValueInfo& input, const Arguments& arguments);

}  // namespace sard::cli
