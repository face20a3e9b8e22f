// Tensors in files: NumPy's .npy and .npz, and ONNX's TensorProto.
#pragma once

#include <string>
#include <vector>

#include "sard/limits.h"
#include "sard/tensor.h"

namespace sard {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Tells the format from the content. The one tensor of a .npy file has no name.
SARD_API std::vector<NamedTensor> LoadTensors(const std::string& path, const Limits& limits = {});

// The type in which elements are saved. For those that NumPy lacks, such as bfloat16 and int4, it
// is float, int8 or uint8, which holds them exactly.
SARD_API ElementType NumpyElementType(ElementType type);
// These replace the file whole or not at all.
SARD_API void SaveNpy(const Tensor& tensor, const std::string& path);
SARD_API void SaveNpz(const std::vector<NamedTensor>& tensors, const std::string& path);

}  // namespace sard
