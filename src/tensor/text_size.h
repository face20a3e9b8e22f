#pragma once

#include <cstdint>
#include <span>

#include "sard/tensor.h"

namespace sard {

// The characters of a tensor's strings, which byte_size() leaves out. 0 for any other type.
inline int64_t TextSize(const Tensor& tensor) {
  if (tensor.type() != kString) return 0;
  int64_t size = 0;
  for (const std::string& text : std::span(tensor.data<std::string>(), tensor.size())) {
    size += std::ssize(text);
  }
  return size;
}

}  // namespace sard
