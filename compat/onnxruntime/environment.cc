// Environments, and the providers and devices in them. Sard logs nothing and sends no telemetry.
#include "environment.h"

#include <cstdint>

#include "allocator.h"
#include "boundary.h"
#include "key_values.h"

namespace sard::ort {

struct OrtEpDevice {
  OrtKeyValuePairs no_entries;
};

const OrtEpDevice& CpuDevice() {
  static const auto* const device = new OrtEpDevice;  // Callers' static objects outlive ours.
  return *device;
}

namespace {

struct OrtThreadingOptions {
  int threads = 0;
};

// Callers fill this in, so the layout is part of the ABI.
struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t log_level;
  const char* log_id;
  AnyFunction logger;
  void* logger_state;
  const OrtThreadingOptions* threading;
  const OrtKeyValuePairs* config;
};

SARD_ORT_FUNCTION(CreateThreadingOptions, OrtThreadingOptions*& out) {
  out = new OrtThreadingOptions;
}

SARD_ORT_RELEASE(ThreadingOptions);

SARD_ORT_FUNCTION(SetGlobalIntraOpNumThreads, OrtThreadingOptions& threading, int threads) {
  threading.threads = threads;
}

SARD_ORT_FUNCTION(CreateEnv, int /*log_level*/, const char* /*log_id*/, OrtEnv*& out) {
  out = new OrtEnv;
}

SARD_ORT_FUNCTION(CreateEnvWithCustomLogger, AnyFunction /*logger*/, void* /*state*/,
                  int /*log_level*/, const char* /*log_id*/, OrtEnv*& out) {
  out = new OrtEnv;
}

SARD_ORT_FUNCTION(CreateEnvWithGlobalThreadPools, int /*log_level*/, const char* /*log_id*/,
                  const OrtThreadingOptions& threading, OrtEnv*& out) {
  out = new OrtEnv{threading.threads};
}

SARD_ORT_FUNCTION(CreateEnvWithCustomLoggerAndGlobalThreadPools, AnyFunction /*logger*/,
                  void* /*state*/, int /*log_level*/, const char* /*log_id*/,
                  const OrtThreadingOptions& threading, OrtEnv*& out) {
  out = new OrtEnv{threading.threads};
}

// Its config entries are for the libraries of other providers.
SARD_ORT_FUNCTION(CreateEnvWithOptions, const OrtEnvCreationOptions& options, OrtEnv*& out) {
  out = new OrtEnv{options.threading ? options.threading->threads : 0};
}

SARD_ORT_RELEASE(Env);

const IgnoredSlots kIgnored = {
    Slot::EnableTelemetryEvents,
    Slot::DisableTelemetryEvents,
    Slot::SetLanguageProjection,
    Slot::UpdateEnvWithCustomLogLevel,
    Slot::SetGlobalInterOpNumThreads,
    Slot::SetGlobalSpinControl,
    Slot::SetGlobalIntraOpThreadAffinity,
    Slot::SetGlobalCustomCreateThreadFn,
    Slot::SetGlobalCustomThreadCreationOptions,
    Slot::SetGlobalCustomJoinThreadFn,
    Slot::SetPerSessionThreadPoolCallbacks,
};

constexpr const char* kProviders[] = {kCpuProvider};

SARD_ORT_FUNCTION(GetAvailableProviders, const char* const*& names, int& count) {
  names = kProviders;
  count = std::size(kProviders);
}

SARD_ORT_FUNCTION(ReleaseAvailableProviders, char** /*names*/, int /*count*/) {}

SARD_ORT_FUNCTION(GetEpDevices, const OrtEnv* /*env*/, const OrtEpDevice* const*& devices,
                  size_t& count) {
  static const OrtEpDevice* const only = &CpuDevice();
  devices = &only;
  count = 1;
}

SARD_ORT_PLAIN(const char*, EpDevice_EpName, const OrtEpDevice* /*device*/) { return kCpuProvider; }
SARD_ORT_PLAIN(const char*, EpDevice_EpVendor, const OrtEpDevice* /*device*/) { return "sard"; }

SARD_ORT_PLAIN(const OrtKeyValuePairs*, EpDevice_EpMetadata, const OrtEpDevice& device) {
  return &device.no_entries;
}

SARD_ORT_PLAIN(const OrtKeyValuePairs*, EpDevice_EpOptions, const OrtEpDevice& device) {
  return &device.no_entries;
}

SARD_ORT_PLAIN(const OrtMemoryInfo*, EpDevice_MemoryInfo, const OrtEpDevice* /*device*/,
               int /*memory_type*/) {
  return &CpuMemory();
}

// The provider's device also serves as its hardware: of type 0, a CPU, from no vendor in
// particular.
using OrtHardwareDevice = OrtEpDevice;

SARD_ORT_PLAIN(const OrtHardwareDevice*, EpDevice_Device, const OrtEpDevice* device) {
  return device;
}

SARD_ORT_FUNCTION(GetNumHardwareDevices, const OrtEnv* /*env*/, size_t& out) { out = 1; }

SARD_ORT_FUNCTION(GetHardwareDevices, const OrtEnv* /*env*/, const OrtHardwareDevice*& first,
                  size_t room) {
  if (room == 0) Fail(Code::kInvalidArgument, "there is room for 0 devices. Give room for 1.");
  first = &CpuDevice();
}

SARD_ORT_PLAIN(int, HardwareDevice_Type, const OrtHardwareDevice* /*device*/) { return 0; }
SARD_ORT_PLAIN(uint32_t, HardwareDevice_VendorId, const OrtHardwareDevice* /*device*/) { return 0; }
SARD_ORT_PLAIN(uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice* /*device*/) { return 0; }

SARD_ORT_PLAIN(const char*, HardwareDevice_Vendor, const OrtHardwareDevice* /*device*/) {
  return "";
}

SARD_ORT_PLAIN(const OrtKeyValuePairs*, HardwareDevice_Metadata, const OrtHardwareDevice& device) {
  return &device.no_entries;
}

}  // namespace
}  // namespace sard::ort
