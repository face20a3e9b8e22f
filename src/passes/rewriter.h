// Rewriting a graph by rules. A rule only reads, and returns a patch that applies whole or not at
// all.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/inference.h"
#include "sard/node_builder.h"

namespace sard::passes {

// New nodes, and the values that they stand in for. The nodes may read any existing value that does
// not depend on a replaced one. Nodes that nothing reads any more go by themselves.
class Patch : public NodeBuilder {
 public:
  explicit Patch(std::string label);

  // All readers of `old_value`, subgraphs and graph outputs included, will read `new_value`. That
  // is an output of this patch, which then takes over the old name, or an existing value.
  void Replace(std::string old_value, std::string new_value);

  const std::string& label() const { return label_; }
  const std::vector<std::pair<std::string, std::string>>& replacements() const {
    return replacements_;
  }

 private:
  std::string label_;
  std::vector<std::pair<std::string, std::string>> replacements_;
};

// A node whose operator is `Op`. It is false if there was no such node.
template <class Op>
struct Matched {
  const Node* node = nullptr;
  const Op* op = nullptr;

  explicit operator bool() const { return op != nullptr; }
  const Op* operator->() const { return op; }
  const std::string& input(size_t index) const { return node->inputs[index]; }
  const std::string& output(size_t index = 0) const { return node->outputs[index]; }
};

// The graph as a rule sees it. Outputs of Constant nodes count as initializers. Facts and constants
// of outer graphs are visible, but their nodes are not.
class GraphView {
 public:
  virtual ~GraphView() = default;

  virtual int64_t opset() const = 0;  // Of the default domain.
  virtual const analysis::Fact& FactOf(std::string_view value) const = 0;
  virtual const Node* Producer(std::string_view value) const = 0;
  // One entry for each use, as an input or from within a subgraph.
  virtual std::span<const Node* const> Readers(std::string_view value) const = 0;
  // The node that reads the value, if there is just one use and the value is no output.
  virtual const Node* OnlyReader(std::string_view value) const = 0;
  virtual bool IsOutput(std::string_view value) const = 0;
  // Whether it is one of this graph's own constants, which no node makes.
  virtual bool IsInitializer(std::string_view value) const = 0;
  // Whether `a` is made before `b`, which proves that it does not depend on `b`.
  virtual bool Precedes(std::string_view a, std::string_view b) const = 0;
  // For a node of this graph. Null if it calls a local function, or if its inference failed.
  virtual const ops::Operator* OperatorOf(const Node& node) const = 0;

  const ValueType& Type(std::string_view value) const { return FactOf(value).type; }
  const StoredTensor* Constant(std::string_view value) const {
    return FactOf(value).constant.get();
  }
  // The one element of a constant, whatever its rank.
  std::optional<double> Scalar(std::string_view value) const;
  // The elements of a small integer tensor, if all are known numbers.
  std::optional<std::vector<int64_t>> Ints(std::string_view value) const;

  template <class Op>
  Matched<Op> Match(const Node* node) const {
    const ops::Operator* op = node ? OperatorOf(*node) : nullptr;
    const Op* fields = op ? op->As<Op>() : nullptr;
    return {fields ? node : nullptr, fields};
  }
  template <class Op>
  Matched<Op> ProducerAs(std::string_view value) const {
    return Match<Op>(Producer(value));
  }
  // The same, but only if the value has one use, so that the producer goes when its reader does.
  template <class Op>
  Matched<Op> SoleProducerAs(std::string_view value) const {
    return OnlyReader(value) ? ProducerAs<Op>(value) : Matched<Op>();
  }
};

using Rule = std::function<std::optional<Patch>(const GraphView& graph, const Node& root)>;

// Tries the rules on each node, in order and in subgraphs too, until none applies. Each stage runs
// to its end before the next starts, on one shared index and inference. A patch is dropped if its
// nodes do not infer, or if a replacement's type contradicts the old one. The graph ends sorted,
// with nothing unused. `on_patch` is told of each patch that applied, with the first outputs of the
// nodes that it removed; the patch's nodes then have their final names. Nodes whose inference fails
// are left alone. `environment.model` is `&model`, which is of no use after an exception.
// The last `num_local` stages gain nothing from what they do to a subgraph. It then gets them all
// in one visit, as each visit infers it again.
using PatchListener = std::function<void(const Patch&, const std::vector<std::string>& removed)>;
void Rewrite(Model& model, const analysis::Environment& environment,
             const std::vector<std::vector<Rule>>& stages, const PatchListener& on_patch = {},
             size_t num_local = 0);

}  // namespace sard::passes
