// What the rest of sard relies on in base/os, and so what a port has to keep.
#include <gmock/gmock.h>

#include "base/os/files.h"
#include "base/os/pages.h"
#include "base/os/process.h"
#include "support/in_folder.h"

namespace sard::os {
namespace {

using OsTest = test::InFolder;

TEST_F(OsTest, AnOpenFileOutlivesItsName) {
  const std::string path = Make("größe", "first");
  const File old = File::OpenToRead(path);
  ASSERT_TRUE(RenameFile(Make("new", "second"), path));
  EXPECT_THAT(ListFolder(FolderOf(path)), ::testing::Contains("größe"));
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

TEST_F(OsTest, APathMayBeLong) {
  const std::string path = Make(std::string(240, 'n'), "deep");
  ASSERT_GT(path.size(), 260);
  EXPECT_EQ(StatusOf(RealPath(path))->size, 4);
  RemoveFile(path);
  EXPECT_THAT(ListFolder(folder_), ::testing::IsEmpty());
}

TEST_F(OsTest, TheMachineHasCoresMemoryAndAClock) {
  EXPECT_GE(PhysicalCores(), 1);
  EXPECT_GE(RunnableThreads(), PhysicalCores());
  EXPECT_GT(MemoryLimit(), 1 << 28);
  const int64_t coarse = CoarseNow();
  EXPECT_GE(Now(), coarse);
}

}  // namespace
}  // namespace sard::os
