#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sard/tensor.h"

namespace sard {

enum class ValueKind { kUnknown, kTensor, kSparseTensor, kSequence, kMap, kOptional, kOpaque };

SARD_API std::string ToString(ValueKind kind);

// What flows along an edge of a running graph: a tensor, a sequence, a map or an optional.
// Sparse tensors are made dense before they flow.
class SARD_API Value {
 public:
  SARD_VALUE_TYPE(Value);
  Value(Tensor tensor);
  // `element_type` says what an empty sequence would hold.
  static Value Sequence(std::vector<Value> items, ElementType element_type = kUndefined);
  // `keys` is a vector of integers or strings, with one key for each item.
  static Value Map(Tensor keys, std::vector<Value> items);
  static Value Optional(Value item);
  static Value EmptyOptional();

  ValueKind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == ValueKind::kTensor; }
  // Throws unless this is a tensor.
  const Tensor& tensor() const { return const_cast<Value*>(this)->tensor(); }
  Tensor& tensor() {
    if (!is_tensor()) FailKind();
    return tensor_;
  }
  // A sequence's items, a map's values, or the none or one that an optional holds.
  std::span<const Value> items() const;
  const Tensor& keys() const { return tensor_; }
  // That of the tensor, or of the tensors inside.
  ElementType element_type() const;

  // A sequence of these items and one more. Appending to the result again takes constant time.
  Value Appended(Tensor item) const;
  Value Clone() const;
  // Copies only the tensors that have no owner, so that the result can be kept.
  Value Owned() const;

 private:
  struct ItemStore;

  [[noreturn]] void FailKind() const;

  ValueKind kind_ = ValueKind::kUnknown;
  ElementType element_type_ = kUndefined;
  Tensor tensor_;
  std::shared_ptr<ItemStore> store_;
  size_t num_items_ = 0;
  bool items_are_owned_ = true;
};

}  // namespace sard
