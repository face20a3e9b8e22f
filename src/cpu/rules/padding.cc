// Skipping what a mask hides. Attention stops at the last key that its mask lets through. If the
// outputs read only the first position, as a classifier's do, the padded positions then reach
// nothing, and the products skip them too. That spreads back from the last layer, a node at a time.
#include <algorithm>

#include "cpu/operators/attention.h"
#include "cpu/rules/rules.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reshape.h"
#include "passes/edit/axis_flow.h"

namespace sard::cpu {
namespace {

// A second mask could hide the very keys that this one lets through.
bool HasOneHidingMask(const FusedAttention& op) {
  const auto is_mask = [](const ScoreStep& step) { return step.kind != ScoreStep::kCap; };
  if (std::ranges::count_if(op.steps, is_mask) != 1 || !is_mask(op.steps.back())) return false;
  const ScoreStep& step = op.steps.back();
  return step.heads_for_each == 0 &&
         (step.kind == ScoreStep::kCombine ? step.arithmetic == simd::Arithmetic::kAdd
                                           : step.number <= KeyEnds::kMostHidden);
}

std::optional<Patch> StopAtLastKey(const GraphView& graph, const Node& root) {
  const auto attention = graph.Match<FusedAttention>(&root);
  if (!attention || attention->has_key_ends || !HasOneHidingMask(*attention.op))
    return std::nullopt;
  const std::string& mask = root.inputs.back();
  const ScoreStep& step = attention->steps.back();
  Patch patch("skip the keys that a mask hides");
  std::vector<std::string> inputs = root.inputs;
  const std::span readers = graph.Readers(mask);
  const auto known = std::ranges::find_if(readers, [&](const Node* reader) {
    const auto ends = graph.Match<KeyEnds>(reader);
    return ends && ends->step == step;
  });
  inputs.push_back(known != readers.end() ? (*known)->outputs[0]
                                          : Emit(patch, "KeyEnds", KeyEnds{step}, {mask}));
  FusedAttention fused = *attention.op;
  fused.has_key_ends = true;
  patch.Replace(root.outputs[0], Emit(patch, "Attention", std::move(fused), std::move(inputs)));
  return patch;
}

bool IsGemm(const GraphView& graph, const Node& node) {
  return graph.Match<FusedGemm>(&node) || graph.Match<JoinedGemm>(&node);
}

// From here on, values are [batch, positions, ...].
bool HaveSamePositions(const ValueType& a, const ValueType& b) {
  return a.rank() >= 3 && b.rank() >= 3 && a.dim(0) == b.dim(0) && a.dim(1) == b.dim(1);
}

// Whether each position of the node's one output comes from the same position of this input alone.
bool GoesByPosition(const GraphView& graph, const Node& node, int input) {
  if (node.outputs.size() != 1 || !graph.OperatorOf(node) || !IsFloat32(graph, node.outputs[0]))
    return false;
  const ValueType &x = graph.Type(node.inputs[input]), &y = graph.Type(node.outputs[0]);
  if (!HaveSamePositions(x, y)) return false;
  if (graph.Match<Chain>(&node)) return x.rank() == y.rank();
  if (passes::IsView(graph, &node)) return input == 0;
  const passes::AxisFlow flow(node, graph);
  return input == 0 && flow.Is<ops::LayerNormalization, ops::RMSNormalization>() &&
         flow.OutputAxis(0, 0) == 0 && flow.OutputAxis(0, 1) == 1;
}

bool ReadsFirstPosition(const GraphView& graph, const Node& node) {
  const std::vector<int64_t> first = {0}, one = {1};
  if (const auto gather = graph.Match<ops::Gather>(&node))
    return gather->axis == 1 && graph.Ints(gather.input(1)) == first;
  const auto slice = graph.Match<ops::Slice>(&node);
  return slice && passes::ListOf(graph, node, 1, slice->starts) == first &&
         passes::ListOf(graph, node, 2, slice->ends) == one &&
         passes::ListOf(graph, node, 3, slice->axes) == one;
}

// Finds out whether anything reads values past some KeyEnds.
class Padding {
 public:
  explicit Padding(const GraphView& graph, std::string ends = "")
      : graph_(graph), ends_(std::move(ends)) {}

  // Empty if no reader has named any.
  const std::string& ends() const { return ends_; }

