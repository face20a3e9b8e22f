// Which models use which data files. Nothing records that but the models themselves.
#pragma once

#include <optional>
#include <string>

#include "base/string_map.h"

namespace sard::io {

// One spelling for a name in a folder. A link at the end of the path is not followed.
std::string PlaceOf(const std::string& path);

// The places of the model's data files, and of the files that they link to. Nothing if the file
// is not a model.
std::optional<StringSet> DataFilesOf(const std::string& path);

// For each such place, a model in the folder that uses it. The model at `except` is left out, as
// are links to it, and names that lack `name_part`.
StringMap<std::string> DataUsersIn(const std::string& folder, const std::string& except = "",
                                   std::string_view name_part = "");

}  // namespace sard::io
