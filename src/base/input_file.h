#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/os/files.h"

namespace sard {

// A plain file, as it was when it was opened. It may be renamed, replaced or deleted meanwhile.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Call it once, before any read, if the file is to be held for long.
  void PrepareForLateReads();

  size_t size() const { return opened_.size; }
  // Any thread may call it. Throws a FileError if the file has been written to.
  void Read(size_t offset, size_t size, char* target) const;
  std::shared_ptr<const void> Map() const;

 private:
  bool IsUnchanged(const os::File& file) const;
  [[noreturn]] void FailToRead() const;
  [[noreturn]] void FailAsChanged() const;

  std::string path_;
  std::string real_path_;
  os::File file_;  // None if each read has to open the file again.
  os::FileStatus opened_ = {};
  bool is_counted_ = false;
};

}  // namespace sard
