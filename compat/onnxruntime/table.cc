// The table of functions, with a refusal in each slot that no other file fills.
//
// Some functions here stand for many, whose arguments they do not declare. That is sound wherever
// the caller takes the arguments off the stack, as on all 64-bit systems.
#include <array>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <utility>

#include "boundary.h"
#include "sard/export.h"

namespace sard::ort {
namespace {

constexpr const char* kNames[] = {
#define SARD_ORT_SLOT(Name) #Name,
#include "slots.inc"
#undef SARD_ORT_SLOT
};
constexpr size_t kNumSlots = std::size(kNames);

// The slots that sard lacks and that return no status. Most take an object that only a refused
// call could have made. For the last three, null says that the library lacks what was asked for.
constexpr Slot kWithoutStatus[] = {
    Slot::ReleaseCustomOpDomain,
    Slot::ReleaseTensorRTProviderOptions,
    Slot::ReleaseCUDAProviderOptions,
    Slot::ReleaseOpAttr,
    Slot::ReleaseOp,
    Slot::ReleaseKernelInfo,
    Slot::ReleaseCANNProviderOptions,
    Slot::ReleaseDnnlProviderOptions,
    Slot::ReleaseROCMProviderOptions,
    Slot::ReleaseLoraAdapter,
    Slot::ReleaseValueInfo,
    Slot::ReleaseNode,
    Slot::ReleaseGraph,
    Slot::ReleaseModel,
    Slot::ReleaseExternalInitializerInfo,
    Slot::ExternalInitializerInfo_GetFilePath,
    Slot::ExternalInitializerInfo_GetFileOffset,
    Slot::ExternalInitializerInfo_GetByteSize,
    Slot::SyncStream_GetHandle,
    Slot::ReleaseSyncStream,
    Slot::ReleaseDeviceEpIncompatibilityDetails,
    Slot::RunOptionsSetSyncStream,
    Slot::GetTrainingApi,
    Slot::GetEpApi,
    Slot::GetExperimentalFunction,
};

void* ReturnNull() noexcept { return nullptr; }

OrtStatus* Refusal(Slot slot, std::string_view what) noexcept {
  try {
    Fail(Code::kNotImplemented,
         "{} is not implemented. Sard runs ONNX models on the CPU, with its own operators. Do "
         "without the call, or use ONNX Runtime's own library.",
         what);
  } catch (...) {
    return StatusOfException(kNames[static_cast<size_t>(slot)]);
  }
}

template <Slot kSlot>
OrtStatus* Refuse() noexcept {
  return Refusal(kSlot, "this function");
}

template <size_t... kSlots>
constexpr auto Refusals(std::index_sequence<kSlots...> /*slots*/) {
  return std::array{&Refuse<static_cast<Slot>(kSlots)>...};
}

std::array<AnyFunction, kNumSlots>& Table() {
  static auto table = [] {
    static constexpr auto kRefusals = Refusals(std::make_index_sequence<kNumSlots>());
    std::array<AnyFunction, kNumSlots> slots{};
    for (size_t i = 0; i < kNumSlots; ++i) slots[i] = reinterpret_cast<AnyFunction>(kRefusals[i]);
    for (const Slot slot : kWithoutStatus) {
      slots[static_cast<size_t>(slot)] = reinterpret_cast<AnyFunction>(&ReturnNull);
    }
    return slots;
  }();
  return table;
}

// Callers do not expect null for these further tables, and C# copies one as it starts.
template <Slot kSlot>
const void* RefusingTable() {
  static const auto table = [] {
    constexpr size_t kMoreThanAnyHas = 128;
    std::array<OrtStatus* (*)(), kMoreThanAnyHas> slots{};
    slots.fill([] { return Refusal(kSlot, "the API that this function belongs to"); });
    return slots;
  }();
  return &table;
}

SARD_ORT_PLAIN(const void*, GetModelEditorApi) { return RefusingTable<Slot::GetModelEditorApi>(); }
SARD_ORT_PLAIN(const void*, GetCompileApi) { return RefusingTable<Slot::GetCompileApi>(); }
SARD_ORT_PLAIN(const void*, GetInteropApi) { return RefusingTable<Slot::GetInteropApi>(); }
SARD_ORT_PLAIN(const void*, GetModelPackageApi) {
  return RefusingTable<Slot::GetModelPackageApi>();
}

SARD_ORT_PLAIN(const char*, GetBuildInfoString) {
  return "sard " SARD_VERSION ", in place of ONNX Runtime " SARD_ORT_VERSION;
}

// Each version's table is the start of the next one's.
const AnyFunction* GetApi(uint32_t version) noexcept {
  if (version >= 1 && version <= SARD_ORT_API_VERSION) return Table().data();
  // There is no status to be had yet, and most callers crash on null.
  std::fprintf(stderr,
               "sard's GetApi: the program asks for version %u of ONNX Runtime's API, but this "
               "library has 1 to %d. Upgrade sard, or build the program with an older header.\n",
               version, SARD_ORT_API_VERSION);
  return nullptr;
}

const char* GetVersionString() noexcept { return SARD_ORT_VERSION; }

}  // namespace

Registration::Registration(Slot slot, AnyFunction function) noexcept {
  Table()[static_cast<size_t>(slot)] = function;
}

IgnoredSlots::IgnoredSlots(std::initializer_list<Slot> slots) noexcept {
  for (const Slot slot : slots) {
    Table()[static_cast<size_t>(slot)] = reinterpret_cast<AnyFunction>(&ReturnNull);
  }
}

struct OrtApiBase {
  const AnyFunction* (*get_api)(uint32_t version);
  const char* (*get_version_string)();
};

extern "C" SARD_API const OrtApiBase* OrtGetApiBase() {
  static constexpr OrtApiBase kBase = {GetApi, GetVersionString};
  return &kBase;
}

// ONNX Runtime's only other symbol. The CPU is always the provider.
extern "C" SARD_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(void* /*options*/,
                                                                            int /*use_arena*/) {
  return nullptr;
}

}  // namespace sard::ort
