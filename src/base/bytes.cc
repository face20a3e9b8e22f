#include "sard/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/format.h"
#include "base/memory.h"
#include "base/read_file.h"

namespace sard {
namespace {

struct Descriptor {
  int fd;
  ~Descriptor() {
    if (fd >= 0) close(fd);
  }
};

struct Unmapper {
  size_t size;
  void operator()(void* data) const { munmap(data, size); }
};

[[noreturn]] void FailToRead(const std::string& path) {
  const int cause = errno;
  Fail<FileError>("cannot read {}: {}. Check the path and its permissions.", Quoted(path),
                  std::strerror(cause));
}

// Without O_NONBLOCK, opening a pipe that has no writer would hang.
Descriptor Open(const std::string& path) {
  return {open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
}

size_t SizeOf(const Descriptor& file, const std::string& path) {
  struct stat status = {};
  if (file.fd < 0 || fstat(file.fd, &status) != 0) FailToRead(path);
  if (S_ISDIR(status.st_mode)) {
    Fail<FileError>("{} is a directory. Name a file inside it.", Quoted(path));
  }
  if (!S_ISREG(status.st_mode)) {
    Fail<FileError>("{} is a pipe or a device. Save its content to a file first.", Quoted(path));
  }
  return static_cast<size_t>(status.st_size);
}

}  // namespace

Bytes ReadFile(const std::string& path, bool copy) {
  if (!copy) return Bytes::MapFile(path);
  const Descriptor file = Open(path);
  const size_t size = SizeOf(file, path);
  const std::shared_ptr<std::byte> memory = Allocate(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(file.fd, memory.get() + done, size - done);
    if (count < 0 && errno != EINTR) FailToRead(path);
    if (count == 0) {
      Fail<FileError>("{} shrank while it was read. Wait until it is written.", Quoted(path));
    }
    if (count > 0) done += count;
  }
  return {memory.get(), size, memory};
}

bool IsMapped(const Bytes& bytes) { return std::get_deleter<Unmapper>(bytes.owner()) != nullptr; }

Bytes::Bytes(std::string content) {
  const auto text = std::make_shared<const std::string>(std::move(content));
  *this = Bytes(text->data(), text->size(), text);
}

Bytes::Bytes(const void* data, size_t size, std::shared_ptr<const void> owner)
    : data_(static_cast<const char*>(data)), size_(size), owner_(std::move(owner)) {}

Bytes Bytes::MapFile(const std::string& path) {
  const Descriptor file = Open(path);
  const size_t size = SizeOf(file, path);
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd, 0);
  if (data == MAP_FAILED) FailToRead(path);
  Bytes bytes(data, size, std::shared_ptr<void>(data, Unmapper{size}));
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
