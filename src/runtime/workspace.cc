#include "runtime/workspace.h"

#include <utility>

#include "base/memory.h"

namespace sard::runtime {

Workspace::Block::Block(Workspace& workspace, int64_t bytes)
    : workspace_(&workspace), size_(bytes), period_(workspace.account_->period()) {
  workspace.CheckMemory(bytes);
  const MemoryAccount::Scope counted_by_hand(nullptr);
  memory_ = Allocate(bytes);
  workspace.account_->Hold(bytes);
}

Workspace::Block::~Block() {
  if (!workspace_) return;
  MemoryAccount& account = *workspace_->account_;
  account.Hold(-size_);
  // A loop may be keeping what an earlier iteration gave.
  if (memory_.use_count() > 1 && period_ == account.period()) ChargeTo(account, memory_, size_);
}

void Workspace::Block::Swap(Block& other) noexcept {
  std::swap(workspace_, other.workspace_);
  std::swap(size_, other.size_);
  std::swap(period_, other.period_);
  memory_.swap(other.memory_);
}

std::byte* Workspace::Scratch(int64_t bytes) {
  if (bytes < 0 || bytes > scratch_.size()) {
    scratch_ = {};
    scratch_ = Block(*this, bytes);
  }
  return scratch_.data();
}

}  // namespace sard::runtime
