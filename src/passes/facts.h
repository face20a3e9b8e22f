// Inference for passes that replace nodes as they walk, and so meet nodes of several opsets.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "analysis/inference.h"
#include "ir/function_call.h"

namespace sard::passes {

// What is known of the values of one graph. Faults are left to the checker: here they only make
// values unknown.
class Facts {
 public:
  // The outermost scope, which has no values.
  Facts(const Model& model, const Registry& registry, const Limits& limits);
  // A scope inside `outer`, for the nodes of a function.
  explicit Facts(const Facts* outer);
  // The same for a graph. `inputs` are the types that its node passes. The graph's outputs and
  // value_info must stay in place.
  Facts(const Facts* outer, const Graph& graph, const std::vector<ValueType>* inputs = nullptr);

  const Registry& registry() const { return shared_->environment.registry; }
  const Limits& limits() const { return shared_->environment.limits; }

  const analysis::Fact& Of(std::string_view name) const;
  // Whether this scope has seen the node's outputs.
  bool Knows(const Node& node) const;
  bool IsCall(const Node& node) const { return shared_->functions.Find(node) != nullptr; }
  std::vector<ValueType> InputTypes(const Node& node) const;
  // The same, for a body, which trusts them. Throws the node's fault if it has one.
  std::vector<ValueType> CheckedInputTypes(const Node& node,
                                           const std::vector<Opset>& opsets) const;
  void Declare(const std::string& name, analysis::Fact fact);
  // Infers the node's outputs. Returns the cause of a fault, or an empty text. An unknown
  // operator is no fault.
  std::string Learn(const Node& node, const std::vector<Opset>& opsets);
  // Calls `visit` with each of the node's subgraphs, and a scope that knows its sources.
  void EnterSubgraphs(Node& node, const std::vector<Opset>& opsets,
                      const std::function<void(Graph&, Facts&)>& visit) const;

 private:
  struct Shared {
    Shared(const Model& source, const Registry& registry, const Limits& limits);

    Model model;  // It has no graph, and takes the opsets of the node in hand.
    ir::FunctionTable functions;
    analysis::Environment environment;
    int levels_in_nest = analysis::InsideSubgraph(environment).subgraph_levels;
  };

  // Sets the environment up for inferring this node.
  void Prepare(const Node& node, const std::vector<Opset>& opsets) const;
  bool IsInNest(const Node& node) const;
  void RefineFromNest(const std::string& name);

  std::shared_ptr<Shared> shared_;
  analysis::Scope scope_;
  // In a subgraph, what was found for it when the outermost node of its nest was inferred. With
  // that in hand, each level need not infer all those below it again.
  const analysis::Scope* nest_ = nullptr;
};

}  // namespace sard::passes
