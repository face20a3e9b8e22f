#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace sard {

// Runs loops on several threads, of which the caller is one. Workers start on first use, spin
// briefly between loops and then sleep. A loop wakes no more of them than it has tasks for. Any
// thread may call it, and loops that overlap share the workers. A loop within a task runs there.
class ThreadPool {
 public:
  // While one exists, its thread counts as one of the pool's, so a worker stands aside for it.
  class Caller {
   public:
    explicit Caller(ThreadPool& pool);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

   private:
    std::atomic<int>* callers_;
  };

  // Memory that a coming loop will read: one or two blocks, of which each thread takes its share.
  struct Ahead {
    const void* blocks[2] = {};
    int64_t size = 0;  // Of each, in bytes.
  };

  // Work is cut up for `threads`, but at most `cores` run it. 0 means those that the process may
  // use.
  explicit ThreadPool(int threads, int cores = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls task(index, thread) for each index below `count`. `thread` is below threads(), and no two
  // tasks of this loop have the same one at once. Each thread starts on a range of its own, so it
  // tends to get the same part of successive loops. The first exception is thrown again here.
  void For(int64_t count, FunctionRef<void(int64_t index, int thread)> task);

  // Calls task(begin, end) on ranges that cover `count` items. `cost` is roughly the number of
  // arithmetic operations for each item; a cheap loop stays on the caller.
  void ForRanges(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end)> task);

  // Has idle workers fetch their shares into their caches. The memory may be freed meanwhile.
  void FetchAhead(const Ahead& ahead);

 private:
  struct Crew;

  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace sard
