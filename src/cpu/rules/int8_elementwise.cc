// What a quantised graph does between its products, with no tensor of floats in between.
#include <numeric>

#include "cpu/rules/int8.h"
#include "ref/evaluate.h"

namespace sard::cpu {
namespace {

// Tries the nodes that make a value on every byte, if they read one tensor of bytes and otherwise
// only single numbers. The reference kernels do it, so the table has their rounding.
class Tabulator {
 public:
  Tabulator(const GraphView& graph, MemoryAccount& account) : graph_(graph), account_(account) {}

  std::optional<Tensor> Evaluate(const Node& node) {
    if (--nodes_left_ < 0) return std::nullopt;
    std::vector<Value> values(node.inputs.size());
    std::vector<const Value*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!node.HasInput(i)) continue;
      const std::optional<Tensor> tensor = TensorOf(node.inputs[i]);
      if (!tensor) return std::nullopt;
      inputs[i] = &(values[i] = *tensor);
    }
    const auto results = ref::Evaluate(node, *graph_.OperatorOf(node), inputs, INT64_MAX, account_);
    return results ? std::optional(results->front().tensor()) : std::nullopt;
  }

  const std::string& source() const { return source_; }

 private:
  std::optional<Tensor> TensorOf(const std::string& value) {
    if (const StoredTensor* constant = graph_.Constant(value))
      return HasOneElement(graph_, value) ? std::optional(constant->ToTensor()) : std::nullopt;
    const Node* node = graph_.Producer(value);
    const ElementType type = graph_.Type(value).element_type();
    if (IsByte(type)) return BytesOf(value, type);
    const bool is_elementwise =
        DequantizedBy(graph_, node) || graph_.Match<ops::Unary>(node) ||
        graph_.Match<ops::Clip>(node) || graph_.Match<ops::Variadic>(node) ||
        (graph_.Match<ops::Binary>(node) && !graph_.Match<ops::Binary>(node)->legacy_axis);
    return type == kFloat32 && is_elementwise ? Evaluate(*node) : std::nullopt;
  }

  std::optional<Tensor> BytesOf(const std::string& value, ElementType type) {
    const auto lookup = graph_.ProducerAs<Int8Lookup>(value);
    const std::string& source = lookup ? lookup.input(0) : value;
    if (source_.empty()) source_ = source;
    if (source != source_) return std::nullopt;
    Tensor bytes(type, {256});
    auto* const first = reinterpret_cast<uint8_t*>(bytes.bytes());
    std::iota(first, first + 256, 0);
    if (lookup) std::ranges::copy(lookup->table, first);
    return bytes;
  }

  const GraphView& graph_;
  MemoryAccount& account_;
  std::string source_;
  int nodes_left_ = 32;
};

std::optional<Patch> Tabulate(const GraphView& graph, const Node& root, MemoryAccount& account) {
  const std::optional<ByteScale> output = QuantizedBy(graph, &root);
  if (!output) return std::nullopt;
  Tabulator tabulator(graph, account);
  std::optional<Tensor> table;
  try {
    table = tabulator.Evaluate(root);
  } catch (const Error&) {
    return std::nullopt;  // As for a scale that names an axis which the table does not have.
  }
  if (!table || tabulator.source().empty() ||
      !passes::SameDims(graph.Type(tabulator.source()), graph.Type(root.outputs[0]))) {
    return std::nullopt;
  }
  Int8Lookup op = {.type = output->type};
  std::copy_n(reinterpret_cast<const uint8_t*>(table->bytes()), op.table.size(), op.table.begin());
  Patch patch("look bytes up");
  patch.Replace(root.outputs[0], Emit(patch, "Int8Lookup", op, {tabulator.source()}));
  return patch;
}

Patch Replacing(const Node& root, Int8Chain op, std::vector<std::string> inputs) {
  Patch patch("convert bytes in a chain");
  patch.Replace(root.outputs[0], Emit(patch, "Int8Elementwise", std::move(op), std::move(inputs)));
  return patch;
}

std::optional<Patch> DequantizeInChain(const GraphView& graph, const Node& root) {
  const auto chain = graph.Match<Chain>(&root);
  if (!chain) return std::nullopt;
  Int8Chain op = {};
  std::vector<std::string> inputs;
  for (size_t i = 0; i < root.inputs.size(); ++i) {
    const Node* producer = graph.Producer(root.inputs[i]);
    if (passes::SameDims(graph.Type(root.inputs[i]), graph.Type(root.outputs[0])))
      op.inputs[i] = DequantizedBy(graph, producer);
    inputs.push_back(op.inputs[i] ? producer->inputs[0] : root.inputs[i]);
  }
  if (inputs == root.inputs) return std::nullopt;
  op.chain = *chain.op;
  return Replacing(root, std::move(op), std::move(inputs));
}

std::optional<Patch> QuantizeInChain(const GraphView& graph, const Node& root) {
  const std::optional<ByteScale> output = QuantizedBy(graph, &root);
  const Node* node = output ? passes::SoleProducer(graph, root.inputs[0]) : nullptr;
  const auto plain = graph.Match<Chain>(node);
  const auto dequantizing = graph.Match<Int8Chain>(node);
  if (!plain && !dequantizing) return std::nullopt;
  Int8Chain op = plain ? Int8Chain{*plain.op} : *dequantizing.op;
  op.output = output;
  return Replacing(root, std::move(op), node->inputs);
}

std::optional<Patch> AverageBytes(const GraphView& graph, const Node& root) {
  const auto reduce = graph.Match<ops::Reduce>(&root);
  if (!reduce || reduce->fn != ops::Reduce::Fn::kMean || reduce->axes.empty()) return std::nullopt;
  const Node* producer = graph.Producer(root.inputs[0]);
  const std::optional<ByteScale> input = DequantizedBy(graph, producer);
  std::vector<int64_t> spatial(std::max(graph.Type(root.inputs[0]).rank() - 2, 0));
  std::iota(spatial.begin(), spatial.end(), 1);
  if (!input || reduce->axes != spatial) return std::nullopt;
  Patch patch("average bytes");
  patch.Replace(root.outputs[0],
                Emit(patch, "Int8Mean", Int8Mean{*reduce.op, *input}, {producer->inputs[0]}));
  return patch;
}

}  // namespace

void AddLookupRule(passes::Rules& rules, const passes::SimplifyOptions& options) {
  rules.emplace_back([account = options.folded](const GraphView& graph, const Node& root) {
    return Tabulate(graph, root, *account);
  });
}

void AddInt8ChainRules(passes::Rules& rules) {
  rules.insert(rules.end(), {DequantizeInChain, QuantizeInChain, AverageBytes});
}

}  // namespace sard::cpu
