#include "base/os/cgroups.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>

namespace sard::os {
namespace {

std::string FirstLine(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// 0 if the text does not start with a number, as with "max" or a missing file.
int64_t Number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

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

}  // namespace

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

std::optional<int> CgroupCores(const std::string& mount, const std::string& group) {
  return TightestLimit(group, [&](const std::string& path) -> int64_t {
    const std::string max = FirstLine(mount + path + "/cpu.max");  // "quota period" in version 2.
    const std::string old = mount + "/cpu" + path;
    const int64_t quota = Number(max.empty() ? FirstLine(old + "/cpu.cfs_quota_us") : max);
    const int64_t period =
        Number(max.empty() ? FirstLine(old + "/cpu.cfs_period_us") : max.substr(max.find(' ') + 1));
    // A spinning worker that is throttled stalls the others, so a part of a core does not count.
    return quota > 0 && period > 0 ? std::clamp<int64_t>(quota / period, 1, INT_MAX) : 0;
  });
}

std::optional<int64_t> CgroupMemory(const std::string& mount, const std::string& group) {
  return TightestLimit(group, [&](const std::string& path) {
    return std::max(Number(FirstLine(mount + path + "/memory.max")),
                    Number(FirstLine(mount + "/memory" + path + "/memory.limit_in_bytes")));
  });
}

}  // namespace sard::os
