// Finds attention by its meaning: a product, scaled and masked in any way that exporters spell it,
// then Softmax, then another product. Transposes and the sharing of heads become ways of reading.
#include "cpu/operators/attention.h"

#include <algorithm>
#include <cmath>

#include "cpu/rules/rules.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reshape.h"
#include "ops/softmax.h"

namespace sard::cpu {
namespace {

using passes::IsView;
using Fn = ops::Binary::Fn;
using Operand = FusedAttention::Operand;

// If the value is another times a constant number, steps back to that one.
bool PeelScale(const GraphView& graph, std::string& value, double& scale) {
  const auto binary = graph.SoleProducerAs<ops::Binary>(value);
  if (!binary || (binary->fn != Fn::kMul && binary->fn != Fn::kDiv)) return false;
  for (const auto [x, number] : OperandsOf(graph, binary.node)) {
    const std::optional<double> factor = graph.Scalar(number);
    if (!factor || !std::isnormal(*factor) || !passes::SameDims(graph.Type(value), graph.Type(x)))
      continue;
    scale *= binary->fn == Fn::kMul ? *factor : 1 / *factor;
    value = x;
    return true;
  }
  return false;
}

bool PeelTranspose(const GraphView& graph, std::string& value, Operand& operand) {
  const auto transpose = graph.ProducerAs<ops::Transpose>(value);
  if (!transpose) return false;
  const int rank = graph.Type(value).rank();
  for (int& axis : operand.axes) axis = axis < 0 ? axis : transpose->SourceAxis(axis, rank);
  if (operand.stack_axis >= 0) operand.stack_axis = transpose->SourceAxis(operand.stack_axis, rank);
  value = transpose.input(0);
  return true;
}

// Grouped queries: [batch, heads, 1, ...] is expanded along its third axis, which then joins the
// second. `value` is the expanded one, and the operand reads it as `dims`.
bool PeelExpansion(const GraphView& graph, std::string& value, const Dims& dims, Operand& operand) {
  const auto expand = graph.ProducerAs<ops::Expand>(value);
  const int heads = operand.axes[1];
  if (!expand || heads < 0 || operand.stack_axis >= 0 || operand.repeats != 1) return false;
  const Dims& wide = graph.Type(value).dims();
  Dims narrow = wide, joined = wide;
  if (wide.size() != dims.size() + 1 || !wide[heads + 1].is_number() || wide[heads + 1].Is(0))
    return false;
  narrow[heads + 1] = 1;
  joined[heads] = wide[heads] * wide[heads + 1];
  joined.erase(joined.begin() + heads + 1);
  if (graph.Type(expand.input(0)).dims() != narrow || dims != joined) return false;
  operand.repeats = wide[heads + 1].number();
  for (int& axis : operand.axes) axis += axis > heads;
  value = expand.input(0);
  return true;
}

bool PeelRepeats(const GraphView& graph, std::string& value, Operand& operand) {
  const auto reshape = graph.ProducerAs<ops::Reshape>(value);
  std::string source = reshape ? reshape.input(0) : "";
  if (!reshape || !PeelExpansion(graph, source, graph.Type(value).dims(), operand)) return false;
  value = source;
  return true;
}

// A transposition of the last two axes, for which the others are joined and then split again. The
// Reshape that joins them may have taken in that of the repeats.
bool PeelJoinedTranspose(const GraphView& graph, std::string& value, Operand& operand) {
  const auto split = graph.ProducerAs<ops::Reshape>(value);
  if (!split) return false;
  const auto transpose = graph.ProducerAs<ops::Transpose>(split.input(0));
  if (!transpose || operand.stack_axis >= 0 || transpose->perm != std::vector<int64_t>{0, 2, 1})
    return false;
  const auto join = graph.ProducerAs<ops::Reshape>(transpose.input(0));
  Dims dims = graph.Type(value).dims();
  const int last = static_cast<int>(dims.size()) - 1;
  if (!join || last < 1) return false;
  std::swap(dims[last - 1], dims[last]);
  const Dims& joined = graph.Type(join.output()).dims();
  if (joined.size() != 3 || !std::equal(dims.end() - 2, dims.end(), joined.begin() + 1))
    return false;
  Operand turned = operand;
  for (int& axis : turned.axes) axis = axis < last - 1 ? axis : 2 * last - 1 - axis;
  std::string source = join.input(0);
  if (graph.Type(source).dims() != dims && !PeelExpansion(graph, source, dims, turned))
    return false;
  operand = turned;
  value = source;
  return true;
}

// The axis of size 1 that `longer` has and `shorter` lacks, if that is all that differs.
std::optional<int> ExtraAxis(const Dims& longer, const Dims& shorter, int only = -1) {
  for (int axis = 0; longer.size() == shorter.size() + 1 && axis < std::ssize(longer); ++axis) {
    if ((only < 0 || axis == only) && longer[axis].Is(1) &&
        std::equal(longer.begin(), longer.begin() + axis, shorter.begin()) &&
        std::equal(longer.begin() + axis + 1, longer.end(), shorter.begin() + axis)) {
      return axis;
    }
  }
  return std::nullopt;
}

// Q, K and V that one product made together are taken apart by Split and Squeeze, or by Gather.
bool PeelStack(const GraphView& graph, std::string& value, Operand& operand) {
  const Node* node = graph.Producer(value);
  if (!node || operand.stack_axis >= 0 || !graph.OperatorOf(*node) || !node->HasInput(0))
    return false;
  std::string source = node->inputs[0];
  const int rank = graph.Type(source).rank();
  if (rank != graph.Type(value).rank() + 1) return false;
  if (const auto gather = graph.Match<ops::Gather>(node)) {
    const std::optional<double> index = graph.Scalar(gather.input(1));
    if (!index || *index < 0 || *index > INT32_MAX) return false;
    operand.stack_axis = NormalizeAxis(gather->axis, rank);
    operand.stack_index = static_cast<int64_t>(*index);
  } else if (const auto split = graph.ProducerAs<ops::Split>(source);
             split && IsView(graph, node)) {
    const int axis = NormalizeAxis(split->axis, rank);
    const std::vector<std::string>& parts = split.node->outputs;
    const auto is_thin = [&](const std::string& part) {
      return ExtraAxis(graph.Type(part).dims(), graph.Type(value).dims(), axis);
    };
    if (!std::all_of(parts.begin(), parts.end(), is_thin)) return false;
    operand.stack_axis = axis;
    operand.stack_index = std::find(parts.begin(), parts.end(), source) - parts.begin();
    source = split.input(0);
  } else {
    return false;
  }
  for (int& axis : operand.axes) axis += axis >= operand.stack_axis;
  value = source;
  return true;
}

// A view that only adds or drops axes of size 1.
bool PeelUnitAxes(const GraphView& graph, std::string& value, Operand& operand) {
  const Node* node = graph.Producer(value);
  if (!IsView(graph, node) || operand.stack_axis >= 0 || !graph.Type(node->inputs[0]).has_rank()) {
    return false;
  }
  const Dims &source = graph.Type(node->inputs[0]).dims(), &dims = graph.Type(value).dims();
  std::vector<int> origins;
  auto next = source.begin();
  const auto is_long = [](const Dim& dim) { return !dim.Is(1); };
  for (const Dim& dim : dims) {
    origins.push_back(-1);
    if (!is_long(dim)) continue;
    next = std::find_if(next, source.end(), is_long);
    if (next == source.end() || *next != dim) return false;
    origins.back() = static_cast<int>(next++ - source.begin());
  }
  if (std::any_of(next, source.end(), is_long)) return false;
  for (int& axis : operand.axes) axis = axis < 0 ? axis : origins[axis];
  value = node->inputs[0];
  return true;
}

// Follows an operand back as far as the kernel can read it in place, which needs its features to
// be the last axis. With `scale`, it also takes in constant factors.
bool Trace(const GraphView& graph, std::string& value, Operand& operand, double* scale) {
  std::string at = value;
  Operand reading = operand;
  double factor = scale ? *scale : 1;
  bool found = false;
  do {
    if (!graph.Type(at).has_rank()) break;
    if (reading.axes[3] < 0 || reading.axes[3] != graph.Type(at).rank() - 1) continue;
    found = true;
    value = at;
    operand = reading;
    if (scale) *scale = factor;
  } while ((scale && PeelScale(graph, at, factor)) || PeelTranspose(graph, at, reading) ||
           PeelJoinedTranspose(graph, at, reading) || PeelStack(graph, at, reading) ||
           PeelRepeats(graph, at, reading) || PeelUnitAxes(graph, at, reading));
  return found;
}

// The way back from the softmax to the product Q K', the last step first.
struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<std::pair<ScoreStep, std::string>> steps;
  bool regrouped = false;  // Whether a Reshape on the way splits or joins batch and heads.
  bool widened = false;    // Whether a mask may be larger than the scores.
};

// The ways to read a node as a step: which input is the scores, and which the mask.
struct Reading {
  ScoreStep step;
  std::string scores, mask;
};

std::vector<Reading> ReadingsOf(const GraphView& graph, const Node& node) {
  using simd::Arithmetic;
  std::vector<Reading> readings;
  const auto combines = [&](Arithmetic arithmetic) {
    for (const auto [scores, mask] : OperandsOf(graph, &node)) {
      readings.push_back({{.arithmetic = arithmetic}, scores, mask});
    }
  };
  if (const auto variadic = graph.Match<ops::Variadic>(&node)) {
    if (variadic->fn == ops::Variadic::Fn::kMax) combines(Arithmetic::kMax);
  } else if (graph.Match<ops::Where>(&node)) {
    for (int side = 1; side <= 2; ++side) {
      const std::optional<double> fill = graph.Scalar(node.inputs[3 - side]);
      if (!fill) continue;
      readings.push_back({{.kind = side == 1 ? ScoreStep::kKeep : ScoreStep::kHide,
                           .number = static_cast<float>(*fill)},
                          node.inputs[side],
                          node.inputs[0]});
    }
  } else if (passes::AsUnary(graph, &node, ops::Unary::Fn::kTanh)) {
    readings.push_back({{.kind = ScoreStep::kCap, .number = 1}, node.inputs[0]});
  }
  if (passes::AsBinary(graph, &node, Fn::kAdd)) combines(Arithmetic::kAdd);
  if (passes::AsBinary(graph, &node, Fn::kMul)) combines(Arithmetic::kMul);
  if (passes::AsBinary(graph, &node, Fn::kSub)) combines(Arithmetic::kSub);
  if (passes::AsBinary(graph, &node, Fn::kDiv)) combines(Arithmetic::kDiv);
  return readings;
}

// For a mask of scores that are regrouped as `wide`: how many heads in turn share each matrix.
std::optional<int64_t> HeadsForEach(const Dims& mask, const Dims& wide) {
  int axis = static_cast<int>(mask.size()) - 3;
  const auto beside = [&] { return wide[axis + wide.size() - mask.size()]; };
  Dim heads = 1;
  for (; axis >= 0 && mask[axis].Is(1); --axis) heads = heads * beside();
  if (axis < 0) return mask.size() > 2 ? 1 : 0;
  while (axis >= 0 && mask[axis] == beside()) --axis;
  while (axis >= 0 && mask[axis].Is(1)) --axis;
  if (axis >= 0 || !heads.is_number() || heads.Is(0)) return std::nullopt;
  return heads.number();
}

std::optional<Scores> FindScores(const GraphView& graph, const std::string& value,
                                 const ValueType& last, Scores path) {
  const ValueType& type = graph.Type(value);
  std::string bare = value;
  while (PeelScale(graph, bare, path.scale)) {
  }
  path.product = graph.SoleProducerAs<ops::MatMul>(bare).node;
  if (path.product) {
    const bool fits = !path.regrouped || (!path.widened && passes::SameDims(type, last));
    return fits ? std::optional(path) : std::nullopt;
  }
  path.scale = 1;
  const Node* node = passes::SoleProducer(graph, value);
  if (!node) return std::nullopt;
  if (IsView(graph, node)) {
    const Dims& source = graph.Type(node->inputs[0]).dims();
    if (source.size() < 2 || !std::equal(source.end() - 2, source.end(), type.dims().end() - 2) ||
        IsView(graph, graph.Producer(node->inputs[0]))) {
      return std::nullopt;
    }
    path.regrouped = true;
    return FindScores(graph, node->inputs[0], last, std::move(path));
  }
  if (std::ssize(path.steps) == FusedAttention::kMaxSteps) return std::nullopt;
  for (auto& [step, scores, mask] : ReadingsOf(graph, *node)) {
    if (graph.Type(scores).rank() != type.rank()) continue;
    if (!mask.empty() && !graph.Type(mask).has_rank()) continue;
    if (!mask.empty() && path.regrouped && !passes::SameDims(type, last)) {
      const std::optional<int64_t> heads = HeadsForEach(graph.Type(mask).dims(), type.dims());
      if (!heads) continue;
      step.heads_for_each = *heads;
    }
    Scores longer = path;
    longer.steps.emplace_back(step, mask);
    longer.widened |= !passes::SameDims(graph.Type(scores), type);
    if (auto found = FindScores(graph, scores, last, std::move(longer))) return found;
  }
  return std::nullopt;
}

// PyTorch guards against rows that are masked whole with Where(IsNaN(p), 0, p).
bool PeelNanGuard(const GraphView& graph, std::string& value) {
  const auto where = graph.SoleProducerAs<ops::Where>(value);
  if (!where || graph.Scalar(where.input(1)) != 0) return false;
  const auto test =
      passes::AsUnary(graph, passes::SoleProducer(graph, where.input(0)), ops::Unary::Fn::kIsNaN);
  if (!test || test.input(0) != where.input(2) || graph.Readers(test.input(0)).size() != 2 ||
      graph.IsOutput(test.input(0))) {
    return false;
  }
  value = test.input(0);
  return true;
}

std::optional<Patch> FuseAttention(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::MatMul>(&root) || !IsFloat32(graph, root.inputs[0])) return std::nullopt;
  FusedAttention attention;
  std::string weights = root.inputs[0];
  attention.zeroes_nan = PeelNanGuard(graph, weights);
  const auto softmax = attention.zeroes_nan ? graph.ProducerAs<ops::Softmax>(weights)
                                            : graph.SoleProducerAs<ops::Softmax>(weights);
  const int rank = graph.Type(root.outputs[0]).rank();
  if (!softmax || softmax->kind != ops::Softmax::Kind::kSoftmax || rank < 2 || rank > 4 ||
      graph.Type(weights).rank() != rank || NormalizeAxis(softmax->axis, rank) != rank - 1) {
    return std::nullopt;
  }
  std::optional<Scores> scores = FindScores(graph, softmax.input(0), graph.Type(weights), {});
  if (!scores) return std::nullopt;
  double& scale = scores->scale;

