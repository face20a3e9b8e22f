// Parts of a protobuf message that may still be in its file.
#pragma once

#include <cstddef>
#include <string_view>

#include "sard/bytes.h"

namespace sard::io {

// Holds the part of a source that is being parsed, so that weights are passed over unread.
class Window {
 public:
  explicit Window(Bytes source);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  const Bytes& source() const { return source_; }
  // The view lasts until the next call.
  std::string_view At(size_t offset, size_t size) {
    if (offset < start_ || offset + size > start_ + held_.size()) MoveTo(offset, size);
    return {held_.data() + (offset - start_), size};
  }

 private:
  void MoveTo(size_t offset, size_t size);

  Bytes source_, held_;
  size_t start_ = 0;
};

class Message {
 public:
  Message(Window& window) : Message(&window, 0, window.source().size()) {}

  size_t size() const { return size_; }
  Message First(size_t size) const { return {window_, offset_, size}; }
  Message After(size_t size) const { return {window_, offset_ + size, size_ - size}; }

  // It lasts until the window is used again.
  std::string_view view() const { return window_->At(offset_, size_); }
  // These last. Unless they are few, they are not read.
  Bytes bytes() const;

 private:
  Message(Window* window, size_t offset, size_t size)
      : window_(window), offset_(offset), size_(size) {}

  Window* window_;
  size_t offset_, size_;
};

}  // namespace sard::io
