#include "sard/bytes.h"

#include "base/input_file.h"
#include "base/late_bytes.h"

namespace sard {

Bytes::Bytes(std::string content) {
  const auto text = std::make_shared<const std::string>(std::move(content));
  *this = Bytes(text->data(), text->size(), text);
}

Bytes::Bytes(const void* data, size_t size, std::shared_ptr<const void> owner)
    : data_(static_cast<const char*>(data)), size_(size), owner_(std::move(owner)) {}

Bytes Bytes::OpenFile(const std::string& path) {
  // Reading a small file costs less than keeping it open.
  constexpr size_t kMostReadAtOnce = 64 << 10;
  const auto file = std::make_shared<InputFile>(path);
  Bytes bytes = LateBytes::Make(file->size(), [file](size_t offset, size_t size, char* target) {
    file->Read(offset, size, target);
  });
  if (bytes.size() <= kMostReadAtOnce) return bytes.Loaded();
  file->PrepareForLateReads();
  return bytes;
}

Bytes Bytes::MapFile(const std::string& path) {
  const InputFile file(path);
  if (file.size() == 0) return {};
  const std::shared_ptr<const void> mapping = file.Map();
  return {mapping.get(), file.size(), mapping};
}

Bytes Bytes::Loaded() const {
  if (!is_late_) return *this;
  ThreadPool alone(1);
  return LoadOnThreads(*this, alone);
}

Bytes Bytes::Slice(size_t offset, size_t size) const {
  if (!is_late_) return {data_ + offset, size, owner_};
  return LateBytes::Make(size, [whole = *this, offset](size_t at, size_t count, char* target) {
    CopyBytes(whole, offset + at, count, target);
  });
}

const char* Bytes::Keep() const { return LateBytes::Of(*this)->Keep(); }

}  // namespace sard
