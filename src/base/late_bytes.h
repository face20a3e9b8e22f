// Bytes that are not in memory until someone asks: parts of files, and weights that were packed.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/fork.h"
#include "base/thread_pool.h"
#include "sard/bytes.h"

namespace sard {

// What the copies of such Bytes share. Any thread may use it.
class LateBytes {
 public:
  // Gives the same bytes at every call, or throws.
  using Reader = std::function<void(size_t offset, size_t size, char* target)>;

  static Bytes Make(size_t size, Reader reader);
  // The same bytes, with a reader that can be replaced and leave `bytes` as they are. If they are
  // in memory, it is used in place with `shares`, and otherwise copied.
  static Bytes StandIn(const Bytes& bytes, bool shares);
  // Null for plain memory.
  static LateBytes* Of(const Bytes& bytes);

  LateBytes(size_t size, Reader reader);

  // The memory that an earlier Load gave, if someone still holds it. Otherwise empty.
  Bytes Resident() const;
  Bytes Load(ThreadPool& pool);
  // Loads them for good.
  const char* Keep();
  void Read(size_t offset, size_t size, char* target) const;

  // Lets go of where the bytes came from. Only the first call counts.
  void MoveTo(Reader reader);
  bool has_moved() const;

 private:
  size_t size_;
  mutable ForkSafeMutex mutex_;  // For the rest. It is not held during a read.
  std::shared_ptr<const Reader> reader_;
  bool has_moved_ = false;
  std::weak_ptr<const void> resident_owner_;
  const char* resident_data_ = nullptr;
  Bytes kept_;
};

// The same for all copies of one Bytes, and for no others that are alive.
const void* IdentityOf(const Bytes& bytes);
// These take Bytes of either kind.
void CopyBytes(const Bytes& source, size_t offset, size_t size, char* target);
Bytes LoadOnThreads(const Bytes& bytes, ThreadPool& pool);
// Equality that holds little in memory at a time.
bool SameBytes(const Bytes& a, const Bytes& b);

}  // namespace sard
