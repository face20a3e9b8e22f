#include "base/fork.h"

#include <chrono>
#include <thread>

#include "base/os/process.h"
#include "sard/cancel.h"

namespace sard {
namespace {

std::atomic<int> generation = 1;
[[maybe_unused]] const bool kCountsForks = [] {
  os::CallAfterFork([] { ++generation; });
  return true;
}();

}  // namespace

int ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

bool ForkSafeMutex::TryAndPause(int attempt) {
  const int own = ProcessGeneration();
  if (holder_.exchange(own, std::memory_order_acquire) != own) return true;
  constexpr int kYields = 100;
  if (attempt < kYields) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

void ForkSafeMutex::lock() {
  for (int attempt = 0; !TryAndPause(attempt);) ++attempt;
}

void ForkSafeMutex::LockUnlessCancelled() {
  for (int attempt = 0; !TryAndPause(attempt); ++attempt) CheckCancelled();
}

}  // namespace sard
