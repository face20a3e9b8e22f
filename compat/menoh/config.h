// The back end's name and its JSON configuration.
#pragma once

#include <string_view>

namespace sard::compat {

enum class LogOutput { kNone, kStdout, kFile };

// Checks both as Menoh does. All back ends are the same engine, so only the log is left to choose.
LogOutput ParseConfig(std::string_view backend, std::string_view config);

}  // namespace sard::compat
