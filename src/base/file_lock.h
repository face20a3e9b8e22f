// Locks between processes and threads. The system frees one when its process dies.
#pragma once

#include <optional>
#include <string>

#include "base/os/files.h"

namespace sard {

class FileLock {
 public:
  // Waits for it, and can be cancelled. The file is there only while someone holds it. Where the
  // file system has no locks, this holds nothing.
  static FileLock Take(const std::string& path);
  // Locks an existing file, unless someone has.
  static std::optional<FileLock> Try(const std::string& path);
  // Locks a file for as long as it is open. Returns false if someone was quicker, and so has
  // removed it or is about to.
  static bool Claim(const os::File& file, const std::string& path);

  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&&) = delete;
  ~FileLock();

 private:
  FileLock(os::File file, std::string temporary_path);

  os::File file_;
  std::string temporary_path_;  // To be removed at the end, if not empty.
};

}  // namespace sard
