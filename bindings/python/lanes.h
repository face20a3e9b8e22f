// The library's sessions behind one Python session: one for each thread that runs at once.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "convert.h"
#include "sard/session.h"

namespace sard::python {

// A session that one thread uses at a time.
struct Lane {
  Lane(const Program& program, uint64_t seed) : session(program, seed) {}

  Session session;
  bool has_run = false;  // Since its state was last reset.
  std::timed_mutex mutex;
  std::atomic<std::thread::id> user;
  std::atomic<bool> releases_memory = false;  // When its user is done.
  int callers = 0;                            // The user, and those who wait. The GIL guards it.
};

// Call it with the GIL.
class Lanes {
 public:
  // `restore` sets up a session that replaces the first, if a fork left that in the middle of a
  // run.
  Lanes(Program program, uint64_t seed, std::function<void(Session&)> restore);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  // The one that holds state and attached outputs.
  Lane& First();
  // The earliest that nobody uses, so a lone thread always gets the first.
  Lane& Free();
  // Those in use free theirs when they are done.
  void ReleaseMemory();

 private:
  std::unique_ptr<Lane> MakeLane(size_t index) const;
  bool IsLost(Lane& lane) const;
  void ReplaceLost();

  Program program_;
  uint64_t seed_;
  std::function<void(Session&)> restore_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  int forks_before_;
};

// Gives up the GIL before it waits, as the thread that has the lane may need it for a callback.
class Turn {
 public:
  explicit Turn(Lane& lane);
  ~Turn();

  Session* operator->() const { return &claim_.lane.session; }

 private:
  struct Claim {
    explicit Claim(Lane& claimed) : lane(claimed) { ++lane.callers; }
    ~Claim() { --lane.callers; }
    Lane& lane;
  };

  Claim claim_;  // It comes first, so that it begins and ends with the GIL.
  WithoutGil unlocked_;
};

}  // namespace sard::python
