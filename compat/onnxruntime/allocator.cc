#include "allocator.h"

#include <cstdint>
#include <new>

#include "boundary.h"
#include "key_values.h"

namespace sard::ort {
namespace {

constexpr auto kAlignment = static_cast<std::align_val_t>(64);  // What ONNX Runtime gives.
constexpr int kCpuDevice = 0;

void* AllocateAligned(OrtAllocator* /*self*/, size_t size) {
  if (size == 0 || size > PTRDIFF_MAX) return nullptr;
  return operator new(size, kAlignment, std::nothrow);
}

void FreeAligned(OrtAllocator* /*self*/, void* memory) { operator delete(memory, kAlignment); }

[[noreturn]] void FailOtherDevice(std::string_view name) {
  Fail(Code::kInvalidArgument,
       "the memory {:?} is not the CPU's, and sard has no other device. Use "
       "CreateCpuMemoryInfo.",
       name);
}

}  // namespace

const OrtMemoryInfo& CpuMemory() {
  static const auto* const memory = new OrtMemoryInfo;  // Callers' static objects outlive ours.
  return *memory;
}

OrtAllocator& DefaultAllocator() {
  static OrtAllocator allocator = {
      .version = SARD_ORT_API_VERSION,
      .allocate = AllocateAligned,
      .free = FreeAligned,
      .info = [](const OrtAllocator*) { return &CpuMemory(); },
      .reserve = AllocateAligned,
  };
  return allocator;
}

const OrtMemoryInfo& MemoryOf(const OrtAllocator& allocator) {
  const auto info = NotNull(allocator.info, "the allocator's Info");
  return *NotNull(info(&allocator), "the result of the allocator's Info");
}

void* AllocateBytes(OrtAllocator& allocator, size_t size) {
  if (size == 0) return nullptr;
  void* memory = NotNull(allocator.allocate, "the allocator's Alloc")(&allocator, size);
  if (!memory) Fail(Code::kFail, "the allocator has no {} bytes to give. Ask for fewer.", size);
  return memory;
}

Allocated<char> AllocateText(OrtAllocator& allocator, std::string_view text) {
  Allocated<char> copy = Allocate<char>(allocator, text.size() + 1);
  copy[text.copy(copy.get(), text.size())] = '\0';
  return copy;
}

namespace {

SARD_ORT_FUNCTION(CreateCpuMemoryInfo, int allocator_type, int memory_type, OrtMemoryInfo*& out) {
  out = new OrtMemoryInfo{.allocator_type = allocator_type, .memory_type = memory_type};
}

SARD_ORT_FUNCTION(CreateMemoryInfo, std::string_view name, int allocator_type, int id,
                  int memory_type, OrtMemoryInfo*& out) {
  if (name != CpuMemory().name) FailOtherDevice(name);
  out = new OrtMemoryInfo{.allocator_type = allocator_type, .id = id, .memory_type = memory_type};
}

SARD_ORT_FUNCTION(CreateMemoryInfo_V2, std::string_view name, int device_type, uint32_t vendor_id,
                  int32_t id, int device_memory_type, size_t /*alignment*/, int allocator_type,
                  OrtMemoryInfo*& out) {
  if (device_type != kCpuDevice) FailOtherDevice(name);
  out = new OrtMemoryInfo{.name = std::string(name),
                          .allocator_type = allocator_type,
                          .id = id,
                          .device_memory_type = device_memory_type,
                          .vendor_id = vendor_id};
}

SARD_ORT_RELEASE(MemoryInfo);

SARD_ORT_FUNCTION(CompareMemoryInfo, const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& out) {
  out = a == b ? 0 : -1;
}

SARD_ORT_FUNCTION(MemoryInfoGetName, const OrtMemoryInfo& info, const char*& out) {
  out = info.name.c_str();
}

SARD_ORT_FUNCTION(MemoryInfoGetId, const OrtMemoryInfo& info, int& out) { out = info.id; }

SARD_ORT_FUNCTION(MemoryInfoGetMemType, const OrtMemoryInfo& info, int& out) {
  out = info.memory_type;
}

SARD_ORT_FUNCTION(MemoryInfoGetType, const OrtMemoryInfo& info, int& out) {
  out = info.allocator_type;
}

SARD_ORT_PLAIN(void, MemoryInfoGetDeviceType, const OrtMemoryInfo* /*info*/, int& out) {
  out = kCpuDevice;
}

SARD_ORT_PLAIN(int, MemoryInfoGetDeviceMemType, const OrtMemoryInfo& info) {
  return info.device_memory_type;
}

SARD_ORT_PLAIN(uint32_t, MemoryInfoGetVendorId, const OrtMemoryInfo& info) {
  return info.vendor_id;
}

// Every allocator that the library gives out is this one, so releasing it does nothing.
SARD_ORT_FUNCTION(GetAllocatorWithDefaultOptions, OrtAllocator*& out) { out = &DefaultAllocator(); }

SARD_ORT_FUNCTION(CreateAllocator, const void* /*session*/, const OrtMemoryInfo* /*info*/,
                  OrtAllocator*& out) {
  out = &DefaultAllocator();
}

SARD_ORT_FUNCTION(GetSharedAllocator, void* /*env*/, const OrtMemoryInfo* /*info*/,
                  OrtAllocator*& out) {
  out = &DefaultAllocator();
}

SARD_ORT_PLAIN(void, ReleaseAllocator, OrtAllocator* /*allocator*/) {}

SARD_ORT_FUNCTION(AllocatorAlloc, OrtAllocator& allocator, size_t size, void*& out) {
  out = AllocateBytes(allocator, size);
}

SARD_ORT_FUNCTION(AllocatorFree, OrtAllocator& allocator, void* memory) {
  NotNull(allocator.free, "the allocator's Free")(&allocator, memory);
}

SARD_ORT_FUNCTION(AllocatorGetInfo, const OrtAllocator& allocator, const OrtMemoryInfo*& out) {
  out = &MemoryOf(allocator);
}

// Only an arena of ONNX Runtime's has any.
SARD_ORT_FUNCTION(AllocatorGetStats, const OrtAllocator* /*allocator*/, OrtKeyValuePairs*& out) {
  out = new OrtKeyValuePairs;
}

// Sard plans its own arena, and packs weights for each session.
struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

SARD_ORT_FUNCTION(CreateArenaCfg, size_t /*most*/, int /*strategy*/, int /*first_chunk*/,
                  int /*most_waste*/, OrtArenaCfg*& out) {
  out = new OrtArenaCfg;
}

SARD_ORT_FUNCTION(CreateArenaCfgV2, const char* const* /*keys*/, const size_t* /*values*/,
                  size_t /*count*/, OrtArenaCfg*& out) {
  out = new OrtArenaCfg;
}

SARD_ORT_RELEASE(ArenaCfg);

SARD_ORT_FUNCTION(CreatePrepackedWeightsContainer, OrtPrepackedWeightsContainer*& out) {
  out = new OrtPrepackedWeightsContainer;
}

SARD_ORT_RELEASE(PrepackedWeightsContainer);

const IgnoredSlots kIgnored = {Slot::CreateAndRegisterAllocator, Slot::CreateAndRegisterAllocatorV2,
                               Slot::RegisterAllocator, Slot::UnregisterAllocator};

}  // namespace
}  // namespace sard::ort
