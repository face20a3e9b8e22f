// The layout pass. Convolutions and pools turn their input channels-last and their result back. The
// turn back is then pushed forwards through whatever does not mind, until it meets the next turn.
#include <algorithm>
#include <cmath>

#include "cpu/rules/rules.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/resize.h"

namespace sard::cpu {
namespace {

// The channels-last form of a value, which broadcasts to `rank` axes.
std::string Turn(Patch& patch, const GraphView& graph, std::string value, int rank) {
  const ValueType& type = graph.Type(value);
  const auto turned = graph.ProducerAs<ChannelsFirst>(value);
  if (turned && type.rank() == rank) return turned.input(0);
  if (Product(type.dims()).Is(1)) return value;  // Such as a bound of Clip.
  if (type.rank() < rank) {
    std::vector<int64_t> axes;
    for (int axis = 0; axis < rank - type.rank(); ++axis) axes.push_back(axis);
    value = AddNewest(patch, "Unsqueeze", {value, patch.Ints(axes)});
  }
  return Emit(patch, "Transpose", ops::Transpose{ToChannelsLast(rank)}, {value});
}

void ReplaceTurnedBack(Patch& patch, const std::string& old_value,
                       const std::string& channels_last) {
  patch.Replace(old_value, Emit(patch, "ChannelsFirst", ChannelsFirst{}, {channels_last}));
}

// The rank of input 0, if it is a float image.
int ImageRank(const GraphView& graph, const Node& node) {
  const bool is_image = node.HasInput(0) && IsFloat32(graph, node.inputs[0]) &&
                        graph.Type(node.inputs[0]).rank() >= 3;
  return is_image ? graph.Type(node.inputs[0]).rank() : 0;
}

int64_t TurnedAxis(int64_t axis, int rank) {
  return ToChannelsFirst(rank)[NormalizeAxis(axis, rank)];
}

template <class Op>
Patch OnTurnedImage(const GraphView& graph, const Node& root, std::string op_type, Op op) {
  Patch patch("work channels-last");
  std::vector<std::string> inputs = root.inputs;
  inputs[0] = Turn(patch, graph, inputs[0], ImageRank(graph, root));
  ReplaceTurnedBack(patch, root.outputs[0],
                    Emit(patch, std::move(op_type), std::move(op), std::move(inputs)));
  return patch;
}

bool HasConstantWeights(const GraphView& graph, const Node& conv) {
  return Weights(graph, conv.inputs[1]) && (!conv.HasInput(2) || Weights(graph, conv.inputs[2]));
}

std::optional<Patch> LowerWindows(const GraphView& graph, const Node& root) {
  const int rank = ImageRank(graph, root);
  if (rank == 0) return std::nullopt;
  if (const auto conv = graph.Match<ops::Conv>(&root); conv && HasConstantWeights(graph, root)) {
    const ValueType& weights = graph.Type(root.inputs[1]);
    const bool depthwise =
        rank <= 4 && conv->group > 1 && weights.dim(0).Is(conv->group) && weights.dim(1).Is(1);
    return OnTurnedImage(graph, root, "Conv", FusedConv{.conv = *conv.op, .depthwise = depthwise});
  }
  if (rank > 4) return std::nullopt;
  if (const auto conv = graph.Match<ops::ConvTranspose>(&root);
      conv && conv->group == 1 && HasConstantWeights(graph, root)) {
    return OnTurnedImage(graph, root, "ConvTranspose", FusedConvTranspose{{*conv.op}});
  }
  if (const auto pool = graph.Match<ops::Pool>(&root);
      pool && pool->kind != ops::Pool::Kind::kLp && !root.HasOutput(1) && root.HasOutput(0)) {
    return OnTurnedImage(graph, root, "Pool", ChannelsLast<ops::Pool>{*pool.op});
  }
  return std::nullopt;
}

std::optional<Patch> LowerGlobalPool(const GraphView& graph, const Node& root) {
  const auto pool = graph.Match<ops::GlobalPool>(&root);
  if (!pool || pool->kind == ops::Pool::Kind::kLp || ImageRank(graph, root) == 0)
    return std::nullopt;
  ops::Reduce reduce = {
      .fn = pool->kind == ops::Pool::Kind::kMax ? ops::Reduce::Fn::kMax : ops::Reduce::Fn::kMean,
      .keepdims = true};
  for (int axis = 2; axis < ImageRank(graph, root); ++axis) reduce.axes.push_back(axis);
  Patch patch("pool by a reduction");
  patch.Replace(root.outputs[0], Emit(patch, "Reduce", std::move(reduce), root.inputs));
  return patch;
}

// One that no convolution has absorbed is a multiplication and an addition, in any layout.
std::optional<Patch> LowerBatchNormalization(const GraphView& graph, const Node& root) {
  const auto norm = graph.Match<ops::BatchNormalization>(&root);
  if (!norm || norm->training || !norm->per_channel || !IsFloat32(graph, root.inputs[0]) ||
      graph.Type(root.inputs[0]).rank() < 2) {
    return std::nullopt;
  }
  std::vector<double> parts[4];
  for (int i = 0; i < 4; ++i) {
    if (!Weights(graph, root.inputs[i + 1]) || root.HasOutput(i + 1)) return std::nullopt;
    parts[i] = graph.Constant(root.inputs[i + 1])->ToTensor().ToVector<double>();
  }
  auto& [scale, bias, mean, variance] = parts;
  for (size_t c = 0; c < scale.size(); ++c) scale[c] /= std::sqrt(variance[c] + norm->epsilon);
  Shape shape = Shape::Filled(graph.Type(root.inputs[0]).rank() - 1, 1);
  shape[0] = std::ssize(scale);
  Patch patch("spell out BatchNormalization");
  const auto constant = [&](const std::vector<double>& values) {
    return patch.Constant(Tensor::Of(shape, values, kFloat32));
  };
  const std::string centred = AddNewest(patch, "Sub", {root.inputs[0], constant(mean)});
  const std::string scaled = AddNewest(patch, "Mul", {centred, constant(scale)});
  patch.Replace(root.outputs[0], AddNewest(patch, "Add", {scaled, constant(bias)}));
  return patch;
}

// The rank of the result, if an input of that rank has just been turned back and all can be turned.
int RankToPush(const GraphView& graph, const Node& root) {
  const int rank = graph.Type(root.outputs[0]).rank();
  bool turned = false;
  for (const std::string& input : root.inputs) {
    if (input.empty()) continue;
    if (!IsFloat32(graph, input) || !graph.Type(input).has_rank()) return 0;
    turned |= graph.ProducerAs<ChannelsFirst>(input) && graph.Type(input).rank() == rank;
  }
  return turned && IsFloat32(graph, root.outputs[0]) ? rank : 0;
}

std::optional<Patch> PushThroughElementwise(const GraphView& graph, const Node& root) {
  const auto binary = graph.Match<ops::Binary>(&root);
  const auto concat = graph.Match<ops::Concat>(&root);
  if (!(binary && !binary->legacy_axis) && !concat && !graph.Match<ops::Unary>(&root) &&
      !graph.Match<ops::Variadic>(&root) && !graph.Match<ops::Clip>(&root)) {
    return std::nullopt;
  }
  const int rank = RankToPush(graph, root);
  if (rank == 0) return std::nullopt;
  Patch patch("stay channels-last");
  Node node =
      concat ? NodeOf("Concat", ops::Concat{TurnedAxis(concat->axis, rank)}, root.inputs) : root;
  for (std::string& input : node.inputs) {
    if (!input.empty()) input = Turn(patch, graph, input, rank);
  }
  ReplaceTurnedBack(patch, root.outputs[0], patch.AddNode(std::move(node))[0]);
  return patch;
}

std::optional<Patch> PushThroughReduce(const GraphView& graph, const Node& root, int rank) {
  ops::Reduce reduce = *graph.Match<ops::Reduce>(&root).op;
  const auto axes = root.HasInput(1) ? graph.Ints(root.inputs[1]) : reduce.axes;
  if (!axes || axes->empty()) return std::nullopt;
  reduce.axes.clear();
  for (const int64_t axis : *axes) reduce.axes.push_back(TurnedAxis(axis, rank));
  const bool keepdims = reduce.keepdims;
  // Without its reduced axes, the result is the same in both layouts if only the channels are left.
  const bool spatial = std::ssize(reduce.axes) == rank - 2 &&
                       std::all_of(reduce.axes.begin(), reduce.axes.end(),
                                   [&](int64_t axis) { return axis > 0 && axis < rank - 1; });
  if (!keepdims && !spatial) return std::nullopt;
  Patch patch("reduce channels-last");
  const std::string y =
      Emit(patch, "Reduce", std::move(reduce), {Turn(patch, graph, root.inputs[0], rank)});
  keepdims ? ReplaceTurnedBack(patch, root.outputs[0], y) : patch.Replace(root.outputs[0], y);
  return patch;
}

std::optional<Patch> PushThroughAxes(const GraphView& graph, const Node& root) {
  const int rank = ImageRank(graph, root);
  if (rank == 0 || !graph.ProducerAs<ChannelsFirst>(root.inputs[0])) return std::nullopt;
  const std::string& source = graph.Producer(root.inputs[0])->inputs[0];
  if (graph.Match<ops::Reduce>(&root)) return PushThroughReduce(graph, root, rank);
  // A result that leaves the graph is usually large, so it is cheaper to turn before enlarging.
  if (const auto resize = graph.Match<ops::Resize>(&root);
      resize && !graph.IsOutput(root.outputs[0])) {
    ops::Resize turned = *resize.op;
    for (int64_t& axis : turned.axes) axis = TurnedAxis(axis, rank);
    if (turned.axes.empty()) turned.axes = ToChannelsFirst(rank);
    return OnTurnedImage(graph, root, "Resize", std::move(turned));
  }
  Patch patch("read channels-last");
  if (const auto split = graph.Match<ops::Split>(&root)) {
    ops::Split turned = *split.op;
    turned.axis = TurnedAxis(turned.axis, rank);
    Node node = NodeOf("Split", std::move(turned), root.inputs);
    node.inputs[0] = source;
    const std::vector<std::string> parts =
        patch.AddNode(std::move(node), static_cast<int>(root.outputs.size()));
    for (size_t i = 0; i < parts.size(); ++i) ReplaceTurnedBack(patch, root.outputs[i], parts[i]);
  } else if (const auto transpose = graph.Match<ops::Transpose>(&root)) {
    std::vector<int64_t> perm;
    for (int axis = 0; axis < rank; ++axis)
      perm.push_back(TurnedAxis(transpose->SourceAxis(axis, rank), rank));
    const bool cancels = std::is_sorted(perm.begin(), perm.end());
    patch.Replace(root.outputs[0],
                  cancels ? source : Emit(patch, "Transpose", ops::Transpose{perm}, {source}));
  } else if (const auto shape = graph.Match<ops::ShapeOf>(&root)) {
    const auto [first, last] = shape->Range(rank);
    std::vector<int64_t> axes;
    for (int axis = first; axis < last; ++axis) axes.push_back(TurnedAxis(axis, rank));
    patch.Replace(
        root.outputs[0],
        AddNewest(patch, "Gather", {AddNewest(patch, "Shape", {source}), patch.Ints(axes)}));
  } else {
    return std::nullopt;
  }
  return patch;
}

}  // namespace

void AddLayoutRules(passes::Rules& rules) {
  rules.insert(rules.end(), {LowerWindows, LowerGlobalPool, LowerBatchNormalization,
                             PushThroughElementwise, PushThroughAxes});
}

}  // namespace sard::cpu
