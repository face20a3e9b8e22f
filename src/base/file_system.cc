#include "base/file_system.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <memory>
#include <utility>

namespace sard {
namespace {

// It wraps for a date centuries away, which still tells one time from another.
int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStatus Translate(const struct stat& status) {
  return {.device = status.st_dev,
          .number = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .links = status.st_nlink,
          .written = Nanoseconds(status.st_mtim),
          .changed = Nanoseconds(status.st_ctim),
          .is_folder = S_ISDIR(status.st_mode),
          .is_plain = S_ISREG(status.st_mode)};
}

}  // namespace

std::optional<FileStatus> StatusOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Translate(status);
}

std::optional<FileStatus> StatusOf(int descriptor) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return std::nullopt;
  return Translate(status);
}

std::string RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? resolved : "";
}

bool PathExists(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0;
}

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

void RemoveFile(const std::string& path) { unlink(path.c_str()); }

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace sard
