#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/files.h"

namespace sard {

// Temporary files are named "sard-NUMBER-NUMBER.tmp", and some have more after that.
std::string TemporaryName(uint64_t first, uint64_t second);
bool IsTemporaryName(std::string_view name);

// Writes a temporary file beside `path`, which takes its place only on Commit. It keeps the
// permissions of the file that it replaces. A symbolic link is replaced, not followed. The
// temporary file is locked, which tells it from one that a killed process left.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  uint64_t size() const { return size_; }
  // Puts all that was written on the disk, under temporary_path().
  void Sync();
  void Commit() { CommitAs(path_); }
  // Takes another name in the same folder.
  void CommitAs(const std::string& path);

  const std::string& temporary_path() const { return temporary_path_; }

 private:
  void WriteThrough(std::string_view bytes);
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string temporary_path_;
  std::string buffer_;
  uint64_t size_ = 0;
  os::File file_;
  bool is_committed_ = false;
};

}  // namespace sard
