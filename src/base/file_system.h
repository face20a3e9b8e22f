// Names and folders, as the operating system has them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sard {

// With its final slash, so that a name can be appended. Empty for a bare file name.
inline std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }
inline std::string FileNameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

struct FileStatus {
  bool IsSameFile(const FileStatus& other) const {
    return device == other.device && number == other.number;
  }
  bool operator==(const FileStatus&) const = default;

  uint64_t device, number;
  uint64_t size;
  uint64_t links;
  // In nanoseconds. A program can set the first back, but not the second, which a new name or new
  // permissions also advance.
  int64_t written, changed;
  bool is_folder, is_plain;
};

// These give nothing, and set errno, if there is no such file.
std::optional<FileStatus> StatusOf(const std::string& path);
std::optional<FileStatus> StatusOf(int descriptor);
std::string RealPath(const std::string& path);

// A symbolic link exists even if its target does not.
bool PathExists(const std::string& path);
// The names in a folder, as FolderOf gives it. None if it cannot be read.
std::vector<std::string> ListFolder(const std::string& folder);
// Returns false where the file system has no hard links.
bool LinkFile(const std::string& path, const std::string& new_path);
void RemoveFile(const std::string& path);

// An open file, or none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

}  // namespace sard
