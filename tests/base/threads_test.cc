#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "base/format.h"
#include "base/thread_pool.h"
#include "sard/cancel.h"
#include "support/tensors.h"

namespace sard::test {
namespace {

bool VisitsEachIndexOnce(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  pool.ForRanges(count, 1 << 20, [&](int64_t begin, int64_t end) {
    pool.For(end - begin, [&](int64_t i, int) { ++visits[begin + i]; });
  });
  return std::all_of(visits.begin(), visits.end(), [](const auto& n) { return n == 1; });
}

TEST(ThreadPoolTest, VisitsEachIndexOnceEvenWhenNested) {
  for (const int threads : {1, 2, 8}) {
    ThreadPool pool(threads);
    for (int64_t count = 0; count < 100; ++count) EXPECT_TRUE(VisitsEachIndexOnce(pool, count));
  }
}

TEST(ThreadPoolTest, PassesOnAnErrorAndGoesOnWorking) {
  ThreadPool pool(3);
  const auto fail_at_70 = [](int64_t i, int) {
    if (i == 70) Fail<RunError>("at {}", i);
  };
  EXPECT_EQ(MessageOf<RunError>([&] { pool.For(100, fail_at_70); }), "at 70");
  EXPECT_TRUE(VisitsEachIndexOnce(pool, 100));
}

TEST(ThreadPoolTest, WorkersSeeAnInterruptThatOnlyTheCallerLooksFor) {
  ThreadPool pool(2);
  const std::thread::id caller = std::this_thread::get_id();
  const CancelScope scope([&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return true;
  });
  const auto endless = [](int64_t, int) {
    while (true) CheckCancelled();
  };
  EXPECT_EQ(MessageOf<CancelledError>([&] { pool.For(2, endless); }), "it was interrupted.");
}

TEST(ThreadPoolTest, UsesNoMoreThreadsThanCanRunAtOnce) {
  ThreadPool pool(1024);
  std::mutex mutex;
  std::set<int> used;
  pool.For(1024, [&](int64_t, int thread) {
    std::this_thread::yield();
    const std::lock_guard lock(mutex);
    used.insert(thread);
  });
  EXPECT_LE(used.size(), std::thread::hardware_concurrency());
}

// Tasks that wait for one another show which threads are at work, with no timing.
void Meet(std::atomic<int>& arrived, int expected) {
  for (++arrived; arrived < expected;) std::this_thread::yield();
}

TEST(ThreadPoolTest, WakesAWorkerForEachTaskAndNoMore) {
  ThreadPool pool(16, /*cores=*/16);
  for (const int count : {16, 3, 9, 2}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // So that most fall asleep.
    std::atomic<int> arrived = 0;
    std::vector<int> threads(count), expected(count);
    pool.For(count, [&](int64_t index, int thread) {
      threads[index] = thread;
      Meet(arrived, count);
    });
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(threads, expected);
  }
}

TEST(ThreadPoolTest, EndsWorkersThatFellAsleepInAnyOrder) {
  for (int round = 0; round < 20; ++round) {
    ThreadPool pool(8, /*cores=*/8);
    std::atomic<int> arrived = 0;
    pool.For(8, [&](int64_t, int) { Meet(arrived, 8); });
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    EXPECT_EQ(arrived, 8);
  }
}

TEST(ThreadPoolTest, OthersTakeOverFromASlowThread) {
  ThreadPool pool(4, /*cores=*/4);
  std::atomic<int> done = 0;
  pool.For(40, [&](int64_t index, int) { index == 10 ? Meet(done, 40) : void(++done); });
  EXPECT_EQ(done, 40);
}

TEST(ThreadPoolTest, SharesItsWorkersBetweenLoopsThatOverlap) {
  ThreadPool pool(5, /*cores=*/8);
  std::atomic<int> in_first = 0, in_second = 0, released = 0;
  std::thread first([&] {
    pool.For(2, [&](int64_t, int) {
      Meet(in_first, 3);
      Meet(released, 3);
    });
  });
  Meet(in_first, 3);
  std::atomic<int> threads = 0;
  pool.For(2, [&](int64_t, int thread) {
    threads += thread;
    Meet(in_second, 2);
  });
  Meet(released, 3);
  first.join();
  EXPECT_EQ(threads, 2);  // The caller, and the worker that the first loop left free.
}

TEST(ThreadPoolTest, AWorkerStandsAsideForEachFurtherCaller) {
  ThreadPool pool(4, /*cores=*/4);
  ASSERT_TRUE(VisitsEachIndexOnce(pool, 8));
  const ThreadPool::Caller first(pool), second(pool), third(pool);
  pool.For(200, [](int64_t, int thread) {
    std::this_thread::yield();
    EXPECT_LT(thread, 2);
  });
}

TEST(ThreadPoolTest, ServesMoreCallersThanItHasPlacesFor) {
  ThreadPool pool(6, /*cores=*/64);
  std::vector<std::thread> callers(20);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      const ThreadPool::Caller counted(pool);
      for (int64_t count = 0; count < 40; ++count) EXPECT_TRUE(VisitsEachIndexOnce(pool, count));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace sard::test
