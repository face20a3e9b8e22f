// The floating-point types that are narrower than float.
#pragma once

#include <cstdint>

#include "tensor/convert.h"

namespace sard {

double DecodeSmallFloat(ElementType type, uint32_t bits);
uint32_t EncodeSmallFloat(ElementType type, double value, CastOptions options);

}  // namespace sard