  Patch patch("fuse attention");
  std::vector<std::string> inputs = scores->product->inputs;
  inputs.push_back(root.inputs[1]);
  for (int i = 0; i < 3; ++i) {
    const int own_rank = graph.Type(inputs[i]).rank();
    if (own_rank < 2) return std::nullopt;
    Operand& operand = attention.operands[i];
    for (int axis = 0; axis < 4; ++axis) operand.axes[axis] = std::max(axis + own_rank - 4, -1);
    Operand reading = operand;
    if (i == FusedAttention::kK) std::swap(reading.axes[2], reading.axes[3]);
    if (Trace(graph, inputs[i], reading, i == FusedAttention::kV ? nullptr : &scale)) {
      operand = reading;
    } else {  // The keys were made with their positions last.
      std::vector<int64_t> perm(reading.axes.end() - own_rank, reading.axes.end());
      inputs[i] = Emit(patch, "Transpose", ops::Transpose{std::move(perm)}, {inputs[i]});
    }
  }
  std::reverse(scores->steps.begin(), scores->steps.end());
  for (const auto& [step, mask] : scores->steps) {
    attention.steps.push_back(step);
    if (!mask.empty()) inputs.push_back(mask);
  }
  attention.scale = static_cast<float>(scale);
  for (int axis = 4 - rank; axis < 4; ++axis) attention.output_axes.push_back(axis);
  patch.Replace(root.outputs[0], Emit(patch, "Attention", std::move(attention), std::move(inputs)));
  return patch;
}

