// Values as ONNX Runtime's callers hold them, and the way to and from the engine's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "allocator.h"
#include "sard/stored_tensor.h"

namespace sard::ort {

// Copies share the tensors. An optional is the value that it holds, or one of unknown kind.
struct OrtValue {
  bool is_tensor() const { return kind == ValueKind::kTensor; }
  // These throw unless it is a tensor, or one of strings.
  StoredTensor& tensor() const;
  std::vector<std::string>& strings() const;
  // A tensor's elements, which the caller may write to.
  void* data() const;
  ValueType type() const;

  ValueKind kind = ValueKind::kUnknown;
  // Callers lay elements out as ONNX's files do, with those of under 8 bits packed.
  std::shared_ptr<StoredTensor> stored = {};
  OrtMemoryInfo memory = {};
  // Those of a sequence. For a map, a vector of sorted keys and a vector of their values.
  std::vector<OrtValue> items = {};
  ValueType item_type = {};  // Of a sequence, which may be empty.
};

// The bytes that a tensor of numbers takes. Throws for an impossible shape.
size_t ByteSize(ElementType type, std::span<const int64_t> shape);

// Its numbers are not initialised.
OrtValue NewTensor(OrtAllocator& allocator, ElementType type, std::span<const int64_t> shape);
// Uses `data` in place.
OrtValue TensorOver(Bytes data, ElementType type, std::span<const int64_t> shape,
                    const OrtMemoryInfo& memory);
// Shares the items, which must be tensors or maps, and all of one type.
OrtValue NewSequence(std::vector<OrtValue> items);
// Copies both. Of equal keys, the first counts.
OrtValue NewMap(const Tensor& keys, const Tensor& values);

// Whether both are tensors, of one element type and shape.
bool AreAlike(const OrtValue& a, const OrtValue& b);
// For tensors that are alike.
void CopyElements(const OrtValue& from, const OrtValue& to);
OrtValue Clone(const OrtValue& value);

// Reads the elements in place where it can. The result then does not keep them alive, so that the
// caller's allocator is never called after the caller has released the value.
Value LendToEngine(const OrtValue& value);
// `type` tells what an empty container would hold.
OrtValue TakeFromEngine(const Value& value, const ValueType& type);

}  // namespace sard::ort
