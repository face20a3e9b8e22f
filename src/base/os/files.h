// Files and folders, as the operating system has them. Paths are UTF-8. Nothing here throws: a call
// that fails gives false or nothing, and LastError tells why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace sard::os {

// Why this thread's latest call failed. Ask before anything else can fail.
std::error_code LastError();

// With its final separator, so that a name can be appended. Empty for a bare file name.
std::string FolderOf(const std::string& path);
inline std::string FileNameOf(const std::string& path) {
  return path.substr(FolderOf(path).size());
}

struct FileStatus {
  bool IsSameFile(const FileStatus& other) const {
    return device == other.device && number == other.number;
  }
  bool operator==(const FileStatus&) const = default;

  uint64_t device, number;
  uint64_t size;
  uint64_t links;
  // In nanoseconds since 1970. A program can set the first back, but not the second, which a new
  // name or new permissions also advance.
  int64_t written, changed;
  bool is_folder, is_plain;
};

std::optional<FileStatus> StatusOf(const std::string& path);
// Absolute, through no symbolic link, with '/' between its parts, and in the case that is stored.
std::string RealPath(const std::string& path);
bool IsLink(const std::string& path);
// A symbolic link exists even if its target does not.
inline bool PathExists(const std::string& path) { return StatusOf(path) || IsLink(path); }
bool MayWrite(const std::string& path);
// The names in a folder, as FolderOf gives it. None if it cannot be read.
std::vector<std::string> ListFolder(const std::string& folder);
// Fails where the file system has no hard links.
bool LinkFile(const std::string& path, const std::string& new_path);
// Replaces what has the new name, even if that is open. It is one step, except on those file
// systems of Windows that have no such step.
bool RenameFile(const std::string& path, const std::string& new_path);
void RemoveFile(const std::string& path);

// How many files this process may have open, or 0 if that is not known.
uint64_t MostOpenFiles();

// An open file, or none. It may be renamed or removed meanwhile, and no other program inherits it.
class File {
 public:
  enum class Lock { kTaken, kBusy, kUnsupported };

  // Never waits, not even for a pipe that has no writer.
  static File OpenToRead(const std::string& path);
  // Does not follow a symbolic link.
  static File OpenToLock(const std::string& path, bool creates);
  // A new file to write, which fails if the name is taken. If there is a file at `original`, the
  // new one has its permissions from the start, and its owner where that is allowed.
  static File CreateLike(const std::string& path, const std::string& original);

  File() = default;
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kClosed)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return handle_ != kClosed; }
  std::optional<FileStatus> Status() const;

  // Gives the number of bytes read, which is less than `size` only at the end of the file. Threads
  // may call it at once.
  std::optional<size_t> ReadAt(uint64_t offset, size_t size, char* target) const;
  // The first `size` bytes, read-only. They outlive this object.
  std::shared_ptr<const void> Map(size_t size) const;
  bool Write(std::string_view bytes) const;
  // Waits until all that was written is on the disk.
  bool Sync() const;

  // The lock is against every other opening of the file, in this process too.
  Lock TryLock() const;
  void Unlock() const;

 private:
  static constexpr intptr_t kClosed = -1;

  explicit File(intptr_t handle) : handle_(handle) {}

  intptr_t handle_ = kClosed;
};

}  // namespace sard::os