  bool IsUnread(const std::string& value) {
    if (graph_.IsOutput(value) || graph_.Type(value).rank() < 3) return false;
    return std::ranges::all_of(graph_.Readers(value), [&](const Node* reader) {
      bool is_input = false;  // Rather than read by a subgraph.
      for (int i = 0; i < std::ssize(reader->inputs); ++i) {
        if (reader->inputs[i] != value) continue;
        if (--visits_left_ < 0 || !Skips(*reader, i)) return false;
        is_input = true;
      }
      return is_input;
    });
  }

 private:
  bool Skips(const Node& node, int input) {
    const ValueType& x = graph_.Type(node.inputs[input]);
    if (const auto attention = graph_.Match<FusedAttention>(&node)) {
      if (!attention->has_key_ends || input >= FusedAttention::kFirstMask) return false;
      const FusedAttention::Operand& operand = attention->operands[input];
      const ValueType& y = graph_.Type(node.outputs[0]);
      const bool is_query = input == FusedAttention::kQ;
      return operand.axes[0] == 0 && operand.axes[2] == 1 && attention->output_axes[0] == 0 &&
             y.rank() >= 3 && x.dim(0) == y.dim(0) &&
             (!is_query || (attention->skips_padding && x.dim(1) == y.dim(1))) &&
             Agrees(node.inputs.back());
    }
    if (IsGemm(graph_, node)) {
      return node.HasInput(FusedGemm::kEnds) && x.rank() == 3 &&
             HaveSamePositions(x, graph_.Type(node.outputs[0])) &&
             Agrees(node.inputs[FusedGemm::kEnds]);
    }
    if (passes::IsOperator(graph_, &node, "Shape") ||
        (input == 0 && ReadsFirstPosition(graph_, node)))
      return true;
    return GoesByPosition(graph_, node, input) && IsUnread(node.outputs[0]);
  }

  bool Agrees(const std::string& ends) {
    if (ends_.empty()) ends_ = ends;
    return ends_ == ends;
  }

  const GraphView& graph_;
  std::string ends_;
  int visits_left_ = 64;  // Keeps the search linear in the graph's size.
};

std::optional<Patch> SkipPaddedQueries(const GraphView& graph, const Node& node) {
  const auto attention = graph.Match<FusedAttention>(&node);
  if (!attention || !attention->has_key_ends || attention->skips_padding) return std::nullopt;
  const std::vector<int>& axes = attention->output_axes;
  if (axes.size() < 3 || axes[0] != 0 || axes[1] != 2 ||
      !Padding(graph, node.inputs.back()).IsUnread(node.outputs[0]))
    return std::nullopt;
  FusedAttention fused = *attention.op;
  fused.skips_padding = true;
  Patch patch("skip padded positions");
  patch.Replace(node.outputs[0], Emit(patch, "Attention", std::move(fused), node.inputs));
  return patch;
}

std::optional<Patch> SkipPaddedRows(const GraphView& graph, const Node& node) {
  if (node.HasInput(FusedGemm::kEnds) || graph.Type(node.inputs[0]).rank() != 3)
    return std::nullopt;
  Padding padding(graph);
  const auto is_unread = [&](const std::string& output) { return padding.IsUnread(output); };
  if (!std::ranges::all_of(node.outputs, is_unread) || padding.ends().empty()) return std::nullopt;
  const Node* scan = graph.Producer(padding.ends());
  if (!scan || !graph.Precedes(scan->inputs[0], node.outputs[0])) return std::nullopt;
  Node copy = node;
  copy.inputs.resize(std::max<size_t>(copy.inputs.size(), FusedGemm::kEnds + 1));
  copy.inputs[FusedGemm::kEnds] = padding.ends();
  Patch patch("skip padded positions");
  const std::vector<std::string> outputs =
      patch.AddNode(std::move(copy), static_cast<int>(node.outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) patch.Replace(node.outputs[i], outputs[i]);
  return patch;
}

// A patch brings only its neighbours up again, so this looks back through the cheap nodes between.
std::optional<Patch> SkipPadding(const GraphView& graph, const Node& root) {
  constexpr int kMostBetween = 4;
  const Node* node = &root;
  for (int i = 0; node && i <= kMostBetween; ++i, node = graph.Producer(node->inputs[0])) {
    if (IsGemm(graph, *node)) return SkipPaddedRows(graph, *node);
    if (graph.Match<FusedAttention>(node)) return SkipPaddedQueries(graph, *node);
    if (!node->HasInput(0) || graph.Type(node->inputs[0]).rank() < 3) break;
  }
  return std::nullopt;
}

}  // namespace

void AddPaddingRules(passes::Rules& rules) {
  rules.insert(rules.end(), {StopAtLastKey, SkipPadding});
}

}  // namespace sard::cpu
