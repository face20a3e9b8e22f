#include "runtime/workspace.h"

#include <utility>

#include "base/format.h"
#include "base/memory.h"

namespace sard::runtime {

Workspace::Block::Block(Workspace& workspace, int64_t bytes)
    : workspace_(&workspace), size_(bytes) {
  workspace.CheckMemory(bytes);
  memory_ = Allocate(bytes);
  workspace.held_ += bytes;
}

Workspace::Block::~Block() {
  if (workspace_) workspace_->held_ -= size_;
}

void Workspace::Block::Swap(Block& other) noexcept {
  std::swap(workspace_, other.workspace_);
  std::swap(size_, other.size_);
  memory_.swap(other.memory_);
}

void Workspace::CheckMemory(int64_t bytes) const {
  if (bytes < 0 || bytes > bytes_left()) {
    Fail<LimitError>(
        "it needs {} bytes of memory on top of the {} in use, and the limit is {}. Use smaller "
        "inputs, or raise max_memory.",
        static_cast<uint64_t>(bytes), held_, limits_.max_memory);
  }
}

std::byte* Workspace::Scratch(int64_t bytes) {
  if (bytes < 0 || bytes > scratch_.size()) {
    scratch_ = {};
    scratch_ = Block(*this, bytes);
  }
  return scratch_.data();
}

}  // namespace sard::runtime
