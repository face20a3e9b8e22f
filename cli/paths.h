// Paths are UTF-8 text, which std::filesystem does not assume on Windows.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace sard::cli {

inline std::filesystem::path PathOf(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string TextOf(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline bool IsFolder(std::string_view text) {
  std::error_code no_folder;
  return std::filesystem::is_directory(PathOf(text), no_folder);
}

inline bool Exists(std::string_view text) {
  std::error_code no_file;
  return std::filesystem::exists(PathOf(text), no_file);
}

}  // namespace sard::cli
