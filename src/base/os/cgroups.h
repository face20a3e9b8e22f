// The limits that Linux's control groups set, in either version.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sard::os {

// This process's path in the tree of a controller, such as "cpu".
std::string OwnCgroup(const std::string& controller);

// The tightest limit of a group and its parents, in whole cores or in bytes. `mount` is where the
// cgroup file system is.
std::optional<int> CgroupCores(const std::string& mount, const std::string& group);
std::optional<int64_t> CgroupMemory(const std::string& mount, const std::string& group);

}  // namespace sard::os
