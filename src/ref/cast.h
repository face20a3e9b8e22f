#pragma once

#include "sard/tensor.h"
#include "tensor/convert.h"

namespace sard::ref {

// Converts as the Cast operator does, from and to strings too. The tensors have the same size.
void CastTensor(const Tensor& source, Tensor& target, CastOptions options = {});

}  // namespace sard::ref
