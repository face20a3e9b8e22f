// Facts about the machine that decide threading and blocking.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sard {

// The physical cores in the affinity mask, capped by the cgroup's quota.
int AvailableCores();

// The tightest CPU quota of a cgroup and its parents, in whole cores. `mount` is where the cgroup
// file system is, and `group` is the process's path in it.
std::optional<int> CgroupCores(const std::string& mount, const std::string& group);

struct CacheSizes {
  int64_t l1;  // Bytes of data cache for each core.
  int64_t l2;
};
const CacheSizes& Caches();

}  // namespace sard
