// Editing one graph. Every pass that adds or removes nodes does it through a GraphEditor.
#pragma once

#include <memory>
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

// The graph is whole again only after Finish, so it is of no use after an exception. Pointers to
// its initializers last until then.
class GraphEditor {
 public:
  // `names` are those of all values in the model.
  GraphEditor(Graph& graph, ir::UniqueNames& names) : graph_(graph), names_(names) {}
  // For a graph of `model`, if the model must keep its IR version.
  GraphEditor(const Model& model, Graph& graph, ir::UniqueNames& names);

  // A pass that asks who makes or reads a value calls this first. The nodes then live in the index.
  GraphIndex& StartIndex();
  GraphIndex& index() const { return *index_; }
  const IndexedValue& Find(std::string_view value) const { return index_->Find(value); }

  // Takes each node out in turn, for `visit` to add what stands for it: often the node itself.
  // Then it finishes.
  void Rebuild(FunctionRef<void(Node&)> visit);
  // Gives the graph its nodes, in order, and its new constants.
  void Finish();

  // These add after all other nodes. Those that return a name make it of `name`, as NewName does.
  void Add(Node node);
  std::string Add(std::string op_type, std::vector<std::string> inputs, std::string_view name,
                  std::vector<Attribute> attributes = {});
  void AddConstant(StoredTensor tensor) { constants_.push_back(std::move(tensor)); }
  std::string AddConstant(const Tensor& tensor, std::string_view name);
  std::string NewName(std::string_view wanted) { return names_.Make(wanted); }

  // For a node of the index.
  void SetInput(const Node& node, size_t input, std::string value);

 private:
  // Before IR version 4, each initializer is an input too. But a subgraph's inputs go by position.
  enum class ConstantForm { kInitializer, kListedInitializer, kNode };

  Graph& graph_;
  ir::UniqueNames& names_;
  ConstantForm constant_form_ = ConstantForm::kInitializer;
  std::unique_ptr<GraphIndex> index_;
  std::vector<StoredTensor> constants_;
};

}  // namespace sard::passes
