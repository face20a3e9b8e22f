#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "sard/cancel.h"

namespace sard {
namespace {

// NFS locks only a file that is open for writing, and another user's may not open that way.
Descriptor OpenToLock(const std::string& path, int flags) {
  flags |= O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  Descriptor file(open(path.c_str(), flags | O_RDWR, 0666));
  return file ? std::move(file) : Descriptor(open(path.c_str(), (flags & ~O_CREAT) | O_RDONLY));
}

// Whoever held the lock before may have removed the file.
bool IsAt(const Descriptor& file, const std::string& path) {
  const std::optional<FileStatus> held = StatusOf(file.get()), named = StatusOf(path);
  return held && named && held->IsSameFile(*named);
}

}  // namespace

FileLock::FileLock(Descriptor file, std::string temporary_path)
    : file_(std::move(file)), temporary_path_(std::move(temporary_path)) {}

FileLock::~FileLock() {
  if (!file_) return;
  if (!temporary_path_.empty()) RemoveFile(temporary_path_);
  flock(file_.get(), LOCK_UN);  // Closing is not enough if a forked child has the file open too.
}

bool FileLock::Claim(const Descriptor& file, const std::string& path) {
  return flock(file.get(), LOCK_EX | LOCK_NB) == 0 ? IsAt(file, path) : errno != EWOULDBLOCK;
}

FileLock FileLock::Take(const std::string& path) {
  constexpr int kMicroseconds = 1000;
  while (true) {
    std::string temporary_path = path;
    Descriptor file = OpenToLock(path, O_CREAT);
    if (!file || Claim(file, path)) return {std::move(file), std::move(temporary_path)};
    CheckCancelled();
    usleep(kMicroseconds);
  }
}

std::optional<FileLock> FileLock::Try(const std::string& path) {
  Descriptor file = OpenToLock(path, 0);
  if (!file || flock(file.get(), LOCK_EX | LOCK_NB) != 0 || !IsAt(file, path)) return std::nullopt;
  return FileLock(std::move(file), "");
}

}  // namespace sard
