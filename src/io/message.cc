#include "io/message.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/late_bytes.h"

namespace sard::io {

Window::Window(Bytes source) : source_(std::move(source)) {
  if (!LateBytes::Of(source_)) held_ = source_;
}

void Window::MoveTo(size_t offset, size_t size) {
  constexpr size_t kLeastRead = 4096;
  size = std::max(size, std::min(kLeastRead, source_.size() - offset));
  held_ = source_.Slice(offset, size).Loaded();
  start_ = offset;
}

Bytes Message::bytes() const {
  // Shapes and axes, which inference reads, are in the window already.
  constexpr size_t kMostCopied = 256;
  const Bytes& source = window_->source();
  if (LateBytes::Of(source) && size_ <= kMostCopied) return Bytes(std::string(view()));
  return source.Slice(offset_, size_);
}

}  // namespace sard::io
