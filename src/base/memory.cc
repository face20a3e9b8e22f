#include "base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "base/format.h"
#include "sard/limits.h"

namespace sard {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void FailToAllocate(size_t bytes) {
  Fail<LimitError>(
      "there is not enough memory for {} bytes; this process may use {} in all. Use smaller "
      "inputs, or a machine with more memory.",
      bytes, AvailableMemory());
}

// A huge page costs one fault and one TLB entry where small ones cost 512. It needs an aligned
// address. The tail past the last whole one stays in small pages, so nothing is wasted.
std::shared_ptr<std::byte> AllocateHuge(size_t bytes) {
  const size_t mapped = bytes + kHugePage;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) FailToAllocate(bytes);
  std::byte* start =
      static_cast<std::byte*>(base) + (-reinterpret_cast<uintptr_t>(base)) % kHugePage;
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [base, mapped](std::byte*) { munmap(base, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> Allocate(size_t bytes) {
  if (bytes > static_cast<size_t>(AvailableMemory())) FailToAllocate(bytes);
  if (bytes >= kHugePage) return AllocateHuge(bytes);
  constexpr std::align_val_t kAligned{kAlignment};
  return {static_cast<std::byte*>(operator new(bytes, kAligned)),
          [](std::byte* data) { operator delete(data, kAligned); }};
}

}  // namespace sard
