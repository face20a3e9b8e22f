// This process's share of the machine.
#pragma once

namespace sard {

// The physical cores in the affinity mask, capped by the cgroup's quota.
int AvailableCores();

}  // namespace sard
