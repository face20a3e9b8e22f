#include "base/working_memory.h"

#include <algorithm>
#include <utility>

#include "base/memory_account.h"

namespace sard {
namespace {

// Nearly all allocations are smaller, and so cost only a comparison.
constexpr size_t kLeastCounted = 1024;

thread_local WorkingMemory* innermost = nullptr;

}  // namespace

WorkingMemory::WorkingMemory(MemoryAccount* account)
    : account_(account), outer_(std::exchange(innermost, this)) {}

WorkingMemory::~WorkingMemory() {
  if (account_) account_->Hold(-bytes_);
  innermost = outer_;
}

void WorkingMemory::Add(size_t bytes) {
  if (bytes < kLeastCounted || !innermost || !innermost->account_) return;
  const auto size = static_cast<int64_t>(bytes);
  innermost->account_->Check(size);
  innermost->account_->Hold(size);
  innermost->bytes_ += size;
}

void WorkingMemory::Remove(size_t bytes) noexcept {
  if (bytes < kLeastCounted || !innermost || !innermost->account_) return;
  // The block may be older than the count.
  const int64_t size = std::min(static_cast<int64_t>(bytes), innermost->bytes_);
  innermost->account_->Hold(-size);
  innermost->bytes_ -= size;
}

// The linker's --wrap sends sard's own calls of `operator new(size_t)` and `operator delete(void*,
// size_t)` here. Replacing those operators would change them for the whole process.
#if defined(_WIN32)
#define SARD_SIZE_T "y"  // As it is in a mangled name.
#else
#define SARD_SIZE_T "m"
#endif
#if defined(__APPLE__)
#define SARD_REAL "_"  // See os/macos_wrap.h.
#else
#define SARD_REAL "__real_"
#endif
void* RealNew(size_t bytes) asm(SARD_REAL "_Znw" SARD_SIZE_T);
void RealDelete(void* block, size_t bytes) noexcept asm(SARD_REAL "_ZdlPv" SARD_SIZE_T);
void* CountedNew(size_t bytes) asm("__wrap__Znw" SARD_SIZE_T);
void CountedDelete(void* block, size_t bytes) noexcept asm("__wrap__ZdlPv" SARD_SIZE_T);

void* CountedNew(size_t bytes) {
  if (bytes >= kLeastCounted) WorkingMemory::Add(bytes);
  return RealNew(bytes);
}

void CountedDelete(void* block, size_t bytes) noexcept {
  if (bytes >= kLeastCounted) WorkingMemory::Remove(bytes);
  RealDelete(block, bytes);
}

}  // namespace sard
