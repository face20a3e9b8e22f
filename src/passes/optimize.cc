#include "passes/optimize.h"

#include <utility>

#include "analysis/input_sizes.h"
#include "ir/graph_walk.h"
#include "passes/simplify.h"

namespace sard {
namespace {

void CountWeight(const StoredTensor& tensor, ModelSize& size) {
  ++size.weights;
  size.weight_bytes += std::ssize(tensor.data);
  for (const std::string& text : tensor.strings) size.weight_bytes += std::ssize(text);
}

void CountWeights(const Graph& graph, ModelSize& size) {
  for (const StoredTensor& tensor : graph.initializers) CountWeight(tensor, size);
  for (const SparseTensor& tensor : graph.sparse_initializers) CountWeight(tensor.values, size);
}

void CountNodes(const std::vector<Node>& nodes, ModelSize& size) {
  ir::ForEachNode(nodes, [&](const Node& node) {
    ir::ForEachSubgraph(node, [&](const Graph& subgraph) { CountWeights(subgraph, size); });
    if (node.op_type != "Constant" || !CanonicalDomain(node.domain).empty()) {
      ++size.nodes;
      ++size.operators[node.op_type];
    } else if (const Attribute* value = node.FindAttribute("value");
               value && !value->tensors.empty()) {
      CountWeight(value->tensors[0], size);
    } else {
      ++size.weights;
    }
  });
}

}  // namespace

ModelSize passes::SizeOf(const Model& model) {
  ModelSize size;
  CountWeights(model.graph, size);
  CountNodes(model.graph.nodes, size);
  for (const Function& function : model.functions) CountNodes(function.nodes, size);
  return size;
}

OptimizeReport Optimize(Model& model, const OptimizeOptions& options) {
  if (options.max_growth < 0) {
    Fail<InputError>("max_growth is {}. Use a number of bytes, 0 or more.", options.max_growth);
  }
  if (!model.training_info.empty()) {
    Fail<UnsupportedError>(
        "the model has training info, so its weights are not constants and cannot be folded. "
        "Remove the training info, or export the model for inference.");
  }
  ops::RequireKnownOpsets(model, options.registry);
  OptimizeReport report{.before = passes::SizeOf(model), .after = {}, .rewrites = {}};
  Model result = model;
  analysis::Environment environment{
      .model = &result, .registry = options.registry, .limits = options.limits};
  environment.input_types = analysis::ProveInputTypes(environment);
  passes::Rewrite(result, environment,
                  passes::SimplifyStages(
                      {.max_growth = options.max_growth,
                       .folded = std::make_shared<MemoryAccount>(options.limits.max_memory)}),
                  [&](const passes::Patch& patch, const std::vector<std::string>& /*removed*/) {
                    ++report.rewrites[patch.label()];
                  });
  report.after = passes::SizeOf(result);
  model = std::move(result);
  return report;
}

}  // namespace sard
