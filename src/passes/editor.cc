#include "passes/editor.h"

#include <utility>

#include "sard/cancel.h"

namespace sard::passes {

GraphEditor::GraphEditor(Graph& graph, ir::UniqueNames& names) : graph_(graph), names_(names) {
  for (Node& node : std::exchange(graph.nodes, {})) Add(std::move(node));
}

GraphEditor::GraphEditor(const Model& model, Graph& graph, ir::UniqueNames& names)
    : GraphEditor(graph, names) {
  if (model.ir_version >= 4) return;
  constant_form_ = &graph == &model.graph ? ConstantForm::kListedInitializer : ConstantForm::kNode;
}

GraphIndex& GraphEditor::index() const {
  index_.Link(graph_);
  return index_;
}

void GraphEditor::Rebuild(FunctionRef<void(Node&)> visit) {
  for (size_t i = 0, count = index_.nodes().size(); i < count; ++i) {
    CheckCancelled();
    IndexedNode& entry = index_.nodes()[i];
    if (!entry.alive) continue;
    Node node = index_.Remove(entry);
    visit(node);
  }
  Finish();
}

void GraphEditor::Finish() {
  for (StoredTensor& tensor : std::exchange(constants_, {})) {
    if (constant_form_ == ConstantForm::kNode) {
      Node constant("Constant", {}, {tensor.name});
      constant.SetAttribute({"value", std::move(tensor)});
      index_.Add(std::move(constant), /*position=*/-1);
      continue;
    }
    if (constant_form_ == ConstantForm::kListedInitializer) {
      graph_.inputs.emplace_back(tensor.name, tensor.value_type());
    }
    graph_.initializers.push_back(std::move(tensor));
  }
  graph_.nodes = index_.TakeNodes();
}

std::string GraphEditor::Add(std::string op_type, std::vector<std::string> inputs,
                             std::string_view name, std::vector<Attribute> attributes) {
  Add({std::move(op_type), std::move(inputs), {NewName(name)}, std::move(attributes)});
  return index_.nodes().back().outputs[0];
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
