#include "sard/node_builder.h"

namespace sard {

std::string NodeBuilder::Add(std::string op_type, std::vector<std::string> inputs,
                             std::vector<Attribute> attributes) {
  return AddNode(Node(std::move(op_type), std::move(inputs), {}, std::move(attributes)))[0];
}

std::vector<std::string> NodeBuilder::AddNode(Node node, int num_outputs) {
  node.outputs.clear();
  for (int i = 0; i < num_outputs; ++i) node.outputs.push_back(NewName());
  return nodes_.emplace_back(std::move(node)).outputs;
}

std::string NodeBuilder::Constant(StoredTensor value) {
  return Add("Constant", {}, {Attribute("value", std::move(value))});
}

std::string NodeBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(Tensor::Of({static_cast<int64_t>(values.size())}, values));
}

std::string NodeBuilder::Scalar(double value, ElementType type) {
  return Constant(Tensor::Of<double>({}, {value}, type));
}

std::string NodeBuilder::NewName() { return prefix_ + std::to_string(names_made_++); }

}  // namespace sard
