#include "passes/quantize/job.h"

#include <algorithm>
#include <vector>

#include "base/format.h"
#include "base/machine.h"
#include "ir/graph_walk.h"
#include "sard/cancel.h"

namespace sard::passes {

QuantizeJob::QuantizeJob(const Model& model, const QuantizeOptions& options)
    : options(options),
      excluded(options.exclude.begin(), options.exclude.end()),
      names(model.graph),
      pool(options.threads > 0 ? options.threads : AvailableCores()) {
  std::vector<std::string> known;
  ir::ForEachNode(model.graph.nodes, [&](const Node& node) {
    known.insert(known.end(), {node.name, node.op_type});
    known.insert(known.end(), node.outputs.begin(), node.outputs.end());
  });
  const StringSet all(known.begin(), known.end());
  for (const std::string& name : options.exclude) {
    if (!name.empty() && all.contains(name)) continue;
    Fail<InputError>(
        "cannot exclude {}, as no node has that name, output or operator once the model is "
        "optimised.{} `sard optimize` writes that model.",
        Quoted(name), DidYouMean(name, known));
  }
}

bool QuantizeJob::Excludes(const Node& node) const {
  const auto listed = [&](const std::string& name) { return excluded.contains(name); };
  return listed(node.name) || listed(node.op_type) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), listed);
}

void QuantizeJob::CountNodes(const Graph& graph) {
  ir::ForEachNode(graph.nodes, [&](const Node&) { ++num_nodes; });
}

void QuantizeJob::Report(std::string_view stage, double done, double total) const {
  CheckCancelled();
  if (options.progress) options.progress(stage, done, total);
}

}  // namespace sard::passes
