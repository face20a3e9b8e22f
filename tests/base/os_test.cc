// What the rest of sard relies on in base/os, and so what a port has to keep.
#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

#include "base/format.h"
#include "base/machine.h"
#include "base/os/cgroups.h"
#include "base/os/files.h"
#include "base/os/pages.h"
#include "base/os/process.h"

namespace sard::os {
namespace {

class OsTest : public ::testing::Test {
 protected:
  OsTest() { std::filesystem::create_directory(folder_); }
  ~OsTest() override { std::filesystem::remove_all(folder_); }

  std::string Make(const std::string& name, std::string_view content) const {
    const std::string path = folder_ + name;
    const File file = File::CreateLike(path, path);
    EXPECT_TRUE(file.Write(content) && file.Sync());
    return path;
  }

  const std::string folder_ = Format("{}os test {}/", ::testing::TempDir(), ProcessId());
};

TEST_F(OsTest, AnOpenFileOutlivesItsName) {
  const std::string path = Make("größe", "first");
  const File old = File::OpenToRead(path);
  ASSERT_TRUE(RenameFile(Make("new", "second"), path));
  EXPECT_THAT(ListFolder(FolderOf(path)), ::testing::ElementsAre("größe"));
  EXPECT_FALSE(old.Status()->IsSameFile(*StatusOf(path)));

  const std::shared_ptr<const void> mapped = File::OpenToRead(path).Map(6);
  RemoveFile(path);
  EXPECT_EQ(std::string_view(static_cast<const char*>(mapped.get()), 6), "second");
  char text[8] = {};
  EXPECT_EQ(old.ReadAt(2, 7, text), 3);
  EXPECT_STREQ(text, "rst");
}

TEST_F(OsTest, FailuresHaveStandardCauses) {
  const std::string taken = Make("taken", "");
  EXPECT_FALSE(File::CreateLike(taken, taken));
  EXPECT_EQ(LastError(), std::errc::file_exists);
  EXPECT_FALSE(File::OpenToRead(folder_ + "missing"));
  EXPECT_EQ(LastError(), std::errc::no_such_file_or_directory);
  EXPECT_EQ(MapPages(size_t{1} << 62), nullptr);
}

TEST_F(OsTest, ANewFileTakesThePermissionsOfItsOriginal) {
  using std::filesystem::perms;
  const std::string original = Make("original", ""), copy = folder_ + "copy";
  const perms odd = perms::owner_read | perms::owner_write | perms::others_write;
  std::filesystem::permissions(original, odd);
  ASSERT_TRUE(File::CreateLike(copy, original));
  EXPECT_EQ(std::filesystem::status(copy).permissions(), odd);
}

TEST_F(OsTest, ALockHoldsWithinOneProcess) {
  const std::string path = folder_ + "lock";
  EXPECT_FALSE(File::OpenToLock(path, /*creates=*/false));
  const File first = File::OpenToLock(path, /*creates=*/true);
  const File second = File::OpenToLock(path, /*creates=*/false);
  EXPECT_EQ(first.TryLock(), File::Lock::kTaken);
  EXPECT_EQ(second.TryLock(), File::Lock::kBusy);
  first.Unlock();
  EXPECT_EQ(second.TryLock(), File::Lock::kTaken);
}

TEST_F(OsTest, CoresFollowTheAffinityMask) {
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

TEST_F(OsTest, ReadsTheTightestLimitOfEitherCgroupVersion) {
  const std::filesystem::path mount = folder_;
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
