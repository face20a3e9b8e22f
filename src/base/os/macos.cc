// What POSIX has no call for, on macOS.
#include <sys/sysctl.h>

#include <algorithm>
#include <ctime>

#include "base/os/pages.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

// Zero if this Mac has no such entry. Some fill only the lower half.
int64_t Ask(const char* name) {
  int64_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

// Its pages are of 16 KB, and it has no larger ones.
void PreferHugePages(void* /*start*/, size_t /*bytes*/) {}

int RunnableThreads() { return std::max(static_cast<int>(Ask("hw.logicalcpu")), 1); }

// Every step waits for its slowest task, so the efficiency cores are left out.
int PhysicalCores() {
  const int64_t fast = Ask("hw.perflevel0.physicalcpu");
  return std::max(static_cast<int>(fast > 0 ? fast : Ask("hw.physicalcpu")), 1);
}

void DescribeProcessor(Processor& processor) {
  const int64_t bytes = Ask("hw.perflevel0.l2cachesize"), cores = Ask("hw.perflevel0.cpusperl2");
  if (bytes > 0 && cores > 0) processor.caches.l2 = bytes / cores;
  processor.dot_product = Ask("hw.optional.arm.FEAT_DotProd") != 0;
  processor.int8_matrix = processor.dot_product && Ask("hw.optional.arm.FEAT_I8MM") != 0;
}

std::optional<int> CoreQuota() { return std::nullopt; }

int64_t MemoryLimit() { return Ask("hw.memsize"); }

int64_t Now() { return static_cast<int64_t>(clock_gettime_nsec_np(CLOCK_UPTIME_RAW)); }
int64_t CoarseNow() { return static_cast<int64_t>(clock_gettime_nsec_np(CLOCK_UPTIME_RAW_APPROX)); }

}  // namespace sard::os
