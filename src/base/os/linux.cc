// What POSIX has no call for, on Linux.
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <set>

#include "base/format.h"
#include "base/os/cgroups.h"
#include "base/os/pages.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

constexpr const char* kCgroupMount = "/sys/fs/cgroup";

// For a machine with more processors than a cpu_set_t has bits.
int OnlineThreads() { return std::max(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), 1); }

int64_t Read(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace

void PreferHugePages(void* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

int RunnableThreads() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : OnlineThreads();
}

void DescribeProcessor(Processor& processor) {
  // On most Arm machines, it does not say.
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) processor.caches.l2 = bytes;
#if defined(__aarch64__)
  processor.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  processor.int8_matrix = processor.dot_product && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
}

int PhysicalCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return OnlineThreads();
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    std::string siblings;
    std::ifstream(Format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        siblings;
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<int> CoreQuota() { return CgroupCores(kCgroupMount, OwnCgroup("cpu")); }

int64_t MemoryLimit() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (rlimit limit = {}; getrlimit(RLIMIT_AS, &limit) == 0) {
    bytes = static_cast<int64_t>(std::min<rlim_t>(bytes, limit.rlim_cur));
  }
  return std::min(bytes, CgroupMemory(kCgroupMount, OwnCgroup("memory")).value_or(bytes));
}

int64_t Now() { return Read(CLOCK_MONOTONIC); }
int64_t CoarseNow() { return Read(CLOCK_MONOTONIC_COARSE); }

}  // namespace sard::os
