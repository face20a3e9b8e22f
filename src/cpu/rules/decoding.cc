// What language models do around attention: rotary positions, and caches of keys and values.
#include <algorithm>

#include "cpu/operators/attention.h"
#include "cpu/rules/rules.h"
#include "ops/movement.h"
#include "ops/reshape.h"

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

// Whether the elements are read no more than `uses` times, and by `reader` alone.
bool IsReadOnlyBy(const GraphView& graph, const std::string& value, const Node& reader, int uses) {
  for (const Node* node : graph.Readers(value)) {
    if (!graph.Match<ops::ShapeOf>(node) && (node != &reader || --uses < 0)) return false;
  }
  return true;
}

// Whether `present` is the next run's `past`, whose elements only `writer` reads.
bool IsCache(const GraphView& graph, const CarriedValues& carried, const std::string& past,
             const std::string& present, const Node& writer) {
  const auto pair = carried.find(present);
  return pair != carried.end() && pair->second == past && IsFloat32(graph, past) &&
         !graph.IsOutput(past) && IsReadOnlyBy(graph, past, writer, 1);
}

std::optional<Patch> AppendInPlace(const GraphView& graph, const Node& root,
                                   const CarriedValues& carried) {
  const auto concat = graph.Match<ops::Concat>(&root);
  if (!concat || root.inputs.size() != 2 ||
      !IsCache(graph, carried, root.inputs[0], concat.output(), root))
    return std::nullopt;
  const int axis = NormalizeAxis(concat->axis, graph.Type(concat.output()).rank());
  for (const Node* reader : graph.Readers(concat.output())) {
    if (graph.Match<ops::ShapeOf>(reader)) continue;
    const auto attention = graph.Match<FusedAttention>(reader);
    if (!attention) return std::nullopt;
    for (int i = 0; i < std::ssize(reader->inputs); ++i) {
      if (reader->inputs[i] != concat.output()) continue;
      if (i >= FusedAttention::kFirstMask || attention->operands[i].axes[2] != axis ||
          attention->operands[i].stack_axis >= 0) {
        return std::nullopt;
      }
    }
  }
  if (!graph.Type(concat.output()).has_rank()) return std::nullopt;
  Patch patch("grow a cache in place");
  patch.Replace(concat.output(), Emit(patch, "Concat", Append{axis}, root.inputs));
  return patch;
}

// The other half of that rule. One patch cannot do both, as a mask may come from the cache's shape.
std::optional<Patch> ReadAppended(const GraphView& graph, const Node& root) {
  const auto attention = graph.Match<FusedAttention>(&root);
  for (int i = 0; attention && i < FusedAttention::kFirstMask; ++i) {
    if (attention->operands[i].is_cache || !graph.ProducerAs<Append>(root.inputs[i])) continue;
    FusedAttention fused = *attention.op;
    fused.operands[i].is_cache = true;
    Patch patch("read a cache that grows in place");
    patch.Replace(root.outputs[0], Emit(patch, "Attention", std::move(fused), root.inputs));
    return patch;
  }
  return std::nullopt;
}

template <class Op>
std::optional<Patch> CacheInPlace(const GraphView& graph, const Node& root,
                                  const CarriedValues& carried) {
  const auto attention = graph.Match<Op>(&root);
  if (!attention || !root.HasInput(Op::kPastKey) || !root.HasOutput(Op::kY)) return std::nullopt;
  std::vector<ValueType> types;
  for (const std::string& input : root.inputs)
    types.push_back(input.empty() ? ValueType() : graph.Type(input));
  if (!IsTuned(*attention.op, root, types)) return std::nullopt;
  if constexpr (std::is_same_v<Op, ops::GroupQueryAttention>) {
    if (attention->RecodesCaches() || root.outputs.size() <= Op::kPresentValue) return std::nullopt;
  }
  for (int i = 0; i < 2; ++i) {
    const std::string& present = root.outputs[Op::kPresentKey + i];
    if (!IsCache(graph, carried, root.inputs[Op::kPastKey + i], present, root) ||
        !IsReadOnlyBy(graph, present, root, 0)) {
      return std::nullopt;
    }
  }
  Patch patch("grow a cache in place");
  const std::vector<std::string> outputs =
      patch.AddNode(NodeOf("Attention", Caching<Op>{*attention.op}, root.inputs), 3);
  for (int i = 0; i < 3; ++i) patch.Replace(root.outputs[i], outputs[i]);
  return patch;
}

}  // namespace

void AddRotaryRule(passes::Rules& rules) { rules.emplace_back(FuseRotation); }

void AddCacheRules(passes::Rules& rules, const CarriedValues& carried) {
  rules.emplace_back(ReadAppended);
  for (const auto rule :
       {AppendInPlace, CacheInPlace<ops::Attention>, CacheInPlace<ops::GroupQueryAttention>}) {
    rules.emplace_back([rule, &carried](const GraphView& graph, const Node& root) {
      return rule(graph, root, carried);
    });
  }
}

}  // namespace sard::cpu
