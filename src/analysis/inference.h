// Shape inference, one node at a time. The checker, the passes and the engine all use it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "ops/operator.h"
#include "sard/limits.h"

namespace sard::analysis {

// What is known of a value before a run.
struct Fact {
  ValueType type;
  // The elements of a small integer or bool tensor, which may be symbols.
  std::optional<Dims> values = {};
  // Set for initializers, outputs of Constant, and small tensors computed from constants alone.
  std::shared_ptr<const StoredTensor> constant = {};
};

// What all scopes of one inference share.
struct Environment {
  const Model* model;  // For its IR version, opsets and local functions.
  Registry registry = Registry::Global();
  Limits limits = {};
  // Whether a dim_param such as "past + seq" on an input is an expression, or just a name.
  bool parses_dim_names = true;
};

// The facts about the values of one graph. It sees those of the scopes around it.
class Scope {
 public:
  explicit Scope(const Environment& environment, const Scope* outer = nullptr);

  const Environment& environment() const { return *environment_; }

  // Declares the graph's inputs and initializers. Declared sizes of -1, or with no name, become
  // unknowns. From IR version 4, an initializer that is also an input is no constant. `inputs`
  // gives types from the caller, for a subgraph. Declared types of other values are not trusted.
  void DeclareSources(const Graph& graph, const std::vector<ValueType>* inputs = nullptr);
  void Declare(const std::string& name, Fact fact);

  // Infers the node's outputs and declares them. It returns the parsed operator, or null for a call
  // of a local function. On a fault it declares the outputs as unknown, and throws with the place.
  std::shared_ptr<const ops::Operator> Visit(const Node& node);

  // Null if no scope defines the name. The pointer lasts as long as the scope.
  const Fact* Find(std::string_view name) const;

 private:
  const Environment* environment_;
  const Scope* outer_;
  StringMap<Fact> facts_;
};

}  // namespace sard::analysis
