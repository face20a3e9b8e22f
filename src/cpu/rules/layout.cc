// The layout pass. Convolutions and pools turn their input channels-last and their result back. The
// turn back is then pushed forwards through whatever does not mind, until it meets the next turn.
#include "cpu/rules/layout.h"

#include <algorithm>
#include <cmath>

#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/resize.h"

namespace sard::cpu {
namespace {

// Rules look at no more than this many readers, so that their time stays linear.
constexpr size_t kMostReaders = 16;

std::span<const Node* const> SomeReaders(const GraphView& graph, const std::string& value) {
  const std::span<const Node* const> readers = graph.Readers(value);
  return readers.last(std::min(readers.size(), kMostReaders));
}

// The rank of input 0, if it is a float image.
int ImageRank(const GraphView& graph, const Node& node) {
  const bool is_image = node.HasInput(0) && IsFloat32(graph, node.inputs[0]) &&
                        graph.Type(node.inputs[0]).rank() >= 3;
  return is_image ? graph.Type(node.inputs[0]).rank() : 0;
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

Patch LowerConv(const GraphView& graph, const Node& root, ops::Conv conv) {
  // Groups of one channel and a few maps would leave most of each vector empty, so the channel is
  // repeated for each of its maps.
  constexpr int64_t kMostRepeats = 7;
  const std::vector<int64_t>& weights = graph.Constant(root.inputs[1])->dims;
  const int64_t maps = weights[0], repeats = maps / conv.group;
  const bool depthwise = conv.group > 1 && weights[1] == 1 &&
                         (repeats == 1 || (repeats <= kMostRepeats &&
                                           graph.Type(root.inputs[0]).dim(1).Is(conv.group)));
  if (!depthwise || repeats == 1)
    return OnTurnedImage(graph, root, "Conv", FusedConv{.conv = conv, .depthwise = depthwise});
  std::vector<int64_t> channels(maps);
  for (int64_t map = 0; map < maps; ++map) channels[map] = map / repeats;
  Patch patch("repeat channels for a depthwise convolution");
  std::vector<std::string> inputs = root.inputs;
  inputs[0] =
      AddNewest(patch, "Gather",
                {Turn(patch, graph, inputs[0], ImageRank(graph, root)), patch.Ints(channels)},
                {{"axis", -1}});
  conv.group = maps;
  ReplaceTurnedBack(patch, root.outputs[0],
                    Emit(patch, "Conv", FusedConv{.conv = conv, .depthwise = true}, inputs));
  return patch;
}

std::optional<Patch> LowerWindows(const GraphView& graph, const Node& root) {
  const int rank = ImageRank(graph, root);
  if (rank == 0) return std::nullopt;
  if (const auto conv = graph.Match<ops::Conv>(&root); conv && HasConstantWeights(graph, root))
    return LowerConv(graph, root, *conv.op);
  if (const auto conv = graph.Match<ops::ConvTranspose>(&root);
      conv && HasConstantWeights(graph, root)) {
    return OnTurnedImage(graph, root, "ConvTranspose", FusedConvTranspose{{*conv.op}});
  }
  if (rank > 5) return std::nullopt;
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
    const bool fits = IsFloat32(graph, input) || graph.Type(input).element_type() == kBool;
    if (!fits || !graph.Type(input).has_rank()) return 0;
    turned |= graph.ProducerAs<ChannelsFirst>(input) && graph.Type(input).rank() == rank;
  }
  return turned && IsFloat32(graph, root.outputs[0]) ? rank : 0;
}

bool IsElementwise(const GraphView& graph, const Node* node) {
  const auto binary = graph.Match<ops::Binary>(node);
  return (binary && !binary->legacy_axis) || graph.Match<ops::Unary>(node) ||
         graph.Match<ops::Variadic>(node) || graph.Match<ops::Clip>(node) ||
         graph.Match<ops::Where>(node);
}

std::optional<Patch> PushThroughElementwise(const GraphView& graph, const Node& root) {
  const auto concat = graph.Match<ops::Concat>(&root);
  if (!concat && !IsElementwise(graph, &root)) return std::nullopt;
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

// Whether a node soon after the value would rather have it channels-last.
bool LeadsToImageWork(const GraphView& graph, const std::string& value) {
  std::vector<const std::string*> values = {&value};
  for (size_t i = 0; i < std::min(values.size(), kMostReaders); ++i) {
    for (const Node* reader : SomeReaders(graph, *values[i])) {
      if (graph.Match<ops::Conv>(reader) || graph.Match<ops::ConvTranspose>(reader) ||
          graph.Match<ops::Pool>(reader) || graph.Match<ops::GlobalPool>(reader) ||
          graph.Match<ops::Transpose>(reader) || (i == 0 && graph.Match<ops::Reduce>(reader))) {
        return true;
      }
      const bool passes_on =
          IsElementwise(graph, reader) || graph.Match<ops::Concat>(reader) ||
          graph.Match<ops::Pad>(reader) || graph.Match<ops::Slice>(reader) ||
          graph.Match<ops::Resize>(reader) || graph.Match<ops::Reshape>(reader) ||
          graph.Match<ops::Unsqueeze>(reader) || graph.Match<ops::BatchNormalization>(reader) ||
          graph.Match<ops::InstanceNormalization>(reader) ||
          graph.Match<ops::GroupNormalization>(reader);
      if (passes_on) values.push_back(reader->outputs.data());
    }
  }
  return false;
}

// A model that works channels-last between its convolutions spells the turn back itself.
std::optional<Patch> AdoptTranspose(const GraphView& graph, const Node& root) {
  const int rank = passes::IsOperator(graph, &root, "Transpose") ? ImageRank(graph, root) : 0;
  if (rank == 0 || graph.Match<ops::Transpose>(&root)->perm != ToChannelsFirst(rank) ||
      !LeadsToImageWork(graph, root.outputs[0])) {
    return std::nullopt;
  }
  Patch patch("take a Transpose as the turn back");
  ReplaceTurnedBack(patch, root.outputs[0], root.inputs[0]);
  return patch;
}

}  // namespace

std::string Turn(Patch& patch, const GraphView& graph, std::string value, int rank) {
  const ValueType& type = graph.Type(value);
  const auto turned = graph.ProducerAs<ChannelsFirst>(value);
  if (turned && type.rank() == rank) return turned.input(0);
  if (Product(type.dims()).Is(1)) return value;  // Such as a bound of Clip.
  std::vector<int64_t> perm = ToChannelsLast(rank);
  if (type.rank() < rank) {
    std::vector<int64_t> axes;
    for (int axis = 0; axis < rank - type.rank(); ++axis) axes.push_back(axis);
    value = AddNewest(patch, "Unsqueeze", {value, patch.Ints(axes)});
  } else if (const auto earlier = graph.SoleProducerAs<ops::Transpose>(value)) {
    for (int64_t& axis : perm) axis = earlier->SourceAxis(static_cast<int>(axis), rank);
    value = earlier.input(0);
    if (std::is_sorted(perm.begin(), perm.end())) return value;
  } else {
    for (const Node* reader : SomeReaders(graph, value)) {
      const auto twin = graph.Match<ops::Transpose>(reader);
      // The model's own could yet become a turn back, which on three axes it also is.
      if (twin && twin->perm == perm && !passes::IsOperator(graph, reader, "Transpose"))
        return twin.output();
    }
  }
  if (type.element_type() != kFloat32)
    return AddNewest(patch, "Transpose", {value}, {{"perm", std::move(perm)}});
  return Emit(patch, "Transpose", ops::Transpose{std::move(perm)}, {value});
}

void ReplaceTurnedBack(Patch& patch, const std::string& old_value,
                       const std::string& channels_last) {
  patch.Replace(old_value, Emit(patch, "ChannelsFirst", ChannelsFirst{}, {channels_last}));
}

int64_t TurnedAxis(int64_t axis, int rank) {
  return ToChannelsFirst(rank)[NormalizeAxis(axis, rank)];
}

void AddLayoutRules(passes::Rules& rules) {
  rules.insert(rules.end(),
               {LowerWindows, LowerGlobalPool, LowerBatchNormalization, PushThroughElementwise});
  AddPushingRules(rules);
  rules.emplace_back(AdoptTranspose);
}

}  // namespace sard::cpu
