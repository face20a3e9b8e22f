// Facts about the machine that decide threading and blocking.
#pragma once

#include <cstdint>

namespace sard {

// The physical cores in the affinity mask, capped by the cgroup's quota.
int AvailableCores();

struct CacheSizes {
  int64_t l1;  // Bytes of data cache for each core.
  int64_t l2;
};
const CacheSizes& Caches();

}  // namespace sard
