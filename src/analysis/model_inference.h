// What the public calls for inference, explanation and cost share.
#pragma once

#include <string>
#include <vector>

#include "analysis/inference.h"
#include "sard/infer.h"

namespace sard::analysis {

// For inferring `graph` with the opsets and functions of `model`. Throws if `options.dims` does
// not suit the graph's inputs, or if the graph is past the limit on nodes.
Environment EnvironmentFor(const Model& model, const Graph& graph, const InferOptions& options);

// A graph that has been inferred, with its subgraphs.
struct InferredGraph {
  InferredGraph(const Model& model, const Graph& graph, const InferOptions& options);
  InferredGraph(const InferredGraph&) = delete;
  InferredGraph& operator=(const InferredGraph&) = delete;

  const Graph* graph;
  Environment environment;
  Scope scope;
};

InferredValue ToPublic(const Fact& fact);
std::vector<InferenceGap> GapsOf(const Scope& scope);

}  // namespace sard::analysis
