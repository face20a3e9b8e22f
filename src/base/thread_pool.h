#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace sard {

// Runs loops on several threads, of which the caller is one. Workers start on first use, spin
// briefly between loops and then sleep. Any thread may call it: while the workers are busy with one
// caller's loop, another caller runs its own alone.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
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

 private:
  struct Crew;

  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace sard
