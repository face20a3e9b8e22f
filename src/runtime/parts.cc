#include "runtime/parts.h"

#include <algorithm>

#include "cpu/operators/attention.h"
#include "ops/movement.h"
#include "tensor/index.h"

namespace sard::runtime {
namespace {

constexpr int kSliceSteps = 4;

bool AreOnes(const Dims& dims, int64_t count) {
  return std::all_of(dims.begin(), dims.begin() + count, [](const Dim& dim) { return dim == 1; });
}

bool SlicesOneRun(const Plan& plan, const Step& step) {
  if (std::ssize(step.inputs) > kSliceSteps && step.inputs[kSliceSteps] != kNone) {
    const Slot& steps = plan.slots[step.inputs[kSliceSteps]];
    if (!steps.is_constant()) return false;
    for (int64_t i = 0; i < steps.constant.tensor().size(); ++i) {
      if (steps.constant.tensor().At<int64_t>(i) != 1) return false;
    }
  }
  const Dims &from = plan.slots[step.inputs[0]].type.dims(),
             &to = plan.slots[step.outputs[0]].type.dims();
  int64_t axis = std::ssize(to) - 1;
  while (axis > 0 && to[axis] == from[axis]) --axis;
  return axis >= 0 && AreOnes(to, axis);
}

// The bytes of a slot whose size is known before a run, or kNone.
int64_t FixedBytes(const Slot& slot) {
  if (!slot.type.is_tensor() || !slot.type.has_rank()) return kNone;
  const Dim bytes =
      Product(slot.type.dims()) * static_cast<int64_t>(ElementSize(slot.type.element_type()));
  return bytes.is_number() ? bytes.number() : kNone;
}

// For each slot, the one that a tuned kernel writes and that it is a plain view of, or kNone.
std::vector<int> FindWritten(const Plan& plan) {
  std::vector<int> written(plan.slots.size(), kNone);
  for (const Step& step : plan.steps) {
    if (step.outputs.size() != 1 || step.outputs[0] == kNone || step.is_cut) continue;
    if (step.is_view) {
      written[step.outputs[0]] = written[step.inputs[0]];
    } else if (step.tuned && cpu::CacheAxis(*step.op, true) == kNone) {
      written[step.outputs[0]] = step.outputs[0];
    }
  }
  return written;
}

}  // namespace

bool CutsRuns(const Plan& plan, const Step& step) {
  const auto* split = step.op->As<ops::Split>();
  if (!step.tuned || !(split || step.op->As<ops::Slice>())) return false;
  const auto has_rank = [&](int slot) { return slot != kNone && plan.slots[slot].type.has_rank(); };
  if (!has_rank(step.inputs[0]) || !std::ranges::all_of(step.outputs, has_rank)) return false;
  if (!split) return SlicesOneRun(plan, step);
  const ValueType& input = plan.slots[step.inputs[0]].type;
  return AreOnes(input.dims(), NormalizeAxis(split->axis, input.rank()));
}

void ShareRuns(const Step& step, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  auto* at = const_cast<std::byte*>(input.bytes());
  if (const auto* slice = step.op->As<ops::Slice>(); slice && ctx.Output(0).size() > 0) {
    const ops::StridedView view =
        slice->View(input.shape(), ctx.Output(0).shape(), ctx.OptionalInput(1),
                    ctx.OptionalInput(3), ctx.OptionalInput(kSliceSteps));
    at += view.offset * ElementSize(input.type());
  }
  for (int i = 0; i < ctx.num_outputs(); at += ctx.Output(i++).byte_size())
    ctx.Output(i).Rebind(at);
}

void JoinInPlace(Plan& plan, std::span<const int> last_reads) {
  const std::vector<int> written = FindWritten(plan);
  // Backwards, so that a Concat that is itself a part already has its place.
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const auto* concat = step->op->As<ops::Concat>();
    if (!concat || !step->tuned || step->outputs[0] == kNone) continue;
    const int output = step->outputs[0];
    const Slot& joined = plan.slots[output];
    if (FixedBytes(joined) <= 0 ||
        !AreOnes(joined.type.dims(), NormalizeAxis(concat->axis, joined.type.rank()))) {
      continue;
    }
    std::vector<int> parts;
    for (const int input : step->inputs) parts.push_back(input == kNone ? kNone : written[input]);
    // A part that outlived the whole would keep all of its memory.
    const auto may_move = [&](int part) {
      return part != kNone && plan.slots[part].whole == kNone && FixedBytes(plan.slots[part]) > 0 &&
             last_reads[part] <= last_reads[output] && last_reads[part] < std::ssize(plan.steps);
    };
    std::vector<int> sorted = parts;
    std::ranges::sort(sorted);
    if (!std::ranges::all_of(parts, may_move) || std::ranges::adjacent_find(sorted) != sorted.end())
      continue;
    step->is_joined = true;
    int64_t offset = joined.offset;
    for (const int part : parts) {
      plan.slots[part].whole = joined.whole == kNone ? output : joined.whole;
      plan.slots[part].offset = offset;
      offset += FixedBytes(plan.slots[part]);
    }
  }
}

}  // namespace sard::runtime
