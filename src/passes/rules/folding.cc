// Doing now what does not depend on the inputs.
#include <algorithm>

#include "ir/graph_walk.h"
#include "ops/cast.h"
#include "passes/rules.h"
#include "ref/evaluate.h"

namespace sard::passes {
namespace {

constexpr char kFoldLabel[] = "fold constants";

// Inference has worked out small tensors already, and those that follow from shapes alone.
std::optional<Patch> UseKnownValues(const GraphView& graph, const Node& root) {
  std::optional<Patch> patch;
  for (const std::string& output : root.outputs) {
    const analysis::Fact& fact = graph.FactOf(output);
    if (!fact.constant && !fact.values) continue;
    const std::optional<Shape> shape = fact.type.shape();
    const std::optional<std::vector<int64_t>> numbers = graph.Ints(output);
    if (!fact.constant && !(shape && numbers && IsKnown(fact.type.element_type()))) continue;
    if (!patch) patch.emplace(kFoldLabel);
    patch->Replace(output, patch->Constant(fact.constant ? *fact.constant
                                                         : Tensor::Of(*shape, *numbers,
                                                                      fact.type.element_type())));
  }
  return patch;
}

// The most bytes that the node's outputs may take.
int64_t Allowance(const GraphView& graph, const Node& node, const SimplifyOptions& options) {
  int64_t bytes = 0;
  StringSet counted;
  for (const std::string& input : node.inputs) {
    // A file would keep a weight that others read too. The engine would rather hold both than
    // compute one in every run.
    if (input.empty() || !(options.for_engine || graph.OnlyReader(input))) continue;
    if (counted.insert(input).second) bytes += std::ssize(graph.Constant(input)->data);
  }
  if (options.for_engine && graph.Match<ops::Cast>(&node)) bytes *= 4;  // Narrow weights.
  return bytes + std::min(options.max_growth, INT64_MAX - bytes);
}

// Of the outputs whose shapes are known.
double OutputBytes(const GraphView& graph, const Node& node) {
  double total = 0;
  for (const std::string& output : node.outputs) {
    const ValueType& type = graph.Type(output);
    const std::optional<Shape> shape = type.shape();
    if (!shape || !IsKnown(type.element_type())) continue;
    double bytes = BitWidth(type.element_type()) / 8.0;
    for (const int64_t size : *shape) bytes *= static_cast<double>(size);
    total += bytes;
  }
  return total;
}

std::optional<Patch> Evaluate(const GraphView& graph, const Node& node, int64_t max_bytes,
                              MemoryAccount& account) {
  std::vector<Value> values(node.inputs.size());
  std::vector<const Value*> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!node.HasInput(i)) continue;
    values[i] = graph.Constant(node.inputs[i])->ToTensor();
    inputs[i] = &values[i];
  }
  std::optional<std::vector<Value>> results;
  try {
    results = ref::Evaluate(node, *graph.OperatorOf(node), inputs, max_bytes, account);
  } catch (const CancelledError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // The node stays, so a run that reaches it reports the fault.
  }
  if (!results) return std::nullopt;
  Patch patch(kFoldLabel);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.HasOutput(i)) continue;
    if (!results->at(i).is_tensor()) return std::nullopt;
    patch.Replace(node.outputs[i], patch.Constant(results->at(i).tensor()));
  }
  return patch;
}

std::optional<Patch> FoldConstants(const GraphView& graph, const Node& root,
                                   const SimplifyOptions& options) {
  const ops::Operator* op = graph.OperatorOf(root);
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || graph.Constant(name);
  };
  if (!op || !std::all_of(root.inputs.begin(), root.inputs.end(), is_constant) || op->IsRandom() ||
      ir::HasSubgraphs(root)) {
    return std::nullopt;
  }
  const int64_t allowance = Allowance(graph, root, options);
  if (OutputBytes(graph, root) > static_cast<double>(allowance)) return std::nullopt;
  const std::optional<Shape> shape = graph.Type(root.outputs[0]).shape();
  if (!op->IsView() || !shape) return Evaluate(graph, root, allowance, *options.folded);
  StoredTensor reshaped = *graph.Constant(root.inputs[0]);  // It shares the data, unread.
  reshaped.dims = shape->ToVector();
  Patch patch(kFoldLabel);
  patch.Replace(root.outputs[0], patch.Constant(std::move(reshaped)));
  return patch;
}

std::optional<Patch> ResolveBranch(const GraphView& graph, const Node& root) {
  if (!IsOperator(graph, &root, "If")) return std::nullopt;
  const std::optional<double> condition = graph.Scalar(root.inputs[0]);
  if (!condition) return std::nullopt;
  const Graph& branch =
      root.FindAttribute(*condition != 0 ? "then_branch" : "else_branch")->graphs.at(0);
  if (!branch.sparse_initializers.empty() || branch.outputs.size() != root.outputs.size()) {
    return std::nullopt;
  }
  Patch patch("resolve a constant If");
  for (const StoredTensor& tensor : branch.initializers) {
    patch.nodes().push_back(Node("Constant", {}, {tensor.name}, {Attribute("value", tensor)}));
  }
  patch.nodes().insert(patch.nodes().end(), branch.nodes.begin(), branch.nodes.end());
  for (size_t i = 0; i < root.outputs.size(); ++i) {
    patch.Replace(root.outputs[i], branch.outputs[i].name);
  }
  return patch;
}

}  // namespace

void AddFoldingRules(Rules& rules, const SimplifyOptions& options) {
  rules.emplace_back([options](const GraphView& graph, const Node& root) -> std::optional<Patch> {
    // Engines recognise a quantised operator by the DequantizeLinear of its weights.
    if (IsOperator(graph, &root, "DequantizeLinear")) return std::nullopt;
    if (std::optional<Patch> patch = UseKnownValues(graph, root)) return patch;
    return FoldConstants(graph, root, options);
  });
  rules.emplace_back(ResolveBranch);
}

}  // namespace sard::passes
