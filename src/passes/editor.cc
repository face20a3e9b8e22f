#include "passes/editor.h"

#include <iterator>
#include <utility>

#include "sard/cancel.h"

namespace sard::passes {

GraphEditor::GraphEditor(const Model& model, Graph& graph, ir::UniqueNames& names)
    : GraphEditor(graph, names) {
  if (model.ir_version >= 4) return;
  constant_form_ = &graph == &model.graph ? ConstantForm::kListedInitializer : ConstantForm::kNode;
}

GraphIndex& GraphEditor::StartIndex() {
  index_ = std::make_unique<GraphIndex>(graph_);
  return *index_;
}

void GraphEditor::Rebuild(FunctionRef<void(Node&)> visit) {
  std::vector<Node> plain = std::exchange(graph_.nodes, {});
  graph_.nodes.reserve(plain.size());
  const size_t count = index_ ? index_->nodes().size() : plain.size();
  for (size_t i = 0; i < count; ++i) {
    CheckCancelled();
    if (!index_) {
      visit(plain[i]);
    } else if (IndexedNode& entry = index_->nodes()[i]; entry.alive) {
      Node node = index_->Remove(entry);
      visit(node);
    }
  }
  Finish();
}

void GraphEditor::Finish() {
  if (index_) graph_.nodes = std::exchange(index_, nullptr)->TakeNodes();
  std::vector<Node> makers;
  for (StoredTensor& tensor : std::exchange(constants_, {})) {
    if (constant_form_ == ConstantForm::kNode) {
      makers.push_back({"Constant", {}, {tensor.name}, {Attribute("value", tensor)}});
      continue;
    }
    if (constant_form_ == ConstantForm::kListedInitializer) {
      graph_.inputs.emplace_back(tensor.name, tensor.value_type());
    }
    graph_.initializers.push_back(std::move(tensor));
  }
  graph_.nodes.insert(graph_.nodes.begin(), makers.begin(), makers.end());
}

void GraphEditor::Add(Node node) {
  if (!index_) return graph_.nodes.push_back(std::move(node));
  index_->Add(std::move(node), /*position=*/std::ssize(index_->nodes()));
}

std::string GraphEditor::Add(std::string op_type, std::vector<std::string> inputs,
                             std::string_view name, std::vector<Attribute> attributes) {
  std::string output = NewName(name);
  Add({std::move(op_type), std::move(inputs), {output}, std::move(attributes)});
  return output;
}

std::string GraphEditor::AddConstant(const Tensor& tensor, std::string_view name) {
  return constants_.emplace_back(tensor, NewName(name)).name;
}

void GraphEditor::SetInput(const Node& node, size_t input, std::string value) {
  IndexedNode& entry = IndexedNode::Of(node);
  entry.inputs[input] = std::move(value);
  index().UpdateUses(entry);
}

}  // namespace sard::passes
