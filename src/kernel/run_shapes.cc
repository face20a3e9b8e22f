#include "kernel/run_shapes.h"

namespace sard::kernel {

RunShapes::RunShapes(const Node& node, std::span<const Value* const> inputs)
    : ShapeContext(node), inputs_(inputs) {
  types_.reserve(inputs.size());
  for (const Value* input : inputs) types_.push_back(input ? ValueType::Of(*input) : ValueType());
}

const Tensor* RunShapes::ConstantOfInput(int index) {
  if (!inputs_[index]->is_tensor()) return nullptr;
  const Tensor& tensor = inputs_[index]->tensor();
  if (!tensor.bytes() && tensor.size() > 0) return nullptr;  // A kernel has consumed it.
  if (inputs_read_.empty() || inputs_read_.back() != index) inputs_read_.push_back(index);
  return &tensor;
}

}  // namespace sard::kernel
