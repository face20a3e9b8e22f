#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace sard {
namespace {

// Long enough to bridge the serial steps of a run and the gap between two runs in a loop. Waking a
// sleeping thread costs tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

// Threads do not survive a fork, so a crew is valid only in the process that started it.
std::atomic<int> forks{0};
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

// One turn of a waiting loop. Now and then it yields, in case threads outnumber cores.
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

  explicit Crew(int threads) : shares(threads) {}

  void Start() {
    started_in = forks;
    try {
      for (int thread = 1; thread < static_cast<int>(shares.size()); ++thread) {
        workers.emplace_back([this, thread] { Serve(thread); });
      }
    } catch (const std::system_error&) {
      return;  // The threads that did start take over the others' shares.
    }
  }

  void Stop() {
    stopping = true;
    Publish();
    for (std::thread& worker : workers) worker.join();
  }

  // In a forked child, the handles name threads that do not exist. They must not be destroyed.
  void Abandon() {
    new std::vector<std::thread>(std::move(workers));
    workers.clear();
    sleepers = inside = 0;
    started_in = -1;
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
    try {
      for (size_t k = 0; k < shares.size(); ++k) {
        Share& share = shares[(thread + k) % shares.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) (*task)(index, thread);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  std::exception_ptr Run(int64_t count, const FunctionRef<void(int64_t, int)>& loop) {
    if (started_in >= 0 && started_in != forks) Abandon();
    const auto threads = static_cast<int64_t>(shares.size());
    for (int64_t t = 0; t < threads; ++t) {
      shares[t].next.store(DivideUp(count * t, threads), std::memory_order_relaxed);
      shares[t].end = DivideUp(count * (t + 1), threads);
    }
    task = &loop;
    Publish();
    if (started_in < 0) Start();
    Work(0);
    // The caller waits only for workers that have entered, so one that is asleep delays nobody.
    ++state;
    for (int turn = 0; inside > 0; ++turn) Relax(turn);
    failed.store(false, std::memory_order_relaxed);
    return std::exchange(error, nullptr);
  }

  // Odd while a loop is open. What a worker reads on entering shares its cache line.
  alignas(kAlignment) std::atomic<uint32_t> state{0};
  std::atomic<int> inside{0};
  std::atomic<int> sleepers{0};
  std::atomic<bool> stopping{false};
  const FunctionRef<void(int64_t, int)>* task = nullptr;
  std::vector<Share> shares;

  alignas(kAlignment) std::atomic<bool> busy{false};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  std::vector<std::thread> workers;
  int started_in = -1;  // The value of `forks` when the workers started.
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads), crew_(threads > 1 ? std::make_unique<Crew>(threads) : nullptr) {}

ThreadPool::~ThreadPool() {
  if (!crew_ || crew_->started_in < 0) return;
  if (crew_->started_in != forks) crew_->Abandon();
  crew_->Stop();
}

void ThreadPool::For(int64_t count, FunctionRef<void(int64_t, int)> task) {
  if (count <= 1 || !crew_ || crew_->busy.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const std::exception_ptr error = crew_->Run(count, task);
  crew_->busy.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

void ThreadPool::ForRanges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> task) {
  if (count == 0) return;
  constexpr double kCostOfATask = 16384;  // About a microsecond, as is handing one over.
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kCostOfATask;
  int64_t parts = static_cast<int64_t>(std::min(worthwhile, 4.0 * threads_));
  if (parts > threads_) parts -= parts % threads_;
  parts = std::min(parts, count);
  if (threads_ == 1 || parts <= 1) return task(0, count);
  For(parts, [&](int64_t part, int) { task(count * part / parts, count * (part + 1) / parts); });
}

}  // namespace sard
