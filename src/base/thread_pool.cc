#include "base/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "base/active_scopes.h"
#include "base/arithmetic.h"
#include "base/fork.h"
#include "base/loop_timer.h"
#include "base/memory.h"

namespace sard {
namespace {

// Long enough to bridge the serial steps of a run and the gap between two runs in a loop. Waking a
// sleeping thread costs tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

// More threads than this could only take turns, and each would spin while another had work.
int RunnableThreads() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : INT_MAX;
}

// One turn of a waiting loop. Now and then it yields, in case other pools or processes want the
// core.
void Relax(int turn) {
  if (turn % 1024 == 1023) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

struct ThreadPool::Crew {
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  Crew(int threads, int cores) : cores(cores), shares(threads) {}

  // The threads that do start take over the others' shares.
  void Start() {
    started = true;
    const int threads =
        std::min(static_cast<int>(shares.size()), cores > 0 ? cores : RunnableThreads());
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers.emplace_back([this, thread] { Serve(thread); });
      }
    } catch (const std::exception&) {
      return;
    }
  }

  ~Crew() {
    stopping = true;
    Publish();
    for (std::thread& worker : workers) worker.join();
  }

  // Null if it is busy. A crew from before a fork has lost its threads, in whatever state they
  // were. So it is never used or destroyed, and a new one follows it.
  Crew* Hire() {
    if (generation == ProcessGeneration()) {
      return busy.exchange(true, std::memory_order_acquire) ? nullptr : this;
    }
    if (Crew* none = nullptr; !successor) {
      Crew* const fresh = new Crew(static_cast<int>(shares.size()), cores);
      if (!successor.compare_exchange_strong(none, fresh)) delete fresh;
    }
    return successor.load()->Hire();
  }

  void Publish() {
    ++state;
    if (sleepers > 0) syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr);
  }

  uint32_t WaitForChange(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int turn = 0;; ++turn) {
      if (const uint32_t now = state; now != seen) return now;
      Relax(turn);
      if (turn % 256 == 255 && std::chrono::steady_clock::now() > deadline) {
        ++sleepers;
        syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, nullptr);
        --sleepers;
        turn = 0;
      }
    }
  }

  void Serve(int thread) {
    for (uint32_t seen = 0; !stopping;) {
      seen = WaitForChange(seen);
      if (seen % 2 == 0 || stopping) continue;
      ++inside;
      if (state == seen) Work(thread);
      --inside;
    }
  }

  // Its own share first, and then what is left of the others'.
  void Work(int thread) {
    const ActiveScopes callers(scopes);
    try {
      for (size_t k = 0; k < shares.size(); ++k) {
        Share& share = shares[(thread + k) % shares.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index >= share.end) break;
          CheckCancelled();
          (*task)(index, thread);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  std::exception_ptr Run(int64_t count, const FunctionRef<void(int64_t, int)>& loop) {
    const auto threads = static_cast<int64_t>(shares.size());
    for (int64_t t = 0; t < threads; ++t) {
      shares[t].next.store(DivideUp(count * t, threads), std::memory_order_relaxed);
      shares[t].end = DivideUp(count * (t + 1), threads);
    }
    task = &loop;
    scopes = ActiveScopes::Innermost();
    Publish();
    if (!started) Start();
    Work(0);
    // The caller waits only for workers that have entered, so one that is asleep delays nobody.
    ++state;
    for (int turn = 0; inside > 0; ++turn) {
      Relax(turn);
      if (turn % 1024 == 1023) {
        ActiveScopes::Cause();  // Only this thread can find an interrupt for the workers to see.
        turn = 0;
      }
    }
    failed.store(false, std::memory_order_relaxed);
    return std::exchange(error, nullptr);
  }

  // Odd while a loop is open. What a worker reads on entering shares its cache line.
  alignas(kAlignment) std::atomic<uint32_t> state{0};
  std::atomic<int> inside{0};
  std::atomic<int> sleepers{0};
  std::atomic<bool> stopping{false};
  const FunctionRef<void(int64_t, int)>* task = nullptr;
  const CancelScope* scopes = nullptr;
  int cores;
  std::vector<Share> shares;

  alignas(kAlignment) std::atomic<bool> busy{false};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  std::vector<std::thread> workers;
  bool started = false;
  const int generation = ProcessGeneration();
  std::atomic<Crew*> successor{nullptr};
};

ThreadPool::ThreadPool(int threads, int cores)
    : threads_(threads), crew_(threads > 1 ? std::make_unique<Crew>(threads, cores) : nullptr) {}

ThreadPool::~ThreadPool() {
  Crew* crew = crew_.release();
  while (crew && crew->generation != ProcessGeneration()) crew = crew->successor;
  delete crew;
}

void ThreadPool::For(int64_t count, FunctionRef<void(int64_t, int)> task) {
  Crew* const crew = count > 1 && crew_ ? crew_->Hire() : nullptr;
  if (!crew) {
    for (int64_t index = 0; index < count; ++index) {
      if (index > 0) CheckCancelled();
      task(index, 0);
    }
    return;
  }
  const std::span<double> seconds =
      LoopTimer::Current() ? LoopTimer::Current()->AddLoop(count) : std::span<double>();
  const auto timed = [&](int64_t index, int thread) {
    const auto start = std::chrono::steady_clock::now();
    task(index, thread);
    seconds[index] =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const std::exception_ptr error = crew->Run(count, seconds.empty() ? task : timed);
  crew->busy.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

void ThreadPool::ForRanges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> task) {
  if (count == 0) return;
  constexpr double kCostOfATask = 16384;  // About a microsecond, as is handing one over.
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kCostOfATask;
  int64_t parts = threads_ == 1 ? 1 : static_cast<int64_t>(std::min(worthwhile, 4.0 * threads_));
  // Work is cancelled between tasks, so none should take more than some hundredths of a second.
  constexpr double kMostTasksInOne = 2048, kMostParts = 1 << 20;
  parts = std::max(parts, static_cast<int64_t>(std::min(worthwhile / kMostTasksInOne, kMostParts)));
  if (parts > threads_) parts -= parts % threads_;
  parts = std::min(parts, count);
  if (parts <= 1) return task(0, count);
  const auto start = [&](int64_t part) {
    return count / parts * part + count % parts * part / parts;
  };
  For(parts, [&](int64_t part, int) { task(start(part), start(part + 1)); });
}

}  // namespace sard
