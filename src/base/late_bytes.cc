#include "base/late_bytes.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/memory.h"
#include "base/memory_account.h"

namespace sard {

Bytes LateBytes::Make(size_t size, Reader reader) {
  if (size == 0) return {};
  Bytes bytes(nullptr, size, std::make_shared<LateBytes>(size, std::move(reader)));
  bytes.is_late_ = true;
  return bytes;
}

Bytes LateBytes::StandIn(const Bytes& bytes, bool shares) {
  const Bytes memory = Of(bytes) ? Of(bytes)->Resident() : bytes;
  // It is counted apart, so that other users of the memory do not decide whether these can be read.
  std::shared_ptr<const void> owner;
  if (shares && memory.owner() && !memory.empty())
    owner = {std::make_shared<Bytes>(memory), memory.owner().get()};
  Bytes result = Make(bytes.size(), [bytes, owner](size_t offset, size_t size, char* target) {
    CopyBytes(bytes, offset, size, target);
  });
  if (owner) {
    Of(result)->resident_owner_ = owner;
    Of(result)->resident_data_ = memory.data();
  }
  return result;
}

LateBytes* LateBytes::Of(const Bytes& bytes) {
  return bytes.is_late_ ? static_cast<LateBytes*>(const_cast<void*>(bytes.owner().get())) : nullptr;
}

LateBytes::LateBytes(size_t size, Reader reader)
    : size_(size), reader_(std::make_shared<const Reader>(std::move(reader))) {}

Bytes LateBytes::Resident() const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const void> owner = resident_owner_.lock();
  return owner ? Bytes(resident_data_, size_, std::move(owner)) : Bytes();
}

Bytes LateBytes::Load(ThreadPool& pool) {
  if (Bytes resident = Resident(); !resident.empty()) return resident;
  const MemoryAccount::Scope uncounted(nullptr);
  const std::shared_ptr<std::byte> memory = Allocate(size_);
  char* const data = reinterpret_cast<char*>(memory.get());
  // Two threads that touch one fresh page at once would both clear it.
  pool.For(static_cast<int64_t>((size_ + kHugePage - 1) / kHugePage), [&](int64_t page, int) {
    const size_t offset = page * kHugePage;
    Read(offset, std::min(kHugePage, size_ - offset), data + offset);
  });
  const std::lock_guard lock(mutex_);
  if (resident_owner_.expired()) {
    resident_data_ = data;
    resident_owner_ = memory;
  }
  return {data, size_, memory};
}

const char* LateBytes::Keep() {
  {
    const std::lock_guard lock(mutex_);
    if (!kept_.empty()) return kept_.data();
  }
  ThreadPool alone(1);
  Bytes loaded = Load(alone);
  const std::lock_guard lock(mutex_);
  if (kept_.empty()) kept_ = std::move(loaded);
  return kept_.data();
}

void LateBytes::Read(size_t offset, size_t size, char* target) const {
  if (const Bytes resident = Resident(); !resident.empty()) {
    return CopyBytes(resident, offset, size, target);
  }
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Reader> reader = reader_;
  lock.unlock();
  (*reader)(offset, size, target);
}

void LateBytes::MoveTo(Reader reader) {
  auto other = std::make_shared<const Reader>(std::move(reader));
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_moved_, true)) reader_.swap(other);
}

bool LateBytes::has_moved() const {
  const std::lock_guard lock(mutex_);
  return has_moved_;
}

const void* IdentityOf(const Bytes& bytes) {
  return LateBytes::Of(bytes) ? bytes.owner().get() : bytes.data();
}

void CopyBytes(const Bytes& source, size_t offset, size_t size, char* target) {
  if (size == 0) return;
  if (const LateBytes* late = LateBytes::Of(source)) return late->Read(offset, size, target);
  std::memcpy(target, source.data() + offset, size);
}

Bytes LoadOnThreads(const Bytes& bytes, ThreadPool& pool) {
  LateBytes* late = LateBytes::Of(bytes);
  return late ? late->Load(pool) : bytes;
}

bool SameBytes(const Bytes& a, const Bytes& b) {
  constexpr size_t kPiece = 256 << 10;
  if (a.size() != b.size()) return false;
  for (size_t at = 0; at < a.size(); at += kPiece) {
    const size_t size = std::min(kPiece, a.size() - at);
    if (a.Slice(at, size).view() != b.Slice(at, size).view()) return false;
  }
  return true;
}

}  // namespace sard
