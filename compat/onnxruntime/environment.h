#pragma once

namespace sard::ort {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";

struct OrtEnv {
  // For sessions that ask for no threads of their own. 0 means one for each core.
  int threads = 0;
};

// The only one, which is the CPU.
struct OrtEpDevice;
const OrtEpDevice& CpuDevice();

}  // namespace sard::ort
