#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sard/value.h"

namespace sard {

// What a kernel reads and writes in one run of a node. The shape rule has checked the inputs and
// sized the outputs. A kernel writes every element of its outputs, and never changes an input.
class SARD_API KernelContext {
 public:
  KernelContext(const KernelContext&) = delete;
  KernelContext& operator=(const KernelContext&) = delete;
  virtual ~KernelContext();

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  bool HasInput(int index) const { return index < num_inputs() && inputs_[index] != nullptr; }
  bool HasOutput(int index) const { return index < num_outputs() && outputs_[index] != nullptr; }

  // The memory lasts only for this call. Use Value::Owned to put an input inside an output.
  const Value& InputValue(int index) const;
  const Tensor& Input(int index) const { return InputValue(index).tensor(); }
  const Tensor* OptionalInput(int index) const { return HasInput(index) ? &Input(index) : nullptr; }

  Tensor& Output(int index);
  Tensor* OptionalOutput(int index) { return HasOutput(index) ? &Output(index) : nullptr; }
  // For an output whose shape depends on the data, and which the rule therefore left open.
  virtual Tensor& AllocateOutput(int index, const Shape& shape) = 0;
  // For an output that is not a tensor, or that the kernel already holds. It copies what has no
  // owner, and ignores an output that the node leaves out.
  virtual void SetOutput(int index, const Value& value) = 0;

  // Runs a graph attribute. The results own their memory.
  virtual std::vector<Value> RunSubgraph(std::string_view attribute,
                                         std::span<const Value> inputs) = 0;
  // Throws a LimitError if the session may not hold this many more bytes. Call it before making a
  // temporary that can be much larger than the inputs and outputs.
  virtual void CheckMemory(int64_t bytes) const = 0;
  // Differs for each node and each call, and follows from the program's seed.
  virtual uint64_t Seed() = 0;

  // Uninitialised memory for this call, aligned for any vector. A second call replaces the first.
  virtual std::byte* Scratch(size_t bytes) = 0;

 protected:
  KernelContext() = default;

  // Null where the node leaves one out.
  std::span<const Value* const> inputs_;
  std::span<Value* const> outputs_;
};

}  // namespace sard
