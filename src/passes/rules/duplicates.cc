// Equal weights, and nodes that do the same to the same values. Both are found by hash. A name in a
// table may have gone from the graph, so what it stands for now is compared in full.
#include <algorithm>
#include <bit>
#include <memory>
#include <unordered_map>

#include "analysis/compare.h"
#include "ir/graph_walk.h"
#include "passes/rules.h"

namespace sard::passes {
namespace {

using analysis::SameTensor;

// Weights that differ nearly always do so at their ends, so the rest need not be read.
size_t HashOfEnds(const Bytes& bytes) {
  const size_t size = std::min<size_t>(bytes.size(), 512);
  return MixHash(StringHash()(bytes.Slice(0, size).view()),
                 StringHash()(bytes.Slice(bytes.size() - size, size).view()));
}

class WeightMerger {
 public:
  explicit WeightMerger(size_t max_bytes) : max_bytes_(max_bytes) {}

  std::optional<Patch> Merge(const GraphView& graph, const Node& root) {
    for (const std::string& input : root.inputs) {
      if (!graph.IsInitializer(input) || graph.IsOutput(input)) continue;
      const std::string* twin = FindTwin(graph, input);
      if (!twin) continue;
      Patch patch("merge equal weights");
      patch.Replace(input, *twin);
      return patch;
    }
    return std::nullopt;
  }

 private:
  static size_t Hash(const StoredTensor& tensor) {
    size_t hash = HashOfEnds(tensor.data);
    for (const int64_t size : tensor.dims) hash = MixHash(hash, size);
    return MixHash(hash, static_cast<size_t>(tensor.type));
  }

  const std::string* FindTwin(const GraphView& graph, const std::string& name) {
    constexpr size_t kMaxComparisons = 8;
    const StoredTensor& tensor = *graph.Constant(name);
    if (tensor.data.size() > max_bytes_) return nullptr;
    std::vector<std::string>& names = seen_[Hash(tensor)];
    if (std::find(names.begin(), names.end(), name) != names.end()) return nullptr;
    std::erase_if(names, [&](const std::string& other) { return !graph.IsInitializer(other); });
    for (const std::string& other : names) {
      if (SameTensor(tensor, *graph.Constant(other))) return &other;
    }
    if (names.size() < kMaxComparisons) names.push_back(name);
    return nullptr;
  }

  size_t max_bytes_;
  std::unordered_map<size_t, std::vector<std::string>> seen_;
};

bool SameAttribute(const Attribute* a, const Attribute* b) {
  if (!a || !b) return a == b;
  const auto same_bits = [](float x, float y) {
    return std::bit_cast<uint32_t>(x) == std::bit_cast<uint32_t>(y);
  };
  return a->type == b->type && a->ints == b->ints && a->strings == b->strings &&
         a->types == b->types && a->sparse_tensors.empty() && b->sparse_tensors.empty() &&
         std::equal(a->floats.begin(), a->floats.end(), b->floats.begin(), b->floats.end(),
                    same_bits) &&
         std::equal(a->tensors.begin(), a->tensors.end(), b->tensors.begin(), b->tensors.end(),
                    SameTensor);
}

// Before opset 7 the first operand gives the shape, and Max(0, -0) may differ from Max(-0, 0).
bool IgnoresOrder(const ops::Operator& op) {
  const auto* binary = op.As<ops::Binary>();
  return binary && !binary->keeps_shape && Commutes(op);
}

class NodeMerger {
 public:
  std::optional<Patch> Merge(const GraphView& graph, const Node& root) {
    const ops::Operator* op = graph.OperatorOf(root);
    if (!op || op->IsRandom() || op->schema().allows_unchecked_attributes() || !root.HasOutput(0) ||
        ir::HasSubgraphs(root)) {
      return std::nullopt;
    }
    std::string& seen = seen_[Hash(root, *op)];
    if (seen == root.outputs[0]) return std::nullopt;
    const Node* twin = graph.Producer(seen);
    if (!twin || twin == &root || !AreTwins(graph, root, *twin)) {
      seen = root.outputs[0];
      return std::nullopt;
    }
    const bool root_is_first = graph.Precedes(root.outputs[0], seen);
    const Node& kept = root_is_first ? root : *twin;
    const Node& dropped = root_is_first ? *twin : root;
    seen = kept.outputs[0];
    Patch patch("merge equal nodes");
    for (size_t i = 0; i < root.outputs.size(); ++i) {
      patch.Replace(dropped.outputs[i], kept.outputs[i]);
    }
    return patch;
  }

 private:
  static size_t Hash(const Node& node, const ops::Operator& op) {
    const bool commutes = IgnoresOrder(op);
    size_t hash = StringHash()(node.op_type) + node.outputs.size();
    for (const std::string& input : node.inputs) {
      hash = commutes ? hash + StringHash()(input) : MixHash(hash, StringHash()(input));
    }
    for (const AttributeSpec& spec : op.schema().attributes()) {
      const Attribute* attribute = OpNode(node, op.schema()).Find(spec.name);
      if (!attribute) continue;
      for (const int64_t number : attribute->ints) hash = MixHash(hash, number);
      for (const float real : attribute->floats) hash = MixHash(hash, std::hash<float>()(real));
      for (const std::string& text : attribute->strings) hash = MixHash(hash, StringHash()(text));
      for (const StoredTensor& tensor : attribute->tensors) {
        hash = MixHash(hash, HashOfEnds(tensor.data));
      }
    }
    return hash;
  }

  static bool AreTwins(const GraphView& graph, const Node& a, const Node& b) {
    const ops::Operator& op = *graph.OperatorOf(a);
    const auto both_or_neither = [](const std::string& x, const std::string& y) {
      return x.empty() == y.empty();
    };
    if (!graph.OperatorOf(b) || a.op_type != b.op_type ||
        CanonicalDomain(a.domain) != CanonicalDomain(b.domain) ||
        !std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                    both_or_neither)) {
      return false;
    }
    if (a.inputs != b.inputs &&
        !(IgnoresOrder(op) && a.inputs[0] == b.inputs[1] && a.inputs[1] == b.inputs[0])) {
      return false;
    }
    const Schema& schema = op.schema();
    return std::all_of(schema.attributes().begin(), schema.attributes().end(),
                       [&](const AttributeSpec& spec) {
                         return SameAttribute(OpNode(a, schema).Find(spec.name),
                                              OpNode(b, schema).Find(spec.name));
                       });
  }

  std::unordered_map<size_t, std::string> seen_;  // The first outputs of nodes.
};

}  // namespace

void AddDuplicateRules(Rules& rules, const SimplifyOptions& options) {
  // The engine needs axes, indices and scalars merged, so that the nodes which read them can be.
  const size_t max_bytes = options.for_engine ? 256 : SIZE_MAX;
  rules.emplace_back(
      [weights = std::make_shared<WeightMerger>(max_bytes)](
          const GraphView& graph, const Node& root) { return weights->Merge(graph, root); });
  rules.emplace_back(
      [nodes = std::make_shared<NodeMerger>()](const GraphView& graph, const Node& root) {
        return nodes->Merge(graph, root);
      });
}

}  // namespace sard::passes
