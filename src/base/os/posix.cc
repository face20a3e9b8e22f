// The part of this folder's interface that all POSIX systems share.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/os/files.h"
#include "base/os/pages.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

// It wraps for a date centuries away, which still tells one time from another.
int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStatus Translate(const struct stat& status) {
#if defined(__APPLE__)
  const timespec written = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec written = status.st_mtim, changed = status.st_ctim;
#endif
  return {.device = static_cast<uint64_t>(status.st_dev),
          .number = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .links = status.st_nlink,
          .written = Nanoseconds(written),
          .changed = Nanoseconds(changed),
          .is_folder = S_ISDIR(status.st_mode),
          .is_plain = S_ISREG(status.st_mode)};
}

}  // namespace

std::error_code LastError() { return {errno, std::generic_category()}; }

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::optional<FileStatus> StatusOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Translate(status);
}

std::string RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? resolved : "";
}

bool IsLink(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
}

bool MayWrite(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

std::vector<std::string> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir((folder + ".").c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    names.emplace_back(entry->d_name);
  }
  std::erase_if(names, [](const std::string& name) { return name == "." || name == ".."; });
  return names;
}

bool LinkFile(const std::string& path, const std::string& new_path) {
  return link(path.c_str(), new_path.c_str()) == 0;
}

bool RenameFile(const std::string& path, const std::string& new_path) {
  return rename(path.c_str(), new_path.c_str()) == 0;
}

void RemoveFile(const std::string& path) { unlink(path.c_str()); }

uint64_t MostOpenFiles() {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

File File::OpenToRead(const std::string& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

// NFS locks only a file that is open for writing, and another user's may not open that way.
File File::OpenToLock(const std::string& path, bool creates) {
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const int writable = open(path.c_str(), kFlags | O_RDWR | (creates ? O_CREAT : 0), 0666);
  return File(writable >= 0 ? writable : open(path.c_str(), kFlags | O_RDONLY));
}

File File::CreateLike(const std::string& path, const std::string& original) {
  struct stat old = {};
  const bool has_original = stat(original.c_str(), &old) == 0;
  const mode_t mode = has_original ? old.st_mode & 0777 : 0666;
  File file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file && has_original) {
    // Only root may give a file away, and some file systems have no modes. Neither is a failure.
    [[maybe_unused]] const int owned = fchown(file.handle_, old.st_uid, old.st_gid);
    fchmod(file.handle_, mode);
  }
  return file;
}

File::~File() {
  if (*this) close(handle_);
}

std::optional<FileStatus> File::Status() const {
  struct stat status = {};
  if (fstat(handle_, &status) != 0) return std::nullopt;
  return Translate(status);
}

std::optional<size_t> File::ReadAt(uint64_t offset, size_t size, char* target) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        pread(handle_, target + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count == 0) break;
    if (count > 0) done += count;
  }
  return done;
}

std::shared_ptr<const void> File::Map(size_t size) const {
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, handle_, 0);
  if (data == MAP_FAILED) return nullptr;
  return {data, [size](void* start) { munmap(start, size); }};
}

bool File::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(handle_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool File::Sync() const {
#if defined(F_FULLFSYNC)
  if (fcntl(handle_, F_FULLFSYNC) == 0) return true;  // On macOS, fsync stops at the disk's cache.
#endif
  return fsync(handle_) == 0;
}

File::Lock File::TryLock() const {
  if (flock(handle_, LOCK_EX | LOCK_NB) == 0) return Lock::kTaken;
  return errno == EWOULDBLOCK ? Lock::kBusy : Lock::kUnsupported;
}

void File::Unlock() const { flock(handle_, LOCK_UN); }

void* MapPages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void UnmapPages(void* start, size_t bytes) { munmap(start, bytes); }

uint64_t ProcessId() { return getpid(); }

void CallAfterFork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

}  // namespace sard::os
