#include "base/fork.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "sard/cancel.h"

namespace sard {
namespace {

std::atomic<int> generation = 1;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

int ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

bool ForkSafeMutex::TryAndPause(int attempt) {
  const int own = ProcessGeneration();
  if (holder_.exchange(own, std::memory_order_acquire) != own) return true;
  constexpr int kYields = 100, kMicroseconds = 1000;
  attempt < kYields ? sched_yield() : usleep(kMicroseconds);
  return false;
}

void ForkSafeMutex::lock() {
  for (int attempt = 0; !TryAndPause(attempt);) ++attempt;
}

void ForkSafeMutex::LockUnlessCancelled() {
  for (int attempt = 0; !TryAndPause(attempt); ++attempt) CheckCancelled();
}

}  // namespace sard
