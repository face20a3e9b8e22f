#include "runtime/state.h"

#include <algorithm>

#include "base/format.h"
#include "ir/graph_walk.h"
#include "tensor/convert.h"
#include "tensor/index.h"

namespace sard::runtime {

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
