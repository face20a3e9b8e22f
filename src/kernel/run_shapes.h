#pragma once

#include <span>
#include <vector>

#include "sard/shape_context.h"

namespace sard::kernel {

// Gives a shape rule the real inputs of a run, and notes whose elements it reads.
class RunShapes final : public ShapeContext {
 public:
  RunShapes(const Node& node, std::span<const Value* const> inputs);

  const std::vector<int>& inputs_read() const { return inputs_read_; }

 private:
  const ValueType& TypeOfInput(int index) const override { return types_[index]; }
  const Tensor* ConstantOfInput(int index) override;

  std::span<const Value* const> inputs_;
  std::vector<ValueType> types_;
  std::vector<int> inputs_read_;
};

}  // namespace sard::kernel
