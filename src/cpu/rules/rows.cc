// Computing only the rows that are read. A language model's caller reads the scores of the last
// position, and a classifier reads the first. Their Slice or Gather moves back through whatever
// works row by row, to before the products that it spares.
#include <algorithm>
#include <deque>
#include <ranges>

#include "cpu/rules/rules.h"
#include "ops/cast.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "passes/edit/axis_flow.h"

namespace sard::cpu {
namespace {

constexpr int kWhole = -1;

// The axis along which the node chooses some of its input's rows.
std::optional<int> ChosenAxis(const GraphView& graph, const Node& node) {
  const auto gather = graph.Match<ops::Gather>(&node);
  const auto slice = graph.Match<ops::Slice>(&node);
  if (!gather && !slice) return std::nullopt;
  const ValueType &all = graph.Type(node.inputs[0]), &some = graph.Type(node.outputs[0]);
  if (!all.has_rank() || !some.has_rank()) return std::nullopt;
  if (gather) {
    const int axis = NormalizeAxis(gather->axis, all.rank());
    const ValueType& indices = graph.Type(gather.input(1));
    if (!indices.has_rank() || indices.rank() > 1 || all.dim(axis).Is(1)) return std::nullopt;
    const Dim count = Product(indices.dims());
    const bool fewer = count.Is(1) || SurelyLessEqual(count + 1, all.dim(axis));
    return fewer ? std::optional(axis) : std::nullopt;
  }
  const auto axes = passes::ListOf(graph, node, 3, slice->axes, {0});
  const bool has_one_start =
      slice->starts ? slice->starts->size() == 1 : graph.Type(slice.input(1)).dims() == Dims{1};
  if (!axes || axes->size() != 1 || !has_one_start) return std::nullopt;
  const int axis = NormalizeAxis(axes->front(), all.rank());
  return all.dim(axis) != some.dim(axis) ? std::optional(axis) : std::nullopt;
}

// Makes the same choice as `chooser` along an axis of another value. The axis stays.
std::string AddChoice(Patch& patch, const GraphView& graph, const Node& chooser,
                      const std::string& value, int axis) {
  const auto slice = graph.Match<ops::Slice>(&chooser);
  if (!slice) {
    const std::string indices = AddNewest(patch, "Reshape", {chooser.inputs[1], patch.Ints({-1})});
    return AddNewest(patch, "Gather", {value, indices}, {Attribute("axis", axis)});
  }
  if (slice->starts && slice->ends) {
    return AddNewest(
        patch, "Slice",
        {value, patch.Ints(*slice->starts), patch.Ints(*slice->ends), patch.Ints({axis})});
  }
  std::vector<std::string> inputs = chooser.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), 4));
  inputs[0] = value;
  inputs[3] =
      patch.Constant(Tensor::Of<int64_t>({1}, {axis}, graph.Type(inputs[1]).element_type()));
  return AddNewest(patch, "Slice", std::move(inputs));
}

// For each input, the axis from which some rows give those of `output` along `axis`, or kWhole.
// Nothing if the node does not work row by row.
std::optional<std::vector<int>> InputAxes(const GraphView& graph, const Node& node,
                                          const std::string& output, int axis) {
  std::vector<int> axes(node.inputs.size(), kWhole);
  const ValueType& result = graph.Type(output);
  if (graph.Match<FusedGemm>(&node)) {
    if (axis == result.rank() - 1 || node.HasInput(FusedGemm::kAddend)) return std::nullopt;
    axes[FusedGemm::kX] = axis;
    return axes;
  }
  const passes::AxisFlow flow(node, graph);
  // None of these has an attribute or an input that counts the rows.
  if (!flow.Is<ops::Unary, ops::Binary, ops::Variadic, ops::Clip, ops::Where, ops::Cast,
               ops::Softmax, ops::LayerNormalization, ops::RMSNormalization, ops::LpNormalization,
               ops::Reduce, ops::Concat, ops::Split, ops::Transpose, ops::Squeeze,
               ops::Unsqueeze>()) {
    return std::nullopt;
  }
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (!node.HasInput(i)) continue;
    const ValueType& type = graph.Type(node.inputs[i]);
    if (!type.has_rank()) return std::nullopt;
    for (int own = 0; own < type.rank(); ++own) {
      if (flow.OutputAxis(i, own) != axis || type.dim(own).Is(1)) continue;
      if (type.dim(own) != result.dim(axis)) return std::nullopt;  // A run may broadcast it.
      axes[i] = own;
    }
    // The flow does not follow a normalisation's scale and bias, which may differ between rows.
    const bool normalises = flow.Is<ops::LayerNormalization, ops::RMSNormalization>();
    if (normalises && i > 0 && type.rank() >= result.rank() - axis) return std::nullopt;
  }
  const bool reads_rows = std::ranges::any_of(axes, [](int own) { return own != kWhole; });
  return reads_rows ? std::optional(axes) : std::nullopt;
}

