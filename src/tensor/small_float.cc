#include "tensor/small_float.h"

#include <algorithm>
#include <cmath>

namespace sard {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

// Patterns are without the sign bit. Those above `largest` are infinity or NaN.
struct Layout {
  uint32_t sign;
  int mantissa_bits;
  int bias;
  uint32_t largest;
  uint32_t infinity;
  uint32_t nan;  // The "fnuz" types have no negative zero, and spend that pattern on NaN.
};

constexpr Layout LayoutOf(ElementType type) {
  switch (type) {
    case kFloat16: return {0x8000, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case kBFloat16: return {0x8000, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case kFloat8E4M3FN: return {0x80, 3, 7, 0x7E, kNone, 0x7F};
    case kFloat8E4M3FNUZ: return {0x80, 3, 8, 0x7F, kNone, 0x80};
    case kFloat8E5M2: return {0x80, 2, 15, 0x7B, 0x7C, 0x7E};
    case kFloat8E5M2FNUZ: return {0x80, 2, 16, 0x7F, kNone, 0x80};
    case kFloat6E2M3: return {0x20, 3, 1, 0x1F, kNone, kNone};
    case kFloat6E3M2: return {0x20, 2, 3, 0x1F, kNone, kNone};
    default: return {0x8, 1, 1, 0x7, kNone, kNone};  // kFloat4E2M1
  }
}

// float8e8m0 is a bare exponent: 2^(bits - 127), with 255 for NaN, and no sign or zero.
uint32_t EncodePowerOfTwo(double value, CastOptions options) {
  if (std::isnan(value)) return 255;
  if (std::isinf(value)) return options.saturate ? 254 : 255;
  if (value == 0) return options.saturate ? 0 : 255;
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);  // From 0.5 up to 1.
  const bool up = options.rounding == CastOptions::Rounding::kUp        ? fraction > 0.5
                  : options.rounding == CastOptions::Rounding::kNearest ? fraction >= 0.75
                                                                        : false;
  const int bits = exponent + 126 + up;
  return options.saturate || (bits >= 0 && bits <= 254) ? std::clamp(bits, 0, 254) : 255;
}

}  // namespace

double DecodeSmallFloat(ElementType type, uint32_t bits) {
  if (type == kFloat8E8M0) return bits == 255 ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const Layout layout = LayoutOf(type);
  const uint32_t magnitude = bits & (layout.sign - 1);
  const int exponent = static_cast<int>(magnitude >> layout.mantissa_bits);
  const uint32_t one = 1U << layout.mantissa_bits;
  double value = std::ldexp(magnitude % one + (exponent > 0 ? one : 0),
                            std::max(exponent, 1) - layout.bias - layout.mantissa_bits);
  if (magnitude > layout.largest) value = magnitude == layout.infinity ? INFINITY : NAN;
  if (bits == layout.nan) return NAN;
  return bits & layout.sign ? -value : value;
}

uint32_t EncodeSmallFloat(ElementType type, double value, CastOptions options) {
  if (type == kFloat8E8M0) return EncodePowerOfTwo(value, options);
  const Layout layout = LayoutOf(type);
  const uint32_t sign = std::signbit(value) ? layout.sign : 0;
  if (std::isnan(value)) return layout.nan == kNone ? layout.sign : sign | layout.nan;
  uint64_t magnitude = UINT64_MAX;
  if (std::isfinite(value)) {
    // Patterns count upwards with the value, so a mantissa that rounds up carries by itself.
    const int exponent = std::max(value == 0 ? 0 : std::ilogb(value) + layout.bias, 1);
    const double steps = std::ldexp(std::abs(value), layout.mantissa_bits + layout.bias - exponent);
    magnitude = (static_cast<uint64_t>(exponent - 1) << layout.mantissa_bits) +
                static_cast<uint64_t>(std::nearbyint(steps));
  }
  if (magnitude > layout.largest) {
    const bool saturates = layout.nan == kNone || (options.saturate && BitWidth(type) == 8);
    return sign | (saturates ? layout.largest : std::min(layout.infinity, layout.nan));
  }
  if (magnitude == 0 && layout.nan == layout.sign) return 0;
  return sign | static_cast<uint32_t>(magnitude);
}

}  // namespace sard
