#include "sard/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/format.h"

namespace sard {
namespace {

struct Descriptor {
  int fd;
  ~Descriptor() {
    if (fd >= 0) close(fd);
  }
};

[[noreturn]] void FailToRead(const std::string& path) {
  const int cause = errno;
  Fail<FileError>("cannot read {}: {}. Check the path and its permissions.", Quoted(path),
                  std::strerror(cause));
}

}  // namespace

Bytes::Bytes(std::string content) {
  const auto text = std::make_shared<const std::string>(std::move(content));
  *this = Bytes(text->data(), text->size(), text);
}

Bytes::Bytes(const void* data, size_t size, std::shared_ptr<const void> owner)
    : data_(static_cast<const char*>(data)), size_(size), owner_(std::move(owner)) {}

Bytes Bytes::MapFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe that has no writer would hang.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.fd < 0 || fstat(file.fd, &status) != 0) FailToRead(path);
  if (S_ISDIR(status.st_mode)) {
    Fail<FileError>("{} is a directory. Name a file inside it.", Quoted(path));
  }
  if (!S_ISREG(status.st_mode)) {
    Fail<FileError>("{} is a pipe or a device. Save its content to a file first.", Quoted(path));
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd, 0);
  if (data == MAP_FAILED) FailToRead(path);
  Bytes bytes(data, size, std::shared_ptr<void>(data, [size](void* at) { munmap(at, size); }));
  bytes.mapped_ = true;
  return bytes;
}

Bytes Bytes::Slice(std::string_view part) const {
  Bytes slice = *this;
  slice.data_ = part.data();
  slice.size_ = part.size();
  return slice;
}

void Bytes::ReleasePages() const {
  if (!mapped_ || empty()) return;
  // Pages that are shared with a neighbour may go too, as the mapping is never written.
  const size_t lead = reinterpret_cast<uintptr_t>(data_) % static_cast<size_t>(getpagesize());
  madvise(const_cast<char*>(data_ - lead), size_ + lead, MADV_DONTNEED);
}

}  // namespace sard
