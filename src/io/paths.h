#pragma once

#include <string>

namespace sard::io {

// With its final slash, so that a name can be appended. Empty for a bare file name.
inline std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }
inline std::string FileNameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace sard::io
