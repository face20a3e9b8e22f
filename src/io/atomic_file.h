#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sard::io {

bool PathExists(const std::string& path);

// Writes a temporary file beside `path`, which takes its place only on Commit. It keeps the
// permissions of the file that it replaces. A symbolic link is replaced, not followed.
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
  void Commit();

  const std::string& temporary_path() const { return temporary_path_; }
  // Leaves the temporary file in place for good, even if there is no Commit.
  void KeepTemporary() { keep_temporary_ = true; }

 private:
  void WriteThrough(std::string_view bytes);
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string temporary_path_;
  std::string buffer_;
  uint64_t size_ = 0;
  int descriptor_ = -1;
  bool keep_temporary_ = false;
};

}  // namespace sard::io
