// Only the forking thread lives on in a child process. What the others held must not block it.
#pragma once

#include <atomic>

namespace sard {

// Positive, and greater in a child than in its parent.
int ProcessGeneration();

// A mutex that is free in a child, whoever held it in the parent. So change what it guards in one
// step, at the end. Waiting is by polling, which suits a lock that is brief or rarely wanted.
class ForkSafeMutex {
 public:
  void lock();
  // For a lock that may be held for long. It can throw a CancelledError instead.
  void LockUnlessCancelled();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  bool TryAndPause(int attempt);

  std::atomic<int> holder_ = 0;  // The generation in which it was locked.
};

}  // namespace sard
