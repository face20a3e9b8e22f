#include "lanes.h"

#include <pthread.h>

#include <chrono>
#include <tuple>
#include <utility>

namespace sard::python {
namespace {

// Python forks with the GIL, which therefore guards these.
int forks = 0;
std::thread::id forking_thread;

int CountOfForks() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    ++forks;
    forking_thread = std::this_thread::get_id();
  });
  return forks;
}

bool IsInUseHere(const Lane& lane) {
  return lane.user.load(std::memory_order_relaxed) == std::this_thread::get_id();
}

}  // namespace

Lanes::Lanes(Program program, uint64_t seed, std::function<void(Session&)> restore)
    : program_(std::move(program)),
      seed_(seed),
      restore_(std::move(restore)),
      forks_before_(CountOfForks()) {
  lanes_.push_back(MakeLane(0));
}

Lanes::~Lanes() {
  for (std::unique_ptr<Lane>& lane : lanes_) {
    if (IsLost(*lane)) std::ignore = lane.release();
  }
}

// With one seed, runs that overlap would draw the same random numbers. The stride is large and odd,
// so that sessions with neighbouring seeds share none either.
std::unique_ptr<Lane> Lanes::MakeLane(size_t index) const {
  constexpr uint64_t kSeedStride = 0xD1342543DE82EF95;
  return std::make_unique<Lane>(program_, seed_ + index * kSeedStride);
}

// A thread that had the lane during a fork is not in the child, and its run is half done.
bool Lanes::IsLost(Lane& lane) const {
  if (forks_before_ == forks || lane.user == forking_thread) return false;
  return !std::unique_lock(lane.mutex, std::try_to_lock);
}

void Lanes::ReplaceLost() {
  if (forks_before_ == forks) return;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    if (IsLost(*lanes_[i])) {
      std::unique_ptr<Lane> fresh = MakeLane(i);
      if (i == 0) restore_(fresh->session);
      std::ignore = std::exchange(lanes_[i], std::move(fresh)).release();
    }
    lanes_[i]->callers = lanes_[i]->user == forking_thread ? 1 : 0;
  }
  forks_before_ = forks;
}

Lane& Lanes::First() {
  ReplaceLost();
  return *lanes_[0];
}

Lane& Lanes::Free() {
  ReplaceLost();
  Lane* found = nullptr;
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    if (IsInUseHere(*lane)) return *lane;  // A Turn refuses it, or the calls might nest forever.
    if (!found && lane->callers == 0) found = lane.get();
  }
  return found ? *found : *lanes_.emplace_back(MakeLane(lanes_.size()));
}

void Lanes::ReleaseMemory() {
  ReplaceLost();
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    if (lane->callers == 0) {
      lane->session.ReleaseMemory();
    } else {
      lane->releases_memory = true;
    }
  }
}

Turn::Turn(Lane& lane) : claim_(lane) {
  if (IsInUseHere(lane)) {
    throw InputError("the session was called from inside its own run. Use a second session.");
  }
  constexpr std::chrono::milliseconds kPatience{10};
  while (!lane.mutex.try_lock() && !lane.mutex.try_lock_for(kPatience)) CheckCancelled();
  lane.user.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

Turn::~Turn() {
  Lane& lane = claim_.lane;
  lane.session.ClearInputs();
  if (lane.releases_memory.exchange(false)) lane.session.ReleaseMemory();
  lane.user.store({}, std::memory_order_relaxed);
  lane.mutex.unlock();
}

}  // namespace sard::python
