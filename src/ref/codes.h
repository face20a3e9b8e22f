// Reading the codes of ONNX Runtime's quantised weights.
#pragma once

#include <cstdint>

#include "sard/tensor.h"

namespace sard::ref {

// The number at this place, where each element of a uint8 tensor holds several of `bits` bits.
inline double CodeAt(const Tensor& tensor, int bits, int64_t place) {
  if (tensor.type() != kUInt8) return tensor.At<double>(place);
  const int per_byte = 8 / bits;
  return tensor.data<uint8_t>()[place / per_byte] >> (place % per_byte * bits) & ((1 << bits) - 1);
}

}  // namespace sard::ref
