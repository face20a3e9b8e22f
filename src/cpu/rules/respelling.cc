// Saying a node in other operators, whose kernels are faster.
#include <algorithm>
#include <utility>

#include "cpu/rules/rules.h"
#include "ops/ml_features.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace sard::cpu {
namespace {

using Fn = ops::Reduce::Fn;

std::string AddReduction(Patch& patch, Fn fn, const std::string& x, std::vector<int64_t> axes,
                         bool keepdims) {
  return Emit(patch, "Reduce", ops::Reduce{fn, std::move(axes), keepdims, false}, {x});
}

// The kernel has no norms, and takes one run of neighbouring axes.
std::optional<Patch> SplitReduction(const GraphView& graph, const Node& root) {
  const auto reduce = graph.Match<ops::Reduce>(&root);
  if (!reduce || !IsFloat32(graph, reduce.input(0)) || !graph.Type(reduce.input(0)).has_rank() ||
      reduce->fn == Fn::kProd || reduce->fn == Fn::kLogSum || reduce->fn == Fn::kLogSumExp) {
    return std::nullopt;
  }
  const int rank = graph.Type(reduce.input(0)).rank();
  const auto given = passes::ListOf(graph, root, 1, std::nullopt, reduce->axes);
  if (!given || (given->empty() && reduce->noop_with_empty_axes)) return std::nullopt;
  std::vector<bool> reduced(rank, given->empty());
  for (const int64_t axis : *given) reduced[NormalizeAxis(axis, rank)] = true;
  // From the back, so that dropping axes renumbers none that are still to come.
  std::vector<std::vector<int64_t>> runs;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!reduced[axis]) continue;
    if (axis == rank - 1 || !reduced[axis + 1]) runs.emplace_back();
    runs.back().push_back(axis);
  }
  const bool is_norm = reduce->fn == Fn::kL1 || reduce->fn == Fn::kL2;
  if (runs.size() < (is_norm ? 1 : 2)) return std::nullopt;
  Patch patch("reduce in steps");
  std::string y =
      reduce->fn == Fn::kL1 ? AddNewest(patch, "Abs", {reduce.input(0)}) : reduce.input(0);
  Fn fn = reduce->fn == Fn::kL1 ? Fn::kSum : reduce->fn == Fn::kL2 ? Fn::kSumSquare : reduce->fn;
  for (std::vector<int64_t>& run : runs) {
    y = AddReduction(patch, fn, y, std::move(run), reduce->keepdims);
    if (fn == Fn::kSumSquare) fn = Fn::kSum;
  }
  patch.Replace(root.outputs[0], reduce->fn == Fn::kL2 ? AddNewest(patch, "Sqrt", {y}) : y);
  return patch;
}

std::optional<Patch> ArithmeticForScaler(const GraphView& graph, const Node& root) {
  const auto scaler = graph.Match<ops::Scaler>(&root);
  if (!scaler || !IsFloat32(graph, scaler.input(0)) || graph.Type(scaler.input(0)).rank() < 1)
    return std::nullopt;
  Patch patch("scale by arithmetic");
  std::string y = scaler.input(0);
  for (const auto& [op_type, numbers] :
       {std::pair("Sub", scaler->offsets), {"Mul", scaler->scales}}) {
    if (numbers.size() != 1 && !graph.Type(scaler.input(0)).dim(-1).Is(std::ssize(numbers)))
      return std::nullopt;
    y = AddNewest(patch, op_type, {y, patch.Constant(Tensor::Of({std::ssize(numbers)}, numbers))});
  }
  patch.Replace(root.outputs[0], y);
  return patch;
}

// Joining slices of one tensor, as torch.roll does, copies each element twice.
std::optional<Patch> GatherForSlices(const GraphView& graph, const Node& root) {
  constexpr int64_t kShortestRow = 16, kMostIndices = 4096;
  const auto concat = graph.Match<ops::Concat>(&root);
  const auto first =
      concat ? graph.SoleProducerAs<ops::Slice>(concat.input(0)) : passes::Matched<ops::Slice>();
  if (!first || !graph.Type(first.input(0)).has_rank()) return std::nullopt;
  const ValueType& source = graph.Type(first.input(0));
  const int rank = source.rank(), axis = NormalizeAxis(concat->axis, rank);
  if (!source.dim(axis).is_number() ||
      Product(source.dims(), axis + 1, rank).LowerBound() < kShortestRow)
    return std::nullopt;
  const int64_t length = source.dim(axis).number();
  std::vector<int64_t> indices;
  for (const std::string& input : root.inputs) {
    const auto slice = graph.SoleProducerAs<ops::Slice>(input);
    if (!slice || slice.input(0) != first.input(0) || graph.Type(input).rank() != rank)
      return std::nullopt;
    const auto starts = passes::ListOf(graph, *slice.node, 1, slice->starts),
               axes = passes::ListOf(graph, *slice.node, 3, slice->axes, {0}),
               steps = passes::ListOf(graph, *slice.node, 4, {}, {1});
    const Dim& count = graph.Type(input).dim(axis);
    if (!starts || starts->size() != 1 || !axes || NormalizeAxis(axes->at(0), rank) != axis ||
        !steps || steps->at(0) != 1 || !count.is_number() ||
        count.number() > kMostIndices - std::ssize(indices)) {
      return std::nullopt;
    }
    const int64_t start = std::max<int64_t>(starts->at(0) + (starts->at(0) < 0 ? length : 0), 0);
    for (int64_t i = 0; i < count.number(); ++i) indices.push_back(start + i);
  }
  Patch patch("gather slices");
  patch.Replace(root.outputs[0], AddNewest(patch, "Gather", {first.input(0), patch.Ints(indices)},
                                           {{"axis", axis}}));
  return patch;
}

// One that moves only axes of size 1 moves no data.
std::optional<Patch> ReshapeForTranspose(const GraphView& graph, const Node& root) {
  const auto transpose = graph.Match<ops::Transpose>(&root);
  if (!transpose && !graph.Match<ChannelsFirst>(&root)) return std::nullopt;
  const ValueType& input = graph.Type(root.inputs[0]);
  const int rank = input.rank();
  if (rank < (transpose ? 1 : 3)) return std::nullopt;
  const ops::Transpose op = transpose ? *transpose.op : ops::Transpose{ToChannelsFirst(rank)};
  for (int axis = 0, last = -1; axis < rank; ++axis) {
    const int source = op.SourceAxis(axis, rank);
    if (!input.dim(source).Is(1) && source < std::exchange(last, source)) return std::nullopt;
  }
  const auto target = passes::ConstantTarget(graph, root, input);
  if (!target) return std::nullopt;
  Patch patch("transpose by reshaping");
  patch.Replace(root.outputs[0],
                AddNewest(patch, "Reshape", {root.inputs[0], patch.Ints(*target)}));
  return patch;
}

}  // namespace

void AddRespellingRules(passes::Rules& rules) {
  rules.insert(rules.end(),
               {SplitReduction, ArithmeticForScaler, GatherForSlices, ReshapeForTranspose});
}

}  // namespace sard::cpu
