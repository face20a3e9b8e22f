#include "io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/format.h"
#include "io/paths.h"
#include "sard/cancel.h"

namespace sard::io {

bool PathExists(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (FileNameOf(path_).empty() || (replaces && !S_ISREG(old.st_mode))) {
    Fail<FileError>("cannot write {}: it is a directory, a pipe or a device. Name a file.",
                    Quoted(path_));
  }
  if (replaces && access(path_.c_str(), W_OK) != 0) FailToWrite();
  // It is never more open than the old file, even for a moment.
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_path_ = Format("{}sard-{}-{}.tmp", FolderOf(path_), getpid(), attempt);
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ < 0 && errno != EEXIST) FailToWrite();
  }
  if (replaces) {
    // Only root may give a file away, and some file systems have no modes. Neither stops a save.
    [[maybe_unused]] const int owned = fchown(descriptor_, old.st_uid, old.st_gid);
    fchmod(descriptor_, mode);
  }
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!keep_temporary_) unlink(temporary_path_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  constexpr size_t kBufferSize = 1 << 18;
  CheckCancelled();
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() > kBufferSize) {
    WriteThrough(buffer_);
    buffer_.clear();
  }
  if (bytes.size() > kBufferSize) return WriteThrough(bytes);
  buffer_ += bytes;
}

void AtomicFile::WriteThrough(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) FailToWrite();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::Sync() {
  WriteThrough(buffer_);
  buffer_.clear();
  if (fsync(descriptor_) != 0) FailToWrite();
}

void AtomicFile::Commit() {
  Sync();
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) FailToWrite();
  KeepTemporary();  // The name is free again, and may soon be another's.
}

void AtomicFile::FailToWrite() const {
  const int cause = errno;
  Fail<FileError>("cannot write {}: {}. Check its folder, the permissions and the free space.",
                  Quoted(path_), std::strerror(cause));
}

}  // namespace sard::io
