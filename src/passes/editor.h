// Editing one graph. Every pass that adds or removes nodes does it through a GraphEditor.
#pragma once

#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "ir/names.h"
#include "passes/graph_index.h"

namespace sard::passes {

inline bool IsStandard(const Node& node, std::string_view op_type) {
  return node.op_type == op_type && CanonicalDomain(node.domain).empty();
}

// It holds the graph's nodes from its construction until Finish, so the graph is of no use after an
// exception. Pointers to the graph's initializers last until then too.
class GraphEditor {
 public:
  // `names` are those of all values in the model.
  GraphEditor(Graph& graph, ir::UniqueNames& names);
  // For a graph of `model`, if the model must keep its IR version.
  GraphEditor(const Model& model, Graph& graph, ir::UniqueNames& names);

  // Who makes and who reads each value. It is built on first use, as many passes never ask.
  GraphIndex& index() const;
  const IndexedValue& Find(std::string_view value) const { return index().Find(value); }

  // Takes each node out in turn, for `visit` to add what stands for it: often the node itself.
  // Then it finishes.
  void Rebuild(FunctionRef<void(Node&)> visit);
  // Gives the graph its nodes, in order, and its new constants.
  void Finish();

  // These add after all other nodes. Those that return a name make it of `name`, as NewName does.
  void Add(Node node) { index_.Add(std::move(node), /*position=*/std::ssize(index_.nodes())); }
  std::string Add(std::string op_type, std::vector<std::string> inputs, std::string_view name,
                  std::vector<Attribute> attributes = {});
  void AddConstant(StoredTensor tensor) { constants_.push_back(std::move(tensor)); }
  std::string AddConstant(const Tensor& tensor, std::string_view name);
  std::string NewName(std::string_view wanted) { return names_.Make(wanted); }

  // For a node that is in the graph.
  void SetInput(const Node& node, size_t input, std::string value);

 private:
  // Before IR version 4, each initializer is an input too. But a subgraph's inputs go by position.
  enum class ConstantForm { kInitializer, kListedInitializer, kNode };

  Graph& graph_;
  ir::UniqueNames& names_;
  ConstantForm constant_form_ = ConstantForm::kInitializer;
  mutable GraphIndex index_;
  std::vector<StoredTensor> constants_;
};

}  // namespace sard::passes
