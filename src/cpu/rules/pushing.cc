// Pushing the turn back to ONNX's layout through the nodes that name axes.
#include <algorithm>
#include <numeric>

#include "cpu/operators/layout.h"
#include "cpu/rules/layout.h"
#include "ops/normalization.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/softmax.h"

namespace sard::cpu {
namespace {

using Ints = std::vector<int64_t>;

// Builds the patch that does a node's work on its channels-last source. Each overload of Push
// returns whether it could.
class Pusher {
 public:
  Pusher(const GraphView& graph, const Node& root, const std::string& source)
      : graph_(graph), root_(root), source_(source), rank_(graph.Type(root.inputs[0]).rank()) {}

  template <class... Ops>
  std::optional<Patch> PushAnyOf() {
    const ops::Operator& op = *graph_.OperatorOf(root_);
    if (((op.As<Ops>() && Push(*op.As<Ops>())) || ...)) return std::move(patch_);
    return std::nullopt;
  }

 private:
  bool TurnBack(const std::string& y) {
    ReplaceTurnedBack(patch_, root_.outputs[0], y);
    return true;
  }
  bool Replace(const std::string& y) {
    patch_.Replace(root_.outputs[0], y);
    return true;
  }
  Ints Turned(Ints axes) const {
    for (int64_t& axis : axes) axis = TurnedAxis(axis, rank_);
    return axes;
  }
  std::vector<std::string> Inputs(size_t at_least = 0) const {
    std::vector<std::string> inputs = root_.inputs;
    inputs.resize(std::max(inputs.size(), at_least));
    inputs[0] = source_;
    return inputs;
  }
  const Dims& InputDims() const { return graph_.Type(root_.inputs[0]).dims(); }
  bool IsChannelAxis(int64_t axis) const { return NormalizeAxis(axis, rank_) == 1; }

  bool Push(ops::Reduce reduce) {
    const auto axes = passes::ListOf(graph_, root_, 1, std::nullopt, reduce.axes);
    if (!axes || axes->empty()) return false;
    reduce.axes = Turned(*axes);
    // Without its reduced axes, the result is the same in both layouts unless the channels and a
    // spatial axis are both left.
    const auto count = [&](int64_t first, int64_t last) {
      int found = 0;
      for (int64_t axis = first; axis < last; ++axis)
        found += std::find(reduce.axes.begin(), reduce.axes.end(), axis) != reduce.axes.end();
      return found;
    };
    const bool keepdims = reduce.keepdims;
    if (!keepdims && count(1, rank_ - 1) < rank_ - 2 && count(rank_ - 1, rank_) == 0) return false;
    const std::string y = Emit(patch_, "Reduce", std::move(reduce), {source_});
    return keepdims ? TurnBack(y) : Replace(y);
  }

  bool Push(const ops::ArgReduce& op) {
    if (!IsChannelAxis(op.axis)) return false;
    const std::string y = AddNewest(
        patch_, root_.op_type, {source_},
        {{"axis", -1}, {"keepdims", 0}, {"select_last_index", op.select_last_index ? 1 : 0}});
    return Replace(op.keepdims ? AddNewest(patch_, "Unsqueeze", {y, patch_.Ints({1})}) : y);
  }

  bool Push(const ops::Softmax& op) {
    if (op.flattens || !IsChannelAxis(op.axis)) return false;
    return TurnBack(AddNewest(patch_, root_.op_type, {source_}));
  }

  bool Push(ops::Resize resize) {
    // A result that leaves the graph is usually large, so it is cheaper to turn before enlarging.
    if (graph_.IsOutput(root_.outputs[0])) return false;
    resize.axes = resize.axes.empty() ? ToChannelsFirst(rank_) : Turned(resize.axes);
    return TurnBack(Emit(patch_, "Resize", std::move(resize), Inputs()));
  }