std::optional<Patch> FuseOutputTranspose(const GraphView& graph, const Node& root) {
  const auto transpose = graph.Match<ops::Transpose>(&root);
  const auto attention = transpose ? graph.SoleProducerAs<FusedAttention>(root.inputs[0])
                                   : passes::Matched<FusedAttention>();
  if (!attention) return std::nullopt;
  FusedAttention fused = *attention.op;
  const int rank = static_cast<int>(fused.output_axes.size());
  for (int axis = 0; axis < rank; ++axis)
    fused.output_axes[axis] = attention->output_axes[transpose->SourceAxis(axis, rank)];
  if (fused.output_axes.back() != 3) return std::nullopt;
  Patch patch("write attention transposed");
  patch.Replace(root.outputs[0],
                Emit(patch, "Attention", std::move(fused), attention.node->inputs));
  return patch;
}

// Attention broadcasts its mask along all axes but the last, so a copy for each query is a waste.
std::optional<Patch> KeepMaskSmall(const GraphView& graph, const Node& root) {
  constexpr int kMask = ops::Attention::kMask;
  if (!graph.Match<ops::Attention>(&root) || !root.HasInput(kMask)) return std::nullopt;
  const auto expand = graph.ProducerAs<ops::Expand>(root.inputs[kMask]);
  if (!expand) return std::nullopt;
  const ValueType &small = graph.Type(expand.input(0)), &large = graph.Type(expand.output());
  if (small.rank() == 0 || large.rank() == 0 || small.dim(-1) != large.dim(-1)) return std::nullopt;
  Patch patch("broadcast the mask of Attention");
  Node copy = root;
  copy.inputs[kMask] = expand.input(0);
  int count = static_cast<int>(root.outputs.size());
  while (count > 1 && !root.HasOutput(count - 1)) --count;
  const std::vector<std::string> outputs = patch.AddNode(std::move(copy), count);
  for (int i = 0; i < count; ++i) {
    if (root.HasOutput(i)) patch.Replace(root.outputs[i], outputs[i]);
  }
  return patch;
}

}  // namespace

void AddAttentionRules(passes::Rules& rules) {
  rules.insert(rules.end(), {FuseAttention, FuseOutputTranspose, KeepMaskSmall});
}

}  // namespace sard::cpu
