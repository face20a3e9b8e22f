#include "runtime/state.h"

#include <algorithm>
#include <optional>

#include "base/format.h"
#include "cpu/operators/attention.h"
#include "ir/graph_walk.h"
#include "ops/cast.h"
#include "ops/movement.h"
#include "ops/reshape.h"
#include "tensor/convert.h"
#include "tensor/index.h"

namespace sard::runtime {
namespace {

// An output that is an input with more positions.
struct Growth {
  int input;
  int64_t axis;
};

template <class Op>
std::optional<Growth> GrowthOfAttention(const ops::Operator& op, int output) {
  const Op* attention = op.As<cpu::Caching<Op>>();
  if (!attention) attention = op.As<Op>();
  if (!attention || (output != Op::kPresentKey && output != Op::kPresentValue)) return std::nullopt;
  if constexpr (std::is_same_v<Op, ops::GroupQueryAttention>) {
    if (attention->slides) return std::nullopt;
  }
  return Growth{Op::kPastKey + (output - Op::kPresentKey), 2};
}

std::optional<Growth> GrowthOf(const ops::Operator& op, int output) {
  if (const auto* append = op.As<cpu::Append>()) return Growth{0, append->axis};
  if (const auto* concat = op.As<ops::Concat>()) return Growth{0, concat->axis};
  const std::optional<Growth> growth = GrowthOfAttention<ops::Attention>(op, output);
  return growth ? growth : GrowthOfAttention<ops::GroupQueryAttention>(op, output);
}

}  // namespace

void AddStateOutputs(Graph& graph, const StateNames& state, bool chosen) {
  if (state.empty()) return;
  StringSet inputs, defined, carried;
  for (const ValueInfo& input : graph.inputs) inputs.insert(input.name);
  for (const StoredTensor& tensor : graph.initializers) inputs.erase(tensor.name);
  ir::ForEachDefinition(graph, [&](const std::string& name) { defined.insert(name); });
  for (const auto& [input, output] : state) {
    if (!inputs.contains(input)) {
      Fail<InputError>(
          "the state names {}, which is not an input that runs need.{} Map each input to the "
          "output "
          "that it comes from.",
          Quoted(input), DidYouMean(input, {inputs.begin(), inputs.end()}));
    }
    if (!defined.contains(output)) {
      Fail<InputError>(
          "the state {} comes from {}, but the model has no such value.{} Name an output.",
          Quoted(input), Quoted(output), DidYouMean(output, {defined.begin(), defined.end()}));
    }
    carried.insert(output);
  }
  if (!chosen)
    std::erase_if(graph.outputs,
                  [&](const ValueInfo& value) { return carried.contains(value.name); });
  for (const auto& [input, output] : state) graph.outputs.emplace_back(output);
}

cpu::CarriedValues PrivateState(const Graph& graph, const StateNames& state) {
  StringMap<int> uses;
  for (const ValueInfo& output : graph.outputs) ++uses[output.name];
  cpu::CarriedValues carried;
  for (const auto& [input, output] : state) {
    if (uses[output] == 1) carried[output] = input;
  }
  return carried;
}

std::vector<int> AppendedAxes(const Plan& plan, const StateNames& state) {
  std::vector<const Step*> makers(plan.slots.size());
  for (const Step& step : plan.steps) {
    for (const int slot : step.outputs) {
      if (slot != kNone) makers[slot] = &step;
    }
  }
  // Rounding to another float type a second time changes nothing.
  const auto source_of = [&](int slot) {
    for (; slot != kNone && makers[slot]; slot = makers[slot]->inputs[0]) {
      const ops::Operator& op = *makers[slot]->op;
      const bool rounds = op.As<ops::Cast>() && IsFloat(plan.slots[slot].type.element_type());
      if (!rounds && !op.As<ops::Identity>()) break;
    }
    return slot;
  };
  const auto axis_of = [&](const std::string& input, int present) {
    const Step* step = makers[present];
    if (!step) return kNone;
    const auto output = std::ranges::find(step->outputs, present) - step->outputs.begin();
    const std::optional<Growth> growth = GrowthOf(*step->op, static_cast<int>(output));
    if (!growth || !step->node.HasInput(growth->input)) return kNone;
    const Slot& past = plan.slots[source_of(step->inputs[growth->input])];
    return past.name == input && past.type.has_rank()
               ? NormalizeAxis(growth->axis, past.type.rank())
               : kNone;
  };
  std::vector<int> axes;
  size_t output = plan.outputs.size() - state.size();
  for (const auto& [input, name] : state)
    axes.push_back(axis_of(input, source_of(plan.outputs[output++])));
  return axes;
}

Tensor FirstPositions(const Tensor& cache, int axis, int outermost, int64_t length) {
  Shape shape = cache.shape();
  shape[axis] = length;
  if (axis == outermost)
    return Tensor::View(cache.type(), shape, const_cast<std::byte*>(cache.bytes()), cache.owner());
  Tensor result(cache.type(), shape);
  CopyStrided(cache, 0, shape, BroadcastStrides(cache.shape(), cache.rank()), result);
  return result;
}

Tensor WithOutermost(const Tensor& cache, int old_axis, int new_axis) {
  if (old_axis >= 0 && new_axis >= 0)
    return WithOutermost(WithOutermost(cache, old_axis, -1), -1, new_axis);
  const AxisSplit split(cache.shape(), std::max(old_axis, new_axis));
  Tensor result(cache.type(), cache.shape());
  for (int64_t row = 0; row * split.inner < cache.size(); ++row) {
    const int64_t moved = row % split.length * split.outer + row / split.length;
    CopyElements(cache, (old_axis < 0 ? row : moved) * split.inner, result,
                 (old_axis < 0 ? moved : row) * split.inner, split.inner);
  }
  return result;
}

}  // namespace sard::runtime