  bool Push(ops::Split split) {
    split.axis = TurnedAxis(split.axis, rank_);
    const std::vector<std::string> parts = patch_.AddNode(
        NodeOf("Split", std::move(split), Inputs()), static_cast<int>(root_.outputs.size()));
    for (size_t i = 0; i < parts.size(); ++i) ReplaceTurnedBack(patch_, root_.outputs[i], parts[i]);
    return true;
  }

  bool Push(const ops::Slice& slice) {
    std::vector<std::string> inputs = Inputs(4);
    if (slice.starts && slice.ends) {
      inputs[1] = patch_.Ints(*slice.starts);
      inputs[2] = patch_.Ints(*slice.ends);
    }
    const ValueType& starts =
        slice.starts ? ValueType(kInt64, {std::ssize(*slice.starts)}) : graph_.Type(inputs[1]);
    if (starts.rank() != 1 || !starts.dim(0).is_number() || starts.dim(0).number() > rank_)
      return false;
    Ints first_axes(starts.dim(0).number());
    std::iota(first_axes.begin(), first_axes.end(), 0);
    const auto axes = passes::ListOf(graph_, root_, 3, slice.axes, first_axes);
    if (!axes) return false;
    inputs[3] =
        patch_.Constant(Tensor::Of({std::ssize(*axes)}, Turned(*axes), starts.element_type()));
    return TurnBack(AddNewest(patch_, "Slice", std::move(inputs)));
  }

  bool Push(const ops::Pad& pad) {
    constexpr const char* kModes[] = {"constant", "reflect", "edge", "wrap"};
    std::vector<std::string> inputs = Inputs(4);
    if (pad.pads) {
      inputs[1] = patch_.Ints(*pad.pads);
      inputs[2] = patch_.Scalar(pad.value, kFloat32);
    }
    const auto axes = root_.HasInput(3) ? graph_.Ints(inputs[3]) : std::nullopt;
    if (root_.HasInput(3) && !axes) return false;
    inputs[3] = patch_.Ints(axes ? Turned(*axes) : ToChannelsFirst(rank_));
    return TurnBack(AddNewest(patch_, "Pad", std::move(inputs),
                              {{"mode", kModes[static_cast<int>(pad.mode)]}}));
  }

  bool Push(const ops::Transpose& transpose) {
    Ints perm;
    for (int axis = 0; axis < rank_; ++axis)
      perm.push_back(TurnedAxis(transpose.SourceAxis(axis, rank_), rank_));
    if (std::is_sorted(perm.begin(), perm.end())) return Replace(source_);
    return Replace(Emit(patch_, "Transpose", ops::Transpose{perm}, {source_}));
  }

  bool Push(const ops::ShapeOf& shape) {
    const auto [first, last] = shape.Range(rank_);
    Ints axes;
    for (int axis = first; axis < last; ++axis) axes.push_back(TurnedAxis(axis, rank_));
    return Replace(
        AddNewest(patch_, "Gather", {AddNewest(patch_, "Shape", {source_}), patch_.Ints(axes)}));
  }

  // Takes a shuffle in ONNX's layout.
  std::string AddShuffle(const Shuffle& given) {
    std::vector<int> by_source(given.parts.size());
    std::iota(by_source.begin(), by_source.end(), 0);
    const auto move_channels_last = [&](std::vector<int>& indices, int Shuffle::Part::* axis) {
      const auto after = [&](int limit) {
        return std::find_if(indices.begin(), indices.end(),
                            [&](int index) { return given.parts[index].*axis > limit; });
      };
      std::rotate(after(0), after(1), indices.end());
    };
    Shuffle turned = {.order = given.order};
    move_channels_last(by_source, &Shuffle::Part::from);
    move_channels_last(turned.order, &Shuffle::Part::to);
    for (const int index : by_source) {
      const auto& [from, to, size] = given.parts[index];
      turned.parts.push_back({static_cast<int>(TurnedAxis(from, rank_)),
                              static_cast<int>(TurnedAxis(to, rank_)), size});
    }
    for (int& index : turned.order)
      index = static_cast<int>(std::find(by_source.begin(), by_source.end(), index) -
                               by_source.begin());
    return Emit(patch_, "Shuffle", std::move(turned), {source_});
  }

