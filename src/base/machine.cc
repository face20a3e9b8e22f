#include "base/machine.h"

#include <algorithm>

#include "base/os/process.h"
#include "sard/limits.h"

namespace sard {

// Two hardware threads of a core share its vector units, so the second adds nothing.
int AvailableCores() {
  const int cores = os::PhysicalCores();
  return std::min(cores, os::CoreQuota().value_or(cores));
}

int64_t AvailableMemory() {
  static const int64_t available = os::MemoryLimit();
  return available;
}

}  // namespace sard
