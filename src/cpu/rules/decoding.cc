// Finds rotary positions as exporters spell them out.
#include <algorithm>

#include "cpu/operators/attention.h"
#include "cpu/rules/rules.h"
#include "ops/movement.h"

namespace sard::cpu {
namespace {

using Fn = ops::Binary::Fn;

// Whether `part` is that half of the last axis of `whole`.
bool IsHalf(const GraphView& graph, const std::string& part, const std::string& whole, int half) {
  const Node* node = graph.Producer(part);
  const ValueType& type = graph.Type(whole);
  if (!node || !node->HasInput(0) || node->inputs[0] != whole || type.rank() < 1) return false;
  Dims dims = graph.Type(part).dims();
  if (dims.empty() || !dims.back().is_number() || dims.back().Is(0)) return false;
  const int64_t size = dims.back().number();
  dims.back() = 2 * dims.back();
  if (dims != type.dims()) return false;
  if (graph.Match<ops::Split>(node))
    return node->outputs.size() == 2 && node->outputs[half] == part;
  const auto slice = graph.Match<ops::Slice>(node);
  if (!slice) return false;
  using List = std::vector<int64_t>;
  const auto starts = passes::ListOf(graph, *node, 1, slice->starts);
  return passes::ListOf(graph, *node, 4, std::nullopt, {1}) == List{1} &&
         (starts == List{half * size} || starts == List{(half - 2) * size});
}

// Whether the value is Concat(-second half of x, first half of x).
bool IsQuarterTurn(const GraphView& graph, const std::string& value, const std::string& x) {
  const auto concat = graph.SoleProducerAs<ops::Concat>(value);
  if (!concat || concat.node->inputs.size() != 2 ||
      !passes::SameDims(graph.Type(value), graph.Type(x)))
    return false;
  const auto negation =
      passes::AsUnary(graph, graph.Producer(concat.input(0)), ops::Unary::Fn::kNeg);
  return negation && IsHalf(graph, negation.input(0), x, 1) && IsHalf(graph, concat.input(1), x, 0);
}

// If the node multiplies a quarter turn of `x`, its other factor.
const std::string* SinesOf(const GraphView& graph, const Node* node, const std::string& x) {
  for (const auto [turned, sines] : OperandsOf(graph, node, Fn::kMul)) {
    if (IsQuarterTurn(graph, turned, x)) return &sines;
  }
  return nullptr;
}

std::optional<Patch> FuseRotation(const GraphView& graph, const Node& root) {
  for (const auto [plain, turned] : OperandsOf(graph, &root, Fn::kAdd)) {
    for (const auto [x, cosines] :
         OperandsOf(graph, passes::SoleProducer(graph, plain), Fn::kMul)) {
      const std::string* sines = SinesOf(graph, passes::SoleProducer(graph, turned), x);
      if (!sines || !IsFloat32(graph, x)) continue;
      const Dim& width = graph.Type(x).dim(-1);
      const auto is_as_wide = [&](const std::string& value) {
        return graph.Type(value).rank() > 0 && graph.Type(value).dim(-1) == width;
      };
      if (!is_as_wide(cosines) || !is_as_wide(*sines)) continue;
      Patch patch("fuse a rotary embedding");
      patch.Replace(root.outputs[0],
                    Emit(patch, "RotaryEmbedding", Rotate{}, {x, cosines, *sines}));
      return patch;
    }
  }
  return std::nullopt;
}

}  // namespace

void AddRotaryRule(passes::Rules& rules) { rules.emplace_back(FuseRotation); }

}  // namespace sard::cpu
