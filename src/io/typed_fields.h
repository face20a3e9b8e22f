// The repeated fields of a TensorProto that may hold its elements in place of raw_data.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.h"
#include "io/message.h"
#include "sard/stored_tensor.h"

namespace sard::io {

// How the elements of one type are laid out as numbers, in the wire format and in the text syntax.
struct TypedField {
  static TypedField Of(ElementType type);
  static std::string_view Name(int number);

  bool is_float() const;
  // Whether `width` bytes hold the value. Writers differ on the sign of raw bits, so either will
  // do.
  bool Fits(int64_t value) const;
  // For the integer fields: visits each number of the tensor.
  void ForEachInt(const StoredTensor& tensor, FunctionRef<void(int64_t)> visit) const;
  // Gives the tensor the raw data for these numbers, of `width` bytes each.
  void Store(std::string numbers, StoredTensor& tensor) const;

  int number = 0;    // 0 if the type is not known.
  size_t width = 0;  // The bytes of raw data that one number stands for.
  bool is_signed = false;
  bool is_six_bits = false;  // Each element is then a number, although raw data packs them.
};

// Fills the tensor's data from the field `number` of its message, or says why not in `data_fault`.
void DecodeTypedField(Message message, int number, StoredTensor& tensor);

}  // namespace sard::io
