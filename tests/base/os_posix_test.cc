#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <mutex>

#include "base/fork.h"
#include "base/os/files.h"
#include "base/thread_pool.h"
#include "sard/cancel.h"
#include "sard/error.h"
#include "support/in_folder.h"

namespace sard::os {
namespace {

using PosixTest = test::InFolder;

TEST_F(PosixTest, ANewFileTakesThePermissionsOfItsOriginal) {
  using std::filesystem::perms;
  const std::string original = Make("original", ""), copy = folder_ + "copy";
  const perms odd = perms::owner_read | perms::owner_write | perms::others_write;
  std::filesystem::permissions(original, odd);
  ASSERT_TRUE(File::CreateLike(copy, original));
  EXPECT_EQ(std::filesystem::status(copy).permissions(), odd);
}

bool AddsUp(ThreadPool& pool) {
  std::atomic<int64_t> total = 0;
  pool.For(100, [&](int64_t index, int) { total += index + 1; });
  return total == 5050;
}

TEST(ForkTest, APoolWorksInTheChild) {
  auto pool = std::make_unique<ThreadPool>(2);
  ASSERT_TRUE(AddsUp(*pool));
  const pid_t child = fork();
  if (child == 0) {
    const bool right = AddsUp(*pool);
    pool.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ForkTest, AMutexThatWasHeldIsFreeInTheChild) {
  ForkSafeMutex mutex;
  const std::lock_guard held(mutex);
  const pid_t child = fork();
  if (child == 0) {
    mutex.lock();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  const CancelScope scope(CancelToken(0.01));
  EXPECT_THROW(mutex.LockUnlessCancelled(), CancelledError);
}

}  // namespace
}  // namespace sard::os
