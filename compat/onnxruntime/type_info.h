// Types and shapes, as ONNX Runtime's callers read them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sard/value_type.h"

namespace sard::ort {

// ONNX Runtime numbers the newest element types otherwise than ONNX does, and lacks some.
int ToOrtNumber(ElementType type);
ElementType ElementTypeFromOrt(int number);

// The values of its ONNXType.
int ToOrtNumber(ValueKind kind);

struct OrtTensorTypeAndShapeInfo {
  OrtTensorTypeAndShapeInfo() = default;
  explicit OrtTensorTypeAndShapeInfo(const ValueType& type);

  int element_type = 0;
  bool has_shape = false;
  std::vector<int64_t> sizes;      // -1 where one is open.
  std::vector<std::string> names;  // Empty where there is none.
};

// It also serves as its own OrtMapTypeInfo, OrtSequenceTypeInfo and OrtOptionalTypeInfo.
struct OrtTypeInfo {
  explicit OrtTypeInfo(const ValueType& type) : type(type), tensor(type) {}

  ValueType type;
  OrtTensorTypeAndShapeInfo tensor;
};

}  // namespace sard::ort
