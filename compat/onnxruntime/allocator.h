// Allocators, and the descriptions of memory that go with them. All memory is the CPU's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sard::ort {

struct OrtMemoryInfo {
  std::string name = "Cpu";
  int allocator_type = 0;
  int id = 0;
  int memory_type = 0;
  int device_memory_type = 0;
  uint32_t vendor_id = 0;

  bool operator==(const OrtMemoryInfo&) const = default;
};

// Callers call these members, and make allocators of their own, so the layout is part of the ABI.
// An older caller's struct ends after `info`.
struct OrtAllocator {
  uint32_t version;
  void* (*allocate)(OrtAllocator* self, size_t size);
  void (*free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*info)(const OrtAllocator* self);
  void* (*reserve)(OrtAllocator* self, size_t size);
  void* optional_functions[3];
};

const OrtMemoryInfo& CpuMemory();
OrtAllocator& DefaultAllocator();
const OrtMemoryInfo& MemoryOf(const OrtAllocator& allocator);

struct FreeWith {
  OrtAllocator* allocator;
  // An allocator that keeps what it gives out may have no such function.
  void operator()(void* memory) const {
    if (allocator->free) allocator->free(allocator, memory);
  }
};

// Memory for the caller, which is given back if the call fails before `release`.
template <class T>
using Allocated = std::unique_ptr<T[], FreeWith>;

// Null for no bytes.
void* AllocateBytes(OrtAllocator& allocator, size_t size);

template <class T>
Allocated<T> Allocate(OrtAllocator& allocator, size_t count) {
  return Allocated<T>(static_cast<T*>(AllocateBytes(allocator, count * sizeof(T))), {&allocator});
}

// With a terminating zero.
Allocated<char> AllocateText(OrtAllocator& allocator, std::string_view text);

}  // namespace sard::ort
