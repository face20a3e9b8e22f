// A wave is a few neighbouring steps that do not read one another's results. Those among them that
// would each keep only one thread busy run side by side.
#pragma once

#include <array>
#include <span>

#include "runtime/plan.h"
#include "runtime/workspace.h"

namespace sard::runtime {

// Sets each step's `wave_end`.
void FindWaves(Plan& plan);

class Wave {
 public:
  static constexpr int kMostSteps = 16;

  // What the first run of a route has shown.
  struct Habits {
    bool known = false;
    bool is_serial = false;
    int64_t scratch = 0;
    int64_t bytes = 0;  // Of its tensors, which stands for its time.
  };
  // A step with a tuned kernel, whose outputs have their memory.
  struct Member {
    int step;
    const kernel::Route* route;
    std::span<const Value* const> inputs;
    std::span<Value* const> outputs;
    Habits* habits;
  };

  void Clear() { count_ = 0; }
  void Add(const Member& member) { members_[count_++] = member; }
  // Runs the members, and clears them. `on_failure` gets the step whose error is about to be
  // thrown.
  void Run(Workspace& workspace, FunctionRef<void(int step)> on_failure);

 private:
  std::array<Member, kMostSteps> members_ = {};
  int count_ = 0;
};

}  // namespace sard::runtime
