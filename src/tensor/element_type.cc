#include "sard/element_type.h"

#include <cctype>

#include "base/format.h"

namespace sard {
namespace {

enum class Family { kOther, kFloat, kSigned, kUnsigned };
using enum Family;

struct Traits {
  std::string_view name;
  int bits;
  Family family;
};

constexpr Traits kTraits[] = {
    {"undefined", 0, kOther},      {"float", 32, kFloat},     {"uint8", 8, kUnsigned},
    {"int8", 8, kSigned},          {"uint16", 16, kUnsigned}, {"int16", 16, kSigned},
    {"int32", 32, kSigned},        {"int64", 64, kSigned},    {"string", 0, kOther},
    {"bool", 8, kOther},           {"float16", 16, kFloat},   {"double", 64, kFloat},
    {"uint32", 32, kUnsigned},     {"uint64", 64, kUnsigned}, {"complex64", 64, kOther},
    {"complex128", 128, kOther},   {"bfloat16", 16, kFloat},  {"float8e4m3fn", 8, kFloat},
    {"float8e4m3fnuz", 8, kFloat}, {"float8e5m2", 8, kFloat}, {"float8e5m2fnuz", 8, kFloat},
    {"uint4", 4, kUnsigned},       {"int4", 4, kSigned},      {"float4e2m1", 4, kFloat},
    {"float8e8m0", 8, kFloat},     {"uint2", 2, kUnsigned},   {"int2", 2, kSigned},
    {"float6e2m3", 6, kFloat},     {"float6e3m2", 6, kFloat},
};

const Traits& TraitsOf(ElementType type) {
  return kTraits[IsKnown(type) ? static_cast<int>(type) : 0];
}

}  // namespace

bool IsFloat(ElementType type) { return TraitsOf(type).family == kFloat; }
bool IsSignedInteger(ElementType type) { return TraitsOf(type).family == kSigned; }
bool IsUnsignedInteger(ElementType type) { return TraitsOf(type).family == kUnsigned; }
int BitWidth(ElementType type) { return TraitsOf(type).bits; }

size_t ElementSize(ElementType type) {
  return type == kString ? sizeof(std::string) : (BitWidth(type) + 7) / 8;
}

std::string ToString(ElementType type) {
  if (type != kUndefined && !IsKnown(type)) return Format("type {}", static_cast<int>(type));
  return std::string(TraitsOf(type).name);
}

std::optional<ElementType> ParseElementType(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower == "float32") return kFloat32;
  if (lower == "float64") return kFloat64;
  for (const Traits& traits : kTraits) {
    if (traits.name == lower) return static_cast<ElementType>(&traits - kTraits);
  }
  return std::nullopt;
}

}  // namespace sard
