#include "base/machine.h"

#include <unistd.h>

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

const CacheSizes& Caches() {
  // Where the system does not say, as on most Arm machines, these are safe for any recent core.
  const auto size = [](int name, int64_t otherwise) {
    const int64_t bytes = sysconf(name);
    return bytes > 0 ? bytes : otherwise;
  };
  static const CacheSizes sizes = {.l1 = size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                                   .l2 = size(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
  return sizes;
}

}  // namespace sard
