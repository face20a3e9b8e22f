#include "base/memory.h"

#include <algorithm>
#include <cstdint>
#include <new>
#include <utility>

#include "base/format.h"
#include "base/memory_account.h"
#include "base/os/pages.h"
#include "base/working_memory.h"
#include "sard/limits.h"

namespace sard {
namespace {

// With its alignment and its owner's record, the smallest block takes about this much.
int64_t CostOf(size_t bytes) { return std::max<int64_t>(static_cast<int64_t>(bytes), 256); }

[[noreturn]] void FailToAllocate(size_t bytes) {
  Fail<LimitError>(
      "there is not enough memory for {} bytes; this process may use {} in all. Use smaller "
      "inputs, or a machine with more memory.",
      bytes, AvailableMemory());
}

thread_local MemoryAccount* current_account = nullptr;

struct Deleter {
  void operator()(std::byte* data) const {
    if (mapping) {
      os::UnmapPages(mapping, mapped);
    } else {
      operator delete(data, std::align_val_t{kAlignment});
    }
  }

  MemoryAccount::Charge charge;
  void* mapping = nullptr;
  size_t mapped = 0;
};

// A huge page costs one fault and one TLB entry where small ones cost 512. It needs an aligned
// address. The tail past the last whole one stays in small pages, so nothing is wasted.
std::byte* MapHuge(size_t bytes, Deleter& deleter) {
  deleter.mapped = bytes + kHugePage;
  void* base = os::MapPages(deleter.mapped);
  if (!base) FailToAllocate(bytes);
  deleter.mapping = base;
  std::byte* start =
      static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base)) % kHugePage;
  os::PreferHugePages(start, bytes / kHugePage * kHugePage);
  return start;
}

}  // namespace

std::shared_ptr<std::byte> Allocate(size_t bytes) {
  if (bytes > static_cast<size_t>(AvailableMemory())) FailToAllocate(bytes);
  Deleter deleter;
  if (MemoryAccount* account = current_account) {
    account->Check(CostOf(bytes));
    deleter.charge = {*account, CostOf(bytes)};
  }
  void* data = bytes >= kHugePage ? MapHuge(bytes, deleter)
                                  : operator new(bytes, std::align_val_t{kAlignment});
  return {static_cast<std::byte*>(data), std::move(deleter)};
}

MemoryAccount::Scope::Scope(MemoryAccount* account)
    : before_(std::exchange(current_account, account)) {}

MemoryAccount::Scope::~Scope() { current_account = before_; }

MemoryAccount::Charge::Charge(MemoryAccount& account, int64_t bytes)
    : account_(account.shared_from_this()), bytes_(bytes), period_(account.period()) {
  account.charged_ += bytes;
}

MemoryAccount::Charge& MemoryAccount::Charge::operator=(Charge other) noexcept {
  account_.swap(other.account_);
  std::swap(bytes_, other.bytes_);
  std::swap(period_, other.period_);
  return *this;
}

MemoryAccount::Charge::~Charge() {
  if (account_ && account_->period() == period_) account_->charged_ -= bytes_;
}

MemoryAccount* MemoryAccount::Current() { return current_account; }

void MemoryAccount::Check(int64_t bytes) const {
  if (bytes < 0 || bytes > left()) {
    Fail<LimitError>(
        "it needs {} bytes of memory on top of the {} in use, and the limit is {}. Use smaller "
        "inputs, or raise max_memory.",
        static_cast<uint64_t>(bytes), limit_ - left(), limit_);
  }
}

void MemoryAccount::Restart() {
  period_.store(period() + 1, std::memory_order_relaxed);
  charged_.store(0, std::memory_order_relaxed);
}

void ChargeTo(MemoryAccount& account, const std::shared_ptr<std::byte>& memory, int64_t bytes) {
  std::get_deleter<Deleter>(memory)->charge = {account, CostOf(bytes)};
}

void CopyElement(const std::string& source, std::string& target) {
  if (current_account && source.size() > target.capacity()) {
    current_account->Tally(std::ssize(source));
  }
  const WorkingMemory tallied_instead(nullptr);
  target = source;
}

}  // namespace sard
