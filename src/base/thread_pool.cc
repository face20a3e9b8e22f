#include "base/thread_pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/active_scopes.h"
#include "base/arithmetic.h"
#include "base/fork.h"
#include "base/loop_timer.h"
#include "base/memory.h"
#include "base/os/process.h"
#include "base/partition.h"

namespace sard {
namespace {

using Clock = std::chrono::steady_clock;
using TaskFunction = FunctionRef<void(int64_t, int)>;

// Long enough to bridge the serial steps of a run and the gap between two runs in a loop. Waking a
// sleeping thread costs tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

thread_local bool is_in_task = false;

// One turn of a waiting loop. Now and then it yields, in case other pools or processes want the
// core.
void Relax(unsigned turn) {
  if (turn % 1024 == 1023) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// One thread's part of a loop. The owner takes tasks from the front and others from the back, so
// the owner keeps the same ones from run to run, however the speeds of the cores differ.
class alignas(kAlignment) Share {
 public:
  static constexpr int64_t kMostTasks = INT32_MAX;

  void Set(int64_t begin, int64_t end) {
    left_.store({static_cast<int32_t>(begin), static_cast<int32_t>(end)},
                std::memory_order_relaxed);
  }
  // -1 if none is left.
  int64_t Take(bool is_owner) {
    for (Left left = left_.load(std::memory_order_relaxed); left.begin < left.end;) {
      Left rest = left;
      const int32_t task = is_owner ? rest.begin++ : --rest.end;
      if (left_.compare_exchange_weak(left, rest, std::memory_order_relaxed)) return task;
    }
    return -1;
  }

 private:
  struct alignas(8) Left {
    int32_t begin, end;
  };

  std::atomic<Left> left_;
};

// What idle workers fetch. A mix of two of them would only fetch the wrong memory.
struct alignas(kAlignment) SharedAhead {
  std::atomic<uintptr_t> blocks[2] = {};
  std::atomic<int64_t> size{0};
};

// One worker's way through that.
class Fetcher {
 public:
  Fetcher(const SharedAhead& ahead, int thread, int threads)
      : ahead_(ahead), thread_(thread), threads_(threads) {}

  // A few lines at a time, so that a new loop does not wait. False if there was nothing to fetch.
  bool Step() {
    if (const uintptr_t first = ahead_.blocks[0].load(std::memory_order_acquire);
        first != blocks_[0]) {
      blocks_ = {first, ahead_.blocks[1].load(std::memory_order_relaxed)};
      const int64_t share = ahead_.size.load(std::memory_order_relaxed) / threads_;
      next_ = share * thread_;
      end_ = next_ + std::min(share, ThisProcessor().caches.l2 / (blocks_[1] ? 4 : 2));
    }
    if (next_ >= end_) return false;
    for (const int64_t stop = next_ + 256; next_ < stop; next_ += 64) {
      for (const uintptr_t block : blocks_) {
        if (block) __builtin_prefetch(std::bit_cast<const void*>(block + next_), 0, 2);
      }
    }
    return true;
  }

 private:
  const SharedAhead& ahead_;
  int thread_, threads_;
  std::array<uintptr_t, 2> blocks_ = {};
  int64_t next_ = 0, end_ = 0;
};

// The place of one loop. Only a thread that counts as `inside` reads what is not atomic.
struct alignas(kAlignment) Loop {
  // Runs tasks while `may_go_on`: its own share first, and then what is left of the others'.
  template <class Condition>
  void Work(int thread, const Condition& may_go_on) {
    const ActiveScopes callers(scopes);
    const int count = threads.load(std::memory_order_relaxed);
    is_in_task = true;
    try {
      for (int k = 0; k < count; ++k) {
        Share& share = shares[(thread + k) % count];
        for (int64_t index = 0; may_go_on() && (index = share.Take(k == 0)) >= 0;)
          Run(index, thread);
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    is_in_task = false;
  }

  void Run(int64_t index, int thread) const {
    CheckCancelled();
    if (!seconds) return (*task)(index, thread);
    const Clock::time_point start = Clock::now();
    (*task)(index, thread);
    seconds[index] = std::chrono::duration<double>(Clock::now() - start).count();
  }

  std::atomic<int> inside{0};
  std::atomic<int> threads{0};  // That it has work for, with its caller.
  const TaskFunction* task = nullptr;
  const CancelScope* scopes = nullptr;
  double* seconds = nullptr;
  std::vector<Share> shares;

  alignas(kAlignment) std::atomic<bool> taken{false};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
};

}  // namespace

// The workers, which are threads 1 and up, and the loops that are open to them.
struct ThreadPool::Crew {
  static constexpr int kMostLoops = 16;
  static constexpr uint64_t kOneChange = 1 << kMostLoops;

  struct alignas(kAlignment) Worker {
    std::atomic<bool> asleep{false};
    // Where there is no futex, libstdc++'s atomics share their waiters, and wake the wrong one.
    std::mutex mutex;
    std::condition_variable woken;
    std::thread thread;
  };

  // More threads than cores could only take turns, and each would spin while another had work.
  Crew(int asked_threads, int asked_cores)
      : asked_threads(asked_threads),
        asked_cores(asked_cores),
        cores(asked_cores > 0 ? asked_cores : os::RunnableThreads()),
        threads(std::min(asked_threads, cores)),
        workers(threads) {
    for (Loop& loop : loops) loop.shares = std::vector<Share>(threads);
  }

  ~Crew() {
    stopping = true;
    board += kOneChange;
    for (int thread = 1; thread < threads; ++thread) Wake(thread);
    for (Worker& worker : workers) {
      if (worker.thread.joinable()) worker.thread.join();
    }
  }

  // A crew from before a fork has lost its threads, in whatever state they were. So it is never
  // used or destroyed, and a new one follows it.
  Crew& Current() {
    if (generation == ProcessGeneration()) return *this;
    if (Crew* none = nullptr; !successor) {
      Crew* const fresh = new Crew(asked_threads, asked_cores);
      if (!successor.compare_exchange_strong(none, fresh)) delete fresh;
    }
    return successor.load()->Current();
  }

  // The threads that do start take over the others' shares.
  void Start() try {
    for (int thread = 1; thread < threads; ++thread)
      workers[thread].thread = std::thread([this, thread] { Serve(thread); });
  } catch (const std::exception&) {
    return;
  }

  // With one caller. Each further one takes a worker's place, once the cores run out.
  int UsableThreads() const {
    return std::clamp(cores + 1 - callers.load(std::memory_order_relaxed), 1, threads);
  }

  // The threads below this are wanted by the open loops.
  int Demand(uint64_t seen) const {
    int demand = 1;
    for (uint64_t open = seen % kOneChange; open != 0; open &= open - 1)
      demand += loops[std::countr_zero(open)].threads.load(std::memory_order_relaxed) - 1;
    return std::min(demand, UsableThreads());
  }

  void Wake(int thread) {
    Worker& worker = workers[thread];
    if (!worker.asleep) return;
    {
      const std::lock_guard lock(worker.mutex);
      worker.asleep = false;
    }
    worker.woken.notify_one();
  }

  // Each thread wakes two more, so that none makes many calls to the system.
  void WakeNext(int thread, int demand) {
    for (int next = 2 * thread + 1; next <= 2 * thread + 2 && next < demand; ++next) Wake(next);
  }

  void Sleep(int thread, uint64_t seen) {
    Worker& worker = workers[thread];
    std::unique_lock lock(worker.mutex);
    worker.asleep = true;
    if (board == seen) worker.woken.wait(lock, [&] { return !worker.asleep; });
    worker.asleep = false;
  }

  // A worker that loops leave out does not spin for longer on their account.
  void Serve(int thread) {
    uint64_t seen = 0;
    Fetcher fetcher(ahead, thread, threads);
    for (Clock::time_point bedtime = Clock::now() + kSpinTime;;) {
      for (unsigned turn = 0; board == seen; ++turn) {
        if (fetcher.Step()) continue;
        Relax(turn);
        if (turn % 256 == 255 && Clock::now() > bedtime) Sleep(thread, seen);
      }
      seen = board;
      if (stopping) return;
      if (const int demand = Demand(seen); thread < demand) {
        WakeNext(thread, demand);
        Help(thread, seen);
        bedtime = Clock::now() + kSpinTime;
      } else if (thread >= UsableThreads() || Clock::now() > bedtime) {
        Sleep(thread, seen);
      }
    }
  }

  // The workers start on the open loops in turn, and choose again whenever the board changes.
  void Help(int thread, uint64_t seen) {
    std::array<Loop*, kMostLoops> open = {};
    int count = 0;
    for (uint64_t bits = seen % kOneChange; bits != 0; bits &= bits - 1)
      open[count++] = &loops[std::countr_zero(bits)];
    const auto is_as_seen = [&] { return board.load(std::memory_order_relaxed) == seen; };
    for (int k = 0; k < count; ++k) {
      Loop& loop = *open[(thread + k) % count];
      ++loop.inside;
      if (board == seen) loop.Work(thread, is_as_seen);
      --loop.inside;
    }
  }

  // False if every place for a loop is taken.
  bool Run(int64_t count, const TaskFunction& task) {
    const auto loop = std::find_if(loops.begin(), loops.end(), [](Loop& place) {
      return !place.taken.exchange(true, std::memory_order_acquire);
    });
    if (loop == loops.end()) return false;
    const std::unique_ptr<Loop, void (*)(Loop*)> release(
        &*loop, [](Loop* place) { place->taken.store(false, std::memory_order_release); });
    const auto wanted = static_cast<int>(std::min<int64_t>(count, UsableThreads()));
    for (int t = 0; t < wanted; ++t)
      loop->shares[t].Set(DivideUp(count * t, wanted), DivideUp(count * (t + 1), wanted));
    loop->threads.store(wanted, std::memory_order_relaxed);
    loop->task = &task;
    loop->scopes = ActiveScopes::Innermost();
    loop->seconds = LoopTimer::Current() ? LoopTimer::Current()->AddLoop(count).data() : nullptr;

    const uint64_t bit = uint64_t{1} << (loop - loops.begin());
    WakeNext(0, Demand(board += kOneChange + bit));
    if (!started.load(std::memory_order_relaxed) && !started.exchange(true)) Start();
    loop->Work(0, [] { return true; });
    // The caller waits only for workers that have entered, so one that is asleep delays nobody.
    board -= bit;
    for (unsigned turn = 0; loop->inside > 0; ++turn) {
      Relax(turn);
      // Only this thread can find an interrupt for the workers to see.
      if (turn % 1024 == 1023) ActiveScopes::Cause();
    }
    if (!loop->error) return true;
    loop->failed = false;
    std::rethrow_exception(std::exchange(loop->error, nullptr));
  }

  // A bit for each open loop, under a count of the loops so far. Idle workers watch it.
  alignas(kAlignment) std::atomic<uint64_t> board{0};
  std::atomic<bool> stopping{false};
  alignas(kAlignment) std::atomic<int> callers{0};
  SharedAhead ahead;

  alignas(kAlignment) const int asked_threads;
  const int asked_cores, cores, threads;
  const int generation = ProcessGeneration();
  std::vector<Worker> workers;
  std::atomic<bool> started{false};
  std::atomic<Crew*> successor{nullptr};
  std::array<Loop, kMostLoops> loops;
};

// Until the workers have started, none has to stand aside, and a tiny model is spared the count.
ThreadPool::Caller::Caller(ThreadPool& pool) : callers_(nullptr) {
  if (!pool.crew_ || !pool.crew_->started.load(std::memory_order_relaxed)) return;
  callers_ = &pool.crew_->Current().callers;
  callers_->fetch_add(1, std::memory_order_relaxed);
}

ThreadPool::Caller::~Caller() {
  if (callers_) callers_->fetch_sub(1, std::memory_order_relaxed);
}

ThreadPool::ThreadPool(int threads, int cores)
    : threads_(threads), crew_(threads > 1 ? std::make_unique<Crew>(threads, cores) : nullptr) {}

ThreadPool::~ThreadPool() {
  Crew* crew = crew_.release();
  while (crew && crew->generation != ProcessGeneration()) crew = crew->successor;
  delete crew;
}

void ThreadPool::For(int64_t count, FunctionRef<void(int64_t, int)> task) {
  const bool may_share = crew_ && count > 1 && count <= Share::kMostTasks && !is_in_task;
  if (may_share && crew_->Current().Run(count, task)) return;
  for (int64_t index = 0; index < count; ++index) {
    if (index > 0) CheckCancelled();
    task(index, 0);
  }
}

void ThreadPool::FetchAhead(const Ahead& ahead) {
  if (!crew_) return;
  SharedAhead& shared = crew_->Current().ahead;
  shared.size.store(ahead.size, std::memory_order_relaxed);
  shared.blocks[1].store(reinterpret_cast<uintptr_t>(ahead.blocks[1]), std::memory_order_relaxed);
  shared.blocks[0].store(reinterpret_cast<uintptr_t>(ahead.blocks[0]), std::memory_order_release);
}

void ThreadPool::ForRanges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> task) {
  if (count > 0 && static_cast<double>(count) * static_cast<double>(cost) < kCostOfALoop)
    return task(0, count);
  // Work is cancelled between tasks, so none should take more than some hundredths of a second.
  constexpr int64_t kLongestTask = 1 << 25, kMostTasks = 1 << 20;
  const int64_t most = std::max(kLongestTask / std::max<int64_t>(cost, 1), count / kMostTasks);
  Partition({.columns = {.size = count, .most = most}, .cost = static_cast<double>(cost)}, *this)
      .Run(*this, [&](const Task& part) { task(part.columns.begin, part.columns.end); });
}

}  // namespace sard
