#include "runtime/wave.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/loop_timer.h"
#include "base/memory.h"

namespace sard::runtime {
namespace {

// Handing work to other threads takes as long as passing over this many bytes.
constexpr int64_t kWorthSharing = 64 << 10;

// A member's context, which any thread may use.
class Lane final : public StepContext {
 public:
  // With no `scratch` of its own, it takes the workspace's and notes how much.
  Lane(const Wave::Member& member, Workspace& workspace, std::byte* scratch = nullptr)
      : habits_(*member.habits), workspace_(workspace), scratch_(scratch) {
    inputs_ = member.inputs;
    outputs_ = member.outputs;
  }

  std::byte* Scratch(size_t bytes) override {
    const auto size = static_cast<int64_t>(bytes);
    if (scratch_ && size > habits_.scratch) Refuse();
    if (scratch_) return scratch_;
    std::byte* const memory = workspace_.Scratch(size);
    habits_.scratch = std::max(habits_.scratch, RoundUp(size, kAlignment));
    return memory;
  }
  ThreadPool& pool() override { return workspace_.pool(); }
  void CheckMemory(int64_t bytes) const override { workspace_.CheckMemory(bytes); }
  Tensor& AllocateOutput(int, const Shape&) override { Refuse(); }
  void SetOutput(int, const Value&) override { Refuse(); }
  std::vector<Value> RunSubgraph(std::string_view, std::span<const Value>) override { Refuse(); }
  uint64_t Seed() override { Refuse(); }

 private:
  [[noreturn]] static void Refuse() {
    Fail<RunError>("its tuned kernel asked for more than its shapes settle. Please report this.");
  }

  Wave::Habits& habits_;
  Workspace& workspace_;
  std::byte* scratch_;
};

void RunAndLearn(const Wave::Member& member, Workspace& workspace) {
  Wave::Habits& habits = *member.habits;
  LoopTimer timer;
  Lane lane(member, workspace);
  member.route->Run(lane);
  habits.known = true;
  habits.is_serial = timer.Take().empty();
  const auto count = [&](const Value* value) {
    if (value && value->is_tensor())
      habits.bytes += static_cast<int64_t>(value->tensor().byte_size());
  };
  std::for_each(member.inputs.begin(), member.inputs.end(), count);
  std::for_each(member.outputs.begin(), member.outputs.end(), count);
}

}  // namespace

// A view only passes an address on, so it may stand between the members.
void FindWaves(Plan& plan) {
  std::vector<int> waves(plan.slots.size(), kNone);  // The first step of the one that makes each.
  int first = kNone, members = 0, last_member = kNone;
  const auto close = [&] {
    for (int i = first; members > 1 && i <= last_member; ++i) plan.steps[i].wave_end = last_member;
    first = kNone;
    members = 0;
  };
  const auto is_pending = [&](int slot) {
    return first != kNone && slot != kNone && waves[slot] == first;
  };
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    const bool is_member = step.tuned && !step.is_view;
    if (std::any_of(step.inputs.begin() + step.is_view, step.inputs.end(), is_pending) ||
        (is_member ? members == Wave::kMostSteps : !step.is_view)) {
      close();
    }
    if (is_member) {
      if (members++ == 0) first = index;
      last_member = index;
    }
    if (!is_member && !(step.is_view && is_pending(step.inputs[0]))) continue;
    for (const int slot : step.outputs) {
      if (slot != kNone) waves[slot] = first;
    }
  }
  close();
}

void Wave::Run(Workspace& workspace, FunctionRef<void(int)> on_failure) {
  const std::span members(members_.data(), std::exchange(count_, 0));
  const auto attempt = [&](const Member& member, FunctionRef<void()> run) {
    try {
      run();
    } catch (...) {
      on_failure(member.step);
      throw;
    }
  };
  const auto run_alone = [&](const Member& member) {
    Lane lane(member, workspace);
    member.route->Run(lane);
  };
  std::array<const Member*, kMostSteps> serial = {};
  std::array<int64_t, kMostSteps> offsets = {};
  int64_t count = 0, bytes = 0, most_bytes = 0, scratch = 0;
  for (const Member& member : members) {
    const Habits& habits = *member.habits;
    if (habits.is_serial) {
      offsets[count] = scratch;
      serial[count++] = &member;
    } else {
      attempt(member, [&] { habits.known ? run_alone(member) : RunAndLearn(member, workspace); });
    }
    if (!habits.is_serial) continue;
    bytes += habits.bytes;
    most_bytes = std::max(most_bytes, habits.bytes);
    scratch += habits.scratch;
  }
  if (bytes - most_bytes < kWorthSharing || scratch > workspace.bytes_left() / 16) {
    for (const Member* member : std::span(serial).first(count))
      attempt(*member, [&] { run_alone(*member); });
    return;
  }
  // The first run takes this too, so that later ones allocate nothing.
  std::byte* const memory = workspace.Scratch(scratch + kAlignment);
  std::array<std::exception_ptr, kMostSteps> errors;
  workspace.pool().For(count, [&](int64_t i, int) {
    try {
      Lane lane(*serial[i], workspace, memory + offsets[i]);
      serial[i]->route->Run(lane);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  });
  for (int64_t i = 0; i < count; ++i) {
    if (errors[i]) attempt(*serial[i], [&] { std::rethrow_exception(errors[i]); });
  }
}

}  // namespace sard::runtime
