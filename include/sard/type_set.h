// Sets of value types, for the constraints in a schema.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "sard/value_type.h"

namespace sard {

class SARD_API TypeSet {
 public:
  constexpr TypeSet() = default;
  // Tensors of these element types.
  constexpr TypeSet(ElementType type) : TypeSet({type}) {}
  constexpr TypeSet(std::initializer_list<ElementType> types) {
    for (const ElementType type : types) masks_[kTensor] |= uint64_t{1} << static_cast<int>(type);
  }
  // Reads a name such as "seq(tensor(float))".
  static TypeSet Parse(std::string_view name);

  constexpr TypeSet operator|(TypeSet other) const {
    for (int form = 0; form < kNumForms; ++form) other.masks_[form] |= masks_[form];
    return other;
  }
  constexpr TypeSet InSparseTensor() const { return Moved(kTensor, kSparse); }
  constexpr TypeSet InSequence() const {
    return Moved(kTensor, kSequence) | Moved(kIntMap, kIntMaps) | Moved(kStringMap, kStringMaps);
  }
  constexpr TypeSet InOptional() const {
    return Moved(kTensor, kOptional) | Moved(kSequence, kOptionalSequence);
  }
  // `key` is kInt64 or kString.
  constexpr TypeSet InMap(ElementType key) const {
    return Moved(kTensor, key == kString ? kStringMap : kIntMap);
  }

  // A type with unknown parts is in the set if it might be.
  bool Contains(const ValueType& type) const;
  // The set's one member, or an unknown type if there are more.
  ValueType OnlyMember() const;
  std::vector<std::string> Names() const;

 private:
  // What can stand around an element type. Each form has a mask of element types.
  enum Form {
    kTensor,
    kSparse,
    kSequence,
    kOptional,
    kOptionalSequence,
    kIntMap,
    kStringMap,
    kIntMaps,
    kStringMaps,
    kNumForms
  };

  static ValueType Member(int form, ElementType type);
  constexpr TypeSet Moved(Form from, Form to) const {
    TypeSet moved;
    moved.masks_[to] = masks_[from];
    return moved;
  }

  std::array<uint64_t, kNumForms> masks_{};
};

// The lists that ONNX's schemas use again and again.
inline constexpr TypeSet kFloatTypes = {kFloat16, kFloat32, kFloat64};
inline constexpr TypeSet kSignedTypes = {kInt8, kInt16, kInt32, kInt64};
inline constexpr TypeSet kUnsignedTypes = {kUInt8, kUInt16, kUInt32, kUInt64};
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kIndexTypes = {kInt32, kInt64};
inline constexpr TypeSet kWideNumericTypes = kFloatTypes | kIndexTypes | kUInt32 | kUInt64;
inline constexpr TypeSet kNumericTypes = kFloatTypes | kIntegerTypes;
inline constexpr TypeSet kFloat8Types = {kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2,
                                         kFloat8E5M2FNUZ};
inline constexpr TypeSet kFloat6Types = {kFloat6E2M3, kFloat6E3M2};
// Every type of the first ONNX release: all but bfloat16 and the types of 8 bits or fewer that
// came after it.
inline constexpr TypeSet kClassicTypes = kNumericTypes | kBool | kString | kComplex64 | kComplex128;

}  // namespace sard
