#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/file_lock.h"
#include "base/format.h"
#include "sard/cancel.h"

namespace sard {

std::string TemporaryName(uint64_t first, uint64_t second) {
  return Format("sard-{}-{}.tmp", first, second);
}

bool IsTemporaryName(std::string_view name) {
  if (!name.starts_with("sard")) return false;
  name.remove_prefix(4);
  for (int number = 0; number < 2; ++number) {
    const size_t end = name.find_first_not_of("0123456789", 1);
    if (!name.starts_with('-') || end == 1 || end == std::string_view::npos) return false;
    name.remove_prefix(end);
  }
  return name == ".tmp" || name == ".tmp.data" || name == ".tmp.lock";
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
  for (int attempt = 0; !file_; ++attempt) {
    temporary_path_ = FolderOf(path_) + TemporaryName(getpid(), attempt);
    Descriptor file(open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file && errno != EEXIST) FailToWrite();
    if (file && FileLock::Claim(file, temporary_path_)) file_ = std::move(file);
  }
  if (replaces) {
    // Only root may give a file away, and some file systems have no modes. Neither stops a save.
    [[maybe_unused]] const int owned = fchown(file_.get(), old.st_uid, old.st_gid);
    fchmod(file_.get(), mode);
  }
}

AtomicFile::~AtomicFile() {
  if (!is_committed_) RemoveFile(temporary_path_);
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
    const ssize_t written = write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) FailToWrite();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::Sync() {
  WriteThrough(buffer_);
  buffer_.clear();
  if (fsync(file_.get()) != 0) FailToWrite();
}

void AtomicFile::CommitAs(const std::string& path) {
  Sync();
  if (rename(temporary_path_.c_str(), path.c_str()) != 0) FailToWrite();
  is_committed_ = true;  // The name is free again, and may soon be another's.
}

void AtomicFile::FailToWrite() const {
  const int cause = errno;
  Fail<FileError>("cannot write {}: {}. Check its folder, the permissions and the free space.",
                  Quoted(path_), std::strerror(cause));
}

}  // namespace sard
