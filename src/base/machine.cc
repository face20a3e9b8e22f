#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>

#include "base/format.h"
#include "sard/limits.h"

namespace sard {
namespace {

constexpr const char* kCgroupMount = "/sys/fs/cgroup";

std::string FirstLine(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// 0 if the text does not start with a number, as with "max" or a missing file.
int64_t Number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

// Lines of /proc/self/cgroup are "id:controllers:path". Version 2 names no controllers.
std::string OwnCgroup(const std::string& controller) {
  std::ifstream file("/proc/self/cgroup");
  std::string unified;
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    if (controllers.find("," + controller + ",") != std::string::npos) {
      return line.substr(second + 1);
    }
    if (controllers == ",,") unified = line.substr(second + 1);
  }
  return unified;
}

// The least positive limit of a group and its parents.
template <class ReadLimit>
std::optional<int64_t> TightestLimit(std::string group, const ReadLimit& read) {
  std::optional<int64_t> tightest;
  while (true) {
    if (const int64_t limit = read(group); limit > 0) {
      tightest = std::min(tightest.value_or(limit), limit);
    }
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return tightest;
    group.resize(slash);
  }
}

int PhysicalCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0)
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  // Two hardware threads of a core share its vector units, so the second adds nothing.
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::string siblings =
        FirstLine(Format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

std::optional<int> CgroupCores(const std::string& mount, const std::string& group) {
  return TightestLimit(group, [&](const std::string& path) -> int64_t {
    const std::string max = FirstLine(mount + path + "/cpu.max");  // "quota period" in version 2.
    const std::string old = mount + "/cpu" + path;
    const int64_t quota = Number(max.empty() ? FirstLine(old + "/cpu.cfs_quota_us") : max);
    const int64_t period =
        Number(max.empty() ? FirstLine(old + "/cpu.cfs_period_us") : max.substr(max.find(' ') + 1));
    // A spinning worker that is throttled stalls the others, so a part of a core does not count.
    return quota > 0 && period > 0 ? std::clamp<int64_t>(quota / period, 1, CPU_SETSIZE) : 0;
  });
}

int AvailableCores() {
  const int cores = std::max(PhysicalCores(), 1);
  return std::min(cores, CgroupCores(kCgroupMount, OwnCgroup("cpu")).value_or(cores));
}

int64_t AvailableMemory() {
  static const int64_t available = [] {
    int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (rlimit limit = {}; getrlimit(RLIMIT_AS, &limit) == 0) {
      bytes = static_cast<int64_t>(std::min<rlim_t>(bytes, limit.rlim_cur));
    }
    const auto cgroup = TightestLimit(OwnCgroup("memory"), [](const std::string& path) {
      return std::max(
          Number(FirstLine(Format("{}{}/memory.max", kCgroupMount, path))),
          Number(FirstLine(Format("{}/memory{}/memory.limit_in_bytes", kCgroupMount, path))));
    });
    return std::min(bytes, cgroup.value_or(bytes));
  }();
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
