#include "runtime/lifetimes.h"

#include <algorithm>

#include "cpu/operators/attention.h"
#include "ops/reshape.h"
#include "runtime/parts.h"

namespace sard::runtime {
namespace {

// The last step that reads each slot or a view of it. Outputs are read after the last step, and
// the steps of a wave may all be at work until its end.
std::vector<int> FindLastReads(const Plan& plan) {
  const int num_steps = static_cast<int>(plan.steps.size());
  std::vector<int> last(plan.slots.size(), kNone);
  const auto read = [&](int slot, int until) {
    if (slot != kNone) last[slot] = std::max(last[slot], until);
  };
  for (const int output : plan.outputs) read(output, num_steps);
  for (int index = num_steps - 1; index >= 0; --index) {
    const Step& step = plan.steps[index];
    const int end = std::max(index, step.wave_end);
    for (const int output : step.outputs) read(output, end);
    for (const int input : step.inputs) read(input, end);
    for (const Subplan& subplan : step.subplans) {
      for (const int capture : subplan.captures) read(capture, index);
    }
    for (const int output : step.outputs) {
      if (step.is_view && output != kNone) read(step.inputs[0], last[output]);
    }
  }
  return last;
}

// How many inputs lie in the buffer: of this step, and of those that may run beside it.
int64_t UsesInWave(const Plan& plan, int index, int buffer) {
  const int end = plan.steps[index].wave_end;
  int64_t uses = 0;
  for (int i = std::max(index, end);
       i >= 0 && (i == index || (end != kNone && plan.steps[i].wave_end == end)); --i) {
    const std::vector<int>& inputs = plan.steps[i].inputs;
    uses += std::count_if(inputs.begin(), inputs.end(), [&](int slot) {
      return slot != kNone && plan.slots[slot].buffer == buffer;
    });
  }
  return uses;
}

// The buffer of an input that this step is the last to read, and may write its result over.
int OverwritableBuffer(const Plan& plan, int index, const std::vector<bool>& is_part) {
  const Step& step = plan.steps[index];
  const ValueType& result = plan.slots[step.outputs[0]].type;
  if (!result.has_rank()) return kNone;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i] == kNone || !step.kernel->MayOverwrite(i)) continue;
    const Slot& input = plan.slots[step.inputs[i]];
    if (input.buffer == kNone || input.type != result || is_part[step.inputs[i]]) continue;
    const Buffer& buffer = plan.buffers[input.buffer];
    if (!buffer.private_memory || buffer.last_step != std::max(index, step.wave_end)) continue;
    if (UsesInWave(plan, index, input.buffer) == 1) return input.buffer;
  }
  return kNone;
}

// Such an input is a cache that has no other use, so its old elements may stay where they are.
void FindUpdatedInputs(Plan& plan) {
  std::vector<int> sources(plan.slots.size(), kNone), uses(plan.slots.size());
  for (const int output : plan.outputs) ++uses[output];
  for (const Step& step : plan.steps) {
    for (const Subplan& subplan : step.subplans) {
      for (const int capture : subplan.captures) ++uses[capture];
    }
    for (const int input : step.inputs) {
      if (input != kNone && !step.op->As<ops::ShapeOf>()) ++uses[input];
    }
    if (!step.tuned) continue;
    for (int i = 0; i < std::ssize(step.outputs); ++i) {
      const int input = cpu::UpdatedInput(*step.op, step.node, i);
      if (input >= 0) sources[step.outputs[i]] = step.inputs[input];
    }
  }
  std::vector<int> numbers(plan.slots.size(), kNone);
  for (int i = 0; i < std::ssize(plan.inputs); ++i) numbers[plan.inputs[i]] = i;
  for (const int output : plan.outputs) {
    const int source = sources[output];
    plan.updated_inputs.push_back(source != kNone && uses[source] == 1 ? numbers[source] : kNone);
  }
}

}  // namespace

void FindCuts(Plan& plan) {
  constexpr int kShortLife = 16;
  for (Step& step : plan.steps) step.is_view |= step.is_cut = CutsRuns(plan, step);
  const std::vector<int> last_reads = FindLastReads(plan);
  const int num_steps = static_cast<int>(plan.steps.size());
  for (int index = 0; index < num_steps; ++index) {
    Step& step = plan.steps[index];
    const auto lasts = [&](int part) {
      return last_reads[part] >= std::min(index + kShortLife, num_steps);
    };
    if (step.is_cut && std::ranges::any_of(step.outputs, lasts)) step.is_view = step.is_cut = false;
  }
}

void AssignBuffers(Plan& plan) {
  FindUpdatedInputs(plan);
  const std::vector<int> last_reads = FindLastReads(plan);
  JoinInPlace(plan, last_reads);
  std::vector<bool> is_part(plan.slots.size());
  std::vector<Buffer>& buffers = plan.buffers;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    for (const int output : step.outputs) {
      if (output == kNone) continue;
      Slot& slot = plan.slots[output];
      const int last = last_reads[output];
      if (last < std::ssize(plan.steps)) plan.steps[last].ended_slots.push_back(output);
      if (step.is_view) {
        slot.buffer = plan.slots[step.inputs[0]].buffer;
        is_part[output] = step.is_cut || is_part[step.inputs[0]];
        continue;
      }
      is_part[output] = slot.whole != kNone;
      const int owner = is_part[output] ? slot.whole : output;
      Slot& whole = plan.slots[owner];
      if (whole.buffer == kNone && owner == step.outputs[0])
        whole.buffer = OverwritableBuffer(plan, index, is_part);
      if (whole.buffer == kNone) {
        const auto width = static_cast<int64_t>(ElementSize(whole.type.element_type()));
        whole.buffer = static_cast<int>(buffers.size());
        buffers.push_back({.first_step = index,
                           .bytes = whole.type.has_rank() ? Product(whole.type.dims()) * width : 0,
                           .cache_axis = cpu::CacheAxis(*step.op, output == step.outputs[0]),
                           .private_memory = step.tuned});
      }
      slot.buffer = whole.buffer;
      buffers[slot.buffer].last_step = last_reads[owner];
    }
  }
  for (int i = static_cast<int>(plan.outputs.size()) - 1; i >= 0; --i) {
    const int buffer = plan.slots[plan.outputs[i]].buffer;
    if (buffer != kNone) buffers[buffer].output = i;
  }
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].output == kNone) plan.steps[buffers[i].last_step].ended_buffers.push_back(i);
  }
}

}  // namespace sard::runtime
