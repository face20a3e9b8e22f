// Caches of keys and values that are a session's state grow in place.
#include <algorithm>

#include "analysis/input_sizes.h"
#include "cpu/operators/attention.h"
#include "cpu/rules/narrow.h"
#include "cpu/rules/rules.h"
#include "ops/movement.h"
#include "ops/reshape.h"

namespace sard::cpu {
namespace {

// Whether the elements are read no more than `uses` times, and by `reader` alone.
bool IsReadOnlyBy(const GraphView& graph, const std::string& value, const Node* reader, int uses) {
  for (const Node* node : graph.Readers(value)) {
    if (!graph.Match<ops::ShapeOf>(node) && (node != reader || --uses < 0)) return false;
  }
  return true;
}

// If `present` is the next run's `past`, whose elements only `writer` reads: the nodes that read
// the elements of `present`. The two may lie between the Casts that take a 16-bit graph to float.
std::optional<std::vector<const Node*>> CacheReaders(const GraphView& graph,
                                                     const CarriedValues& carried, std::string past,
                                                     std::string present, const Node& writer) {
  const auto is_private = [&](const std::string& value, const Node* reader) {
    return !graph.IsOutput(value) && IsReadOnlyBy(graph, value, reader, 1);
  };
  if (!IsFloat32(graph, past) || !is_private(past, &writer)) return std::nullopt;
  std::vector<const Node*> readers;
  for (const Node* node : graph.Readers(present)) {
    if (!graph.Match<ops::ShapeOf>(node)) readers.push_back(node);
  }
  if (const Node* widening = graph.Producer(past)) {
    const auto narrowing =
        std::ranges::find_if(readers, [](const Node* node) { return IsOwnCast(*node); });
    if (!IsOwnCast(*widening) || narrowing == readers.end() || graph.IsOutput(present))
      return std::nullopt;
    past = widening->inputs[0];
    present = (*narrowing)->outputs[0];
    if (!IsHalf(graph.Type(past).element_type()) || !is_private(past, widening) ||
        !IsReadOnlyBy(graph, present, nullptr, 0) ||
        graph.Type(past).element_type() != graph.Type(present).element_type()) {
      return std::nullopt;
    }
    readers.erase(narrowing);
  }
  const auto pair = carried.find(present);
  return pair != carried.end() && pair->second == past ? std::optional(readers) : std::nullopt;
}

std::optional<Patch> AppendInPlace(const GraphView& graph, const Node& root,
                                   const CarriedValues& carried) {
  const auto concat = graph.Match<ops::Concat>(&root);
  if (!concat || root.inputs.size() != 2) return std::nullopt;
  const auto readers = CacheReaders(graph, carried, root.inputs[0], concat.output(), root);
  if (!readers) return std::nullopt;
  const int axis = NormalizeAxis(concat->axis, graph.Type(concat.output()).rank());
  for (const Node* reader : *readers) {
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
    const auto readers = CacheReaders(graph, carried, root.inputs[Op::kPastKey + i],
                                      root.outputs[Op::kPresentKey + i], root);
    if (!readers || !readers->empty()) return std::nullopt;
  }
  Patch patch("grow a cache in place");
  const std::vector<std::string> outputs =
      patch.AddNode(NodeOf("Attention", Caching<Op>{*attention.op}, root.inputs), 3);
  for (int i = 0; i < 3; ++i) patch.Replace(root.outputs[i], outputs[i]);
  return patch;
}

}  // namespace

void AddCacheRules(passes::Rules& rules, const CarriedValues& carried) {
  rules.emplace_back(ReadAppended);
  for (const auto rule :
       {AppendInPlace, CacheInPlace<ops::Attention>, CacheInPlace<ops::GroupQueryAttention>}) {
    rules.emplace_back([rule, &carried](const GraphView& graph, const Node& root) {
      return rule(graph, root, carried);
    });
  }
}

void HoldCachesInFloat(Model& model, analysis::Environment& environment,
                       const CarriedValues& carried) {
  StringMap<Node*> makers;
  for (Node& node : model.graph.nodes) {
    for (const std::string& output : node.outputs) makers[output] = &node;
  }
  const auto is_cache = [&](const std::string& value) {
    const Node* node = makers[value];
    if (!node) return false;
    const auto op =
        ops::Operator::Parse(*node, ops::ResolveSchema(*node, model.opsets, environment.registry));
    return CacheAxis(*op, value == node->outputs[0]) >= 0;
  };
  StringSet widened;
  for (const auto& [present, past] : carried) {
    Node* narrowing = makers[present];
    if (!narrowing || !IsOwnCast(*narrowing) || !is_cache(narrowing->inputs[0])) continue;
    *narrowing = Node("Identity", narrowing->inputs, narrowing->outputs);
    widened.insert(past);
  }
  if (widened.empty()) return;
  for (Node& node : model.graph.nodes) {
    if (IsOwnCast(node) && widened.contains(node.inputs[0]))
      node = Node("Identity", node.inputs, node.outputs);
  }
  auto types = std::make_shared<analysis::InputTypes>(*environment.input_types);
  for (ValueInfo& input : model.graph.inputs) {
    if (!widened.contains(input.name)) continue;
    input.type.set_element_type(kFloat32);
    types->at(input.name).set_element_type(kFloat32);
  }
  environment.input_types = std::move(types);
}

}  // namespace sard::cpu