struct RowNode {
  const Node* node;
  std::vector<int> axes;  // As InputAxes gives them.
};

// The nodes of whose results only the chosen rows are read, each before those that it reads from.
std::deque<RowNode> NodesBehind(const GraphView& graph, const std::string& start, int start_axis) {
  struct Demand {
    int axis;
    size_t uses = 0;
  };
  StringMap<Demand> demands;
  std::deque<RowNode> found;
  const auto demand = [&](const std::string& value, int axis) {
    Demand& known = demands.try_emplace(value, Demand{axis}).first->second;
    const Node* node = graph.Producer(value);
    if (known.axis != axis || ++known.uses < graph.Readers(value).size() || !node) return;
    for (const std::string& output : node->outputs) {
      const size_t uses = output.empty() ? 0 : graph.Readers(output).size();
      const Demand other = demands.contains(output) ? demands.at(output) : Demand{axis};
      if (graph.IsOutput(output) || other.axis != axis || other.uses != uses) return;
    }
    if (auto axes = InputAxes(graph, *node, value, axis)) found.push_back({node, *std::move(axes)});
  };
  demand(start, start_axis);
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const RowNode& reader = found[next];
    for (size_t i = 0; i < reader.axes.size(); ++i) {
      if (reader.axes[i] != kWhole) demand(reader.node->inputs[i], reader.axes[i]);
    }
  }
  return found;
}

std::optional<Patch> ChooseRowsEarly(const GraphView& graph, const Node& root) {
  const std::optional<int> axis = ChosenAxis(graph, root);
  if (!axis) return std::nullopt;
  Patch patch("compute only the rows that are read");
  StringMap<std::string> narrowed;
  const std::deque<RowNode> nodes = NodesBehind(graph, root.inputs[0], *axis);
  for (const auto& [node, axes] : std::views::reverse(nodes)) {
    // What comes before the first product is cheap, and may yet join the epilogue of another node.
    const auto is_narrowed = [&](const std::string& value) { return narrowed.contains(value); };
    if (!graph.Match<FusedGemm>(node) && std::ranges::none_of(node->inputs, is_narrowed)) continue;
    Node copy = *node;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] == kWhole) continue;
      std::string& input = copy.inputs[i];
      input = is_narrowed(input) ? narrowed[input] : AddChoice(patch, graph, root, input, axes[i]);
    }
    const std::vector<std::string> outputs =
        patch.AddNode(std::move(copy), static_cast<int>(node->outputs.size()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node->HasOutput(i)) narrowed[node->outputs[i]] = outputs[i];
    }
  }
  if (!narrowed.contains(root.inputs[0])) return std::nullopt;
  std::string rows = narrowed[root.inputs[0]];
  if (graph.Type(root.outputs[0]).rank() < graph.Type(root.inputs[0]).rank())
    rows = AddNewest(patch, "Squeeze", {rows, patch.Ints({*axis})});
  patch.Replace(root.outputs[0], rows);
  return patch;
}

}  // namespace

void AddRowRule(passes::Rules& rules) { rules.emplace_back(ChooseRowsEarly); }

}  // namespace sard::cpu
