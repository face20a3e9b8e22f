#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

#include "base/machine.h"
#include "base/os/cgroups.h"
#include "base/os/process.h"
#include "support/in_folder.h"

namespace sard::os {
namespace {

using LinuxTest = test::InFolder;

TEST_F(LinuxTest, CoresFollowTheAffinityMask) {
  cpu_set_t all, one;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(RunnableThreads(), 1);
  EXPECT_EQ(AvailableCores(), 1);
  sched_setaffinity(0, sizeof(all), &all);
  EXPECT_EQ(RunnableThreads(), CPU_COUNT(&all));
}

TEST_F(LinuxTest, ReadsTheTightestLimitOfEitherCgroupVersion) {
  const std::filesystem::path mount = path_;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((mount / name).parent_path());
    std::ofstream(mount / name) << text << '\n';
  };
  write("free/cpu.max", "max 100000");
  write("pod/cpu.max", "350000 100000");
  write("pod/loose/cpu.max", "800000 100000");
  write("pod/tight/cpu.max", "50000 100000");
  write("cpu/old/cpu.cfs_quota_us", "200000");
  write("cpu/old/cpu.cfs_period_us", "100000");
  EXPECT_EQ(CgroupCores(mount, "/free"), std::nullopt);
  EXPECT_EQ(CgroupCores(mount, "/pod/loose"), 3);
  EXPECT_EQ(CgroupCores(mount, "/pod/tight"), 1);
  EXPECT_EQ(CgroupCores(mount, "/old"), 2);

  write("pod/memory.max", "4096");
  write("pod/loose/memory.max", "max");
  write("memory/old/memory.limit_in_bytes", "8192");
  EXPECT_EQ(CgroupMemory(mount, "/free"), std::nullopt);
  EXPECT_EQ(CgroupMemory(mount, "/pod/loose"), 4096);
  EXPECT_EQ(CgroupMemory(mount, "/old"), 8192);
}

}  // namespace
}  // namespace sard::os
