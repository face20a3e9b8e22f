#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sard/bytes.h"
#include "sard/tensor.h"
#include "sard/value_type.h"

namespace sard {

using Metadata = std::vector<std::pair<std::string, std::string>>;

// A tensor as a model holds it. Loading keeps even a faulty one, so that the checker can report it
// beside the other faults. Copies share the data.
struct SARD_API StoredTensor {
  enum class Encoding { kRaw, kTypedFields, kExternal };

  SARD_VALUE_TYPE(StoredTensor);
  // Shares the elements if they have an owner, and copies them otherwise.
  StoredTensor(const Tensor& tensor, std::string name = "");

  // Throws if the type, the dims and the data do not agree. Reads no data.
  void Validate() const;
  // Validates. The result is read-only: it shares `data`, unless that is packed or misaligned.
  Tensor ToTensor() const;
  ValueType value_type() const;

  std::string name;
  ElementType type = kUndefined;
  std::vector<int64_t> dims;
  // Laid out as ONNX's raw_data, whatever the encoding. It may start at any address.
  Bytes data;
  std::vector<std::string> strings;  // In place of `data`, for kString.
  Encoding encoding = Encoding::kRaw;
  Metadata external_data;
  // Why the data could not be read, as when an external file is missing. Empty if it could.
  std::string data_fault;
  std::string doc;
  Metadata metadata;
  std::string unknown_fields;
};

struct SARD_API SparseTensor {
  // Validates the indices.
  Tensor ToDense() const;

  StoredTensor values;   // [count]. Its name is the sparse tensor's.
  StoredTensor indices;  // [count] row-major positions, or [count, rank] coordinates.
  std::vector<int64_t> dims;
  std::string unknown_fields;
};

}  // namespace sard
