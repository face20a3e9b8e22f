#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "sard/export.h"

namespace sard {

// The numbers are those of ONNX's TensorProto.DataType.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};
using enum ElementType;

inline constexpr ElementType kLastElementType = kFloat6E3M2;

// False for kUndefined and for numbers that this release does not know.
constexpr bool IsKnown(ElementType type) { return type >= kFloat32 && type <= kLastElementType; }
SARD_API bool IsFloat(ElementType type);
SARD_API bool IsSignedInteger(ElementType type);
SARD_API bool IsUnsignedInteger(ElementType type);  // Not kBool.
inline bool IsInteger(ElementType type) { return IsSignedInteger(type) || IsUnsignedInteger(type); }

// Bits for each element in a file. Strings have none.
SARD_API int BitWidth(ElementType type);
// Bytes for each element in a Tensor. As in NumPy, one of under 8 bits takes the low bits of a
// byte of its own. A string element is a std::string.
SARD_API size_t ElementSize(ElementType type);

// The name in ONNX's text syntax, such as "float" or "int64".
SARD_API std::string ToString(ElementType type);
// Takes those names in any case, and NumPy's "float32" and "float64".
SARD_API std::optional<ElementType> ParseElementType(std::string_view name);

template <class T>
constexpr ElementType ElementTypeOf() {
  if constexpr (std::is_same_v<T, float>) return kFloat32;
  if constexpr (std::is_same_v<T, double>) return kFloat64;
  if constexpr (std::is_same_v<T, bool>) return kBool;
  if constexpr (std::is_same_v<T, int8_t>) return kInt8;
  if constexpr (std::is_same_v<T, int16_t>) return kInt16;
  if constexpr (std::is_same_v<T, int32_t>) return kInt32;
  if constexpr (std::is_same_v<T, int64_t>) return kInt64;
  if constexpr (std::is_same_v<T, uint8_t>) return kUInt8;
  if constexpr (std::is_same_v<T, uint16_t>) return kUInt16;
  if constexpr (std::is_same_v<T, uint32_t>) return kUInt32;
  if constexpr (std::is_same_v<T, uint64_t>) return kUInt64;
  if constexpr (std::is_same_v<T, std::string>) return kString;
  return kUndefined;
}

}  // namespace sard