  bool Push(const ops::DepthToSpace& op) {
    const int64_t b = op.block, rest = Shuffle::kRest;
    Shuffle shuffle = {
        {{0, 0, rest}, {1, 1, rest}, {1, 2, b}, {1, 3, b}, {2, 2, rest}, {3, 3, rest}},
        {0, 1, 4, 2, 5, 3}};
    if (!op.channel_first) {
      std::rotate(&shuffle.parts[1], &shuffle.parts[2], &shuffle.parts[4]);
      shuffle.order = {0, 3, 4, 1, 5, 2};
    }
    return TurnBack(AddShuffle(shuffle));
  }

  bool Push(const ops::SpaceToDepth& op) {
    const int64_t b = op.block, rest = Shuffle::kRest;
    return TurnBack(
        AddShuffle({{{0, 0, rest}, {1, 1, rest}, {2, 2, rest}, {2, 1, b}, {3, 3, rest}, {3, 1, b}},
                    op.channel_first ? std::vector<int>{0, 1, 3, 5, 2, 4}
                                     : std::vector<int>{0, 3, 5, 1, 2, 4}}));
  }

  // For each of `parts`, the axis of `whole` that it is a part of. Empty if they do not line up.
  static std::vector<int> Owners(const Dims& whole, const Dims& parts) {
    std::vector<int> owners;
    for (int axis = 0; axis < std::ssize(whole); ++axis) {
      Dim size = 1;
      do {
        if (owners.size() == parts.size()) return {};
        size = size * parts[owners.size()];
        owners.push_back(axis);
      } while (size != whole[axis]);
    }
    while (owners.size() < parts.size() && parts[owners.size()].Is(1))
      owners.push_back(owners.back());
    return owners.size() == parts.size() ? owners : std::vector<int>();
  }

  // The root splits axes, a Transpose reorders the parts, and another Reshape joins them.
  bool PushShuffle() {
    const auto transpose = graph_.Match<ops::Transpose>(graph_.OnlyReader(root_.outputs[0]));
    const auto join =
        graph_.Match<ops::Reshape>(transpose ? graph_.OnlyReader(transpose.output()) : nullptr);
    if (!join || graph_.Type(join.output()).rank() != rank_) return false;
    const Dims& sizes = graph_.Type(root_.outputs[0]).dims();
    const std::vector<int> from = Owners(InputDims(), sizes),
                           to = Owners(graph_.Type(join.output()).dims(),
                                       graph_.Type(transpose.output()).dims());
    if (from.empty() || to.size() != from.size()) return false;
    const int count = static_cast<int>(sizes.size());
    Shuffle shuffle;
    std::vector<int> open(rank_);
    for (int i = 0; i < count; ++i) {
      if (sizes[i].Is(0) || (!sizes[i].is_number() && open[from[i]]++ > 0)) return false;
      shuffle.parts.push_back(
          {from[i], 0, sizes[i].is_number() ? sizes[i].number() : Shuffle::kRest});
      shuffle.order.push_back(transpose->SourceAxis(i, count));
    }
    for (int i = 0; i < count; ++i) {
      if (open[from[i]]++ == 0) shuffle.parts[i].size = Shuffle::kRest;
      shuffle.parts[shuffle.order[i]].to = to[i];
    }
    ReplaceTurnedBack(patch_, join.output(), AddShuffle(shuffle));
    return true;
  }

  bool Push(const ops::Reshape& reshape) {
    if (PushShuffle()) return true;
    const ValueType& result = graph_.Type(root_.outputs[0]);
    if (result.rank() < 3 || result.dim(0) != InputDims()[0] || result.dim(1) != InputDims()[1])
      return false;
    return TurnBack(Emit(patch_, "Reshape", TurnedReshape{{reshape}}, Inputs()));
  }

