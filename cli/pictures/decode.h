// Picture files. They are told apart by their first bytes, and of several frames the first is read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/pictures/raster.h"

namespace sard::cli {

// These two include formats that DecodePicture refuses by name, so that none is passed over.
bool IsPicture(std::string_view content);
std::vector<std::string> PictureEndings();

Raster DecodePicture(std::string_view content, const Limits& limits);

}  // namespace sard::cli
