#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace sard {

// For each loop, the seconds of each task.
using LoopTimes = std::vector<std::vector<double>>;

// While one exists, a pool times the tasks of the loops that this thread offers to other threads.
class LoopTimer {
 public:
  LoopTimer() : before_(std::exchange(current_, this)) {}
  LoopTimer(const LoopTimer&) = delete;
  LoopTimer& operator=(const LoopTimer&) = delete;
  ~LoopTimer() { current_ = before_; }

  static LoopTimer* Current() { return current_; }

  std::span<double> AddLoop(int64_t tasks) { return loops_.emplace_back(tasks); }
  LoopTimes Take() { return std::move(loops_); }

 private:
  static inline thread_local LoopTimer* current_ = nullptr;
  LoopTimer* before_;
  LoopTimes loops_;
};

}  // namespace sard
