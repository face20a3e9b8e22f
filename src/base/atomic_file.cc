#include "base/atomic_file.h"

#include "base/file_lock.h"
#include "base/format.h"
#include "base/os/process.h"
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
  const std::optional<os::FileStatus> old = os::StatusOf(path_);
  if (os::FileNameOf(path_).empty() || (old && !old->is_plain)) {
    Fail<FileError>("cannot write {}: it is a directory, a pipe or a device. Name a file.",
                    Quoted(path_));
  }
  if (old && !os::MayWrite(path_)) FailToWrite();
  for (int attempt = 0; !file_; ++attempt) {
    temporary_path_ = os::FolderOf(path_) + TemporaryName(os::ProcessId(), attempt);
    os::File file = os::File::CreateLike(temporary_path_, path_);
    if (!file && os::LastError() != std::errc::file_exists) FailToWrite();
    if (file && FileLock::Claim(file, temporary_path_)) file_ = std::move(file);
  }
}

AtomicFile::~AtomicFile() {
  if (!is_committed_) os::RemoveFile(temporary_path_);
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
  if (!file_.Write(bytes)) FailToWrite();
}

void AtomicFile::Sync() {
  WriteThrough(buffer_);
  buffer_.clear();
  if (!file_.Sync()) FailToWrite();
}

void AtomicFile::CommitAs(const std::string& path) {
  Sync();
  if (!os::RenameFile(temporary_path_, path)) FailToWrite();
  is_committed_ = true;  // The name is free again, and may soon be another's.
}

void AtomicFile::FailToWrite() const {
  const std::error_code cause = os::LastError();
  Fail<FileError>("cannot write {}: {}. Check its folder, the permissions and the free space.",
                  Quoted(path_), cause.message());
}

}  // namespace sard
