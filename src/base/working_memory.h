#pragma once

#include <cstddef>
#include <cstdint>

namespace sard {

class MemoryAccount;

// While one exists, what this thread's standard containers take and free counts against the
// account, and one that would pass the limit throws a LimitError instead of growing. So a kernel
// can use plain vectors. The innermost one counts, and one with no account counts nothing.
class WorkingMemory {
 public:
  explicit WorkingMemory(MemoryAccount* account);
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;
  ~WorkingMemory();

  static void Add(size_t bytes);
  // For a block that is freed, or that is counted in another way from here on.
  static void Remove(size_t bytes) noexcept;

 private:
  MemoryAccount* account_;
  WorkingMemory* outer_;
  int64_t bytes_ = 0;
};

}  // namespace sard