  // Adding or dropping spatial axes, as when a signal is treated as an image.
  bool PushUnitAxes(const ops::IntsAttribute& attribute) {
    const int rank = graph_.Type(root_.outputs[0]).rank();
    auto axes = passes::ListOf(graph_, root_, 1, attribute);
    if (rank < 3 || !axes || axes->empty()) return false;
    for (int64_t& axis : *axes) {
      axis = NormalizeAxis(axis, std::max(rank, rank_)) - 1;
      if (axis < 1) return false;
    }
    return TurnBack(AddNewest(patch_, root_.op_type, {source_, patch_.Ints(*axes)}));
  }
  bool Push(const ops::Squeeze& op) { return PushUnitAxes(op.axes); }
  bool Push(const ops::Unsqueeze& op) { return PushUnitAxes(op.axes); }

  // Inputs 1 and 2 are a scale and a bias, for each channel or else for each pixel.
  bool Normalize(const GroupMoments& op, bool per_channel) {
    const auto parameter = [&](size_t input, double neutral) -> std::string {
      if (!root_.HasInput(input) || passes::UniformValue(graph_, root_.inputs[input]) == neutral)
        return "";
      return per_channel ? root_.inputs[input] : Turn(patch_, graph_, root_.inputs[input], rank_);
    };
    const std::string scale = parameter(1, 1), bias = parameter(2, 0);
    std::vector<std::string> moments = patch_.AddNode(NodeOf("Moments", op, {source_}), 2);
    if (!scale.empty() && per_channel) moments[1] = AddNewest(patch_, "Mul", {moments[1], scale});
    std::string y =
        AddNewest(patch_, "Mul", {AddNewest(patch_, "Sub", {source_, moments[0]}), moments[1]});
    if (!scale.empty() && !per_channel) y = AddNewest(patch_, "Mul", {y, scale});
    return TurnBack(bias.empty() ? y : AddNewest(patch_, "Add", {y, bias}));
  }
  bool Push(const ops::InstanceNormalization& op) { return Normalize({1, op.epsilon}, true); }
  bool Push(const ops::GroupNormalization& op) {
    const Dim& channels = InputDims()[1];
    return op.per_channel && channels.is_number() && channels.number() > 0 &&
           Normalize({channels.number() / op.num_groups, op.epsilon}, true);
  }
  bool Push(const ops::LayerNormalization& op) {
    const auto has_rank = [&](const std::string& input) {
      return input.empty() || graph_.Type(input).has_rank();
    };
    return NormalizeAxis(op.axis, rank_) == 2 && root_.outputs.size() == 1 &&
           std::all_of(root_.inputs.begin(), root_.inputs.end(), has_rank) &&
           Normalize({1, op.epsilon}, false);
  }

  const GraphView& graph_;
  const Node& root_;
  const std::string& source_;
  const int rank_;
  Patch patch_{"read channels-last"};
};

std::optional<Patch> PushThroughAxes(const GraphView& graph, const Node& root) {
  if (!root.HasInput(0) || !graph.OperatorOf(root)) return std::nullopt;
  const auto turn = graph.ProducerAs<ChannelsFirst>(root.inputs[0]);
  if (!turn || !IsFloat32(graph, turn.output()) || graph.Type(turn.output()).rank() < 3)
    return std::nullopt;
  using namespace ops;  // NOLINT(google-build-using-namespace)
  return Pusher(graph, root, turn.input(0))
      .PushAnyOf<Reduce, ArgReduce, Softmax, Resize, Split, Slice, Pad, Transpose, ShapeOf,
                 DepthToSpace, SpaceToDepth, Reshape, Squeeze, Unsqueeze, InstanceNormalization,
                 GroupNormalization, LayerNormalization>();
}

}  // namespace

void AddPushingRules(passes::Rules& rules) { rules.emplace_back(PushThroughAxes); }

}  // namespace sard::cpu
