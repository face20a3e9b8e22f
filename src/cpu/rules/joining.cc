// Products that read the same value become one step. It has more columns to share among the
// threads, and prepares its rows once.
#include <algorithm>

#include "cpu/rules/rules.h"

namespace sard::cpu {
namespace {

using Gemm = passes::Matched<FusedGemm>;

bool MayJoin(const Gemm& a, const Gemm& b) {
  const auto is_plain = [](const Gemm& gemm) {
    return gemm && !gemm.node->HasInput(FusedGemm::kAddend);
  };
  return is_plain(a) && is_plain(b) && a.input(FusedGemm::kX) == b.input(FusedGemm::kX) &&
         a->coding.has_value() == b->coding.has_value() && a->may_round == b->may_round;
}

Node JoinedNode(const std::vector<Gemm>& parts, bool is_gated) {
  JoinedGemm joined = {.is_gated = is_gated};
  std::vector<std::string> inputs;
  for (const Gemm& part : parts) {
    for (int i = 0; i < FusedGemm::kNumInputs; ++i) {
      const bool is_repeated = i == FusedGemm::kX && !joined.parts.empty();
      inputs.push_back(is_repeated ? "" : InputOrNone(*part.node, i));
    }
    joined.parts.push_back(*part.op);
  }
  return NodeOf("Gemm", std::move(joined), std::move(inputs));
}

// activation(x * gate) times (x * up), as in a language model's feed-forward layer.
std::optional<Patch> JoinGate(const GraphView& graph, const Node& root) {
  const auto chain = graph.Match<Chain>(&root);
  if (!chain || chain->steps.size() != 1 || root.inputs.size() != 2) return std::nullopt;
  const Chain::Step& step = chain->steps[0];
  if (step.b < 0 || step.a == step.b || step.arithmetic != simd::Arithmetic::kMul)
    return std::nullopt;
  const Gemm a = graph.SoleProducerAs<FusedGemm>(root.inputs[step.a]),
             b = graph.SoleProducerAs<FusedGemm>(root.inputs[step.b]);
  if (!MayJoin(a, b) || !passes::SameDims(graph.Type(a.output()), graph.Type(b.output())))
    return std::nullopt;
  Patch patch("join the two products of a gate");
  patch.Replace(root.outputs[0], patch.AddNode(JoinedNode({a, b}, true))[0]);
  return patch;
}

// Only the next few join, as the results then live from the first one's place in the order.
std::optional<Patch> JoinSiblings(const GraphView& graph, const Node& root) {
  constexpr size_t kMostReaders = 64;  // Keeps the search linear in the graph's size.
  const Gemm first = graph.Match<FusedGemm>(&root);
  if (!first || graph.Readers(root.inputs[0]).size() > kMostReaders) return std::nullopt;
  std::vector<Gemm> parts;
  for (const Node* reader : graph.Readers(root.inputs[0])) {
    if (const Gemm other = graph.Match<FusedGemm>(reader); MayJoin(first, other))
      parts.push_back(other);
  }
  if (parts.size() < 2) return std::nullopt;
  std::stable_sort(parts.begin(), parts.end(), [&](const Gemm& a, const Gemm& b) {
    return graph.Precedes(a.output(), b.output());
  });
  parts.resize(std::min<size_t>(parts.size(), JoinedGemm::kMostParts));
  Patch patch("join products of one input");
  const std::vector<std::string> outputs =
      patch.AddNode(JoinedNode(parts, false), static_cast<int>(parts.size()));
  for (size_t i = 0; i < parts.size(); ++i) patch.Replace(parts[i].output(), outputs[i]);
  return patch;
}

}  // namespace

void AddGateRule(passes::Rules& rules) { rules.emplace_back(JoinGate); }
void AddSiblingRule(passes::Rules& rules) { rules.emplace_back(JoinSiblings); }

}  // namespace sard::cpu
