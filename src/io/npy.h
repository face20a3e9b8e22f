// NumPy's format for one array.
#pragma once

#include <string_view>

#include "io/field_writer.h"
#include "sard/limits.h"
#include "sard/tensor.h"

namespace sard::io {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

Tensor ReadNpy(std::string_view content, const Limits& limits);
void WriteNpy(const Tensor& tensor, Sink sink);

}  // namespace sard::io
