#include "sard/schema.h"

namespace sard {

BodyBuilder::BodyBuilder(const OpNode& node, std::vector<ValueType> input_types, int64_t opset,
                         std::string prefix)
    : NodeBuilder(std::move(prefix)),
      node_(&node),
      input_types_(std::move(input_types)),
      opset_(opset),
      outputs_(node.node().outputs.size()) {}

std::string BodyBuilder::Input(int index) const {
  return node_->node().HasInput(index) ? node_->node().inputs[index] : "";
}

const ValueType& BodyBuilder::InputType(int index) const {
  static const ValueType unknown;
  return static_cast<size_t>(index) < input_types_.size() ? input_types_[index] : unknown;
}

void BodyBuilder::SetOutput(int index, std::string value) {
  if (static_cast<size_t>(index) < outputs_.size()) outputs_[index] = std::move(value);
}

}  // namespace sard
