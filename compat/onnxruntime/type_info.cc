#include "type_info.h"

#include <algorithm>

#include "boundary.h"

namespace sard::ort {
namespace {

constexpr ElementType kLastNumberedAlike = kFloat4E2M1;
constexpr ElementType kNumberedAfter[] = {kUInt2, kInt2, kFloat8E8M0};
constexpr int kFirstAfter = static_cast<int>(kLastNumberedAlike) + 1;
constexpr int kNumTypes = kFirstAfter + std::size(kNumberedAfter);

}  // namespace

int ToOrtNumber(ElementType type) {
  if (type <= kLastNumberedAlike) return static_cast<int>(type);
  const auto* found = std::ranges::find(kNumberedAfter, type);
  if (found == std::end(kNumberedAfter)) {
    Fail(Code::kNotImplemented,
         "ONNX Runtime's API has no number for the element type {}. Cast it in the model.",
         ToString(type));
  }
  return kFirstAfter + (found - kNumberedAfter);
}

ElementType ElementTypeFromOrt(int number) {
  if (number < 1 || number >= kNumTypes) {
    Fail(Code::kInvalidArgument, "the element type is {}. Use one from 1 to {}.", number,
         kNumTypes - 1);
  }
  return number < kFirstAfter ? static_cast<ElementType>(number)
                              : kNumberedAfter[number - kFirstAfter];
}

int ToOrtNumber(ValueKind kind) {
  switch (kind) {
    case ValueKind::kTensor: return 1;
    case ValueKind::kSequence: return 2;
    case ValueKind::kMap: return 3;
    case ValueKind::kOpaque: return 4;
    case ValueKind::kSparseTensor: return 5;
    case ValueKind::kOptional: return 6;
    default: return 0;
  }
}

OrtTensorTypeAndShapeInfo::OrtTensorTypeAndShapeInfo(const ValueType& type)
    : element_type(ToOrtNumber(type.element_type())), has_shape(type.has_rank()) {
  for (const Dim& dim : type.dims()) {
    sizes.push_back(dim.is_number() ? dim.number() : -1);
    names.push_back(dim.is_symbol() ? ToString(dim) : "");
  }
}

namespace {

using TensorInfo = OrtTensorTypeAndShapeInfo;

SARD_ORT_FUNCTION(CreateTensorTypeAndShapeInfo, TensorInfo*& out) { out = new TensorInfo; }
SARD_ORT_RELEASE(TensorTypeAndShapeInfo);

SARD_ORT_FUNCTION(SetTensorElementType, TensorInfo& info, int type) { info.element_type = type; }

SARD_ORT_FUNCTION(SetDimensions, TensorInfo& info, const int64_t* sizes, size_t rank) {
  const std::span given = Array(sizes, rank, "sizes");
  info.sizes.assign(given.begin(), given.end());
  info.names.resize(rank);
  info.has_shape = true;
}

SARD_ORT_FUNCTION(SetSymbolicDimensions, TensorInfo& info, const char* const* names, size_t count) {
  const size_t rank = std::max(count, info.sizes.size());
  std::vector<std::string> given;
  for (const char* name : Array(names, count, "names")) given.emplace_back(NotNull(name, "a name"));
  given.resize(rank);
  info.sizes.resize(rank, -1);
  info.names = std::move(given);
  info.has_shape = true;
}

SARD_ORT_FUNCTION(GetTensorElementType, const TensorInfo& info, int& out) {
  out = info.element_type;
}

SARD_ORT_PLAIN(bool, TensorTypeAndShape_HasShape, const TensorInfo& info) { return info.has_shape; }

SARD_ORT_FUNCTION(GetDimensionsCount, const TensorInfo& info, size_t& out) {
  out = info.sizes.size();
}

SARD_ORT_FUNCTION(GetDimensions, const TensorInfo& info, int64_t* sizes, size_t room) {
  const std::span out = Array(sizes, std::min(room, info.sizes.size()), "sizes");
  std::copy_n(info.sizes.begin(), out.size(), out.begin());
}

SARD_ORT_FUNCTION(GetSymbolicDimensions, const TensorInfo& info, const char** names, size_t room) {
  const std::span out = Array(names, std::min(room, info.names.size()), "names");
  for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = info.names[axis].c_str();
}

// The header has a size_t here, and documents -1 for it.
SARD_ORT_FUNCTION(GetTensorShapeElementCount, const TensorInfo& info, size_t& out) {
  const bool is_open = std::ranges::any_of(info.sizes, [](int64_t size) { return size < 0; });
  out = is_open ? -1 : Shape(info.sizes).NumElements();
}

SARD_ORT_RELEASE(TypeInfo);

SARD_ORT_FUNCTION(GetOnnxTypeFromTypeInfo, const OrtTypeInfo& info, int& out) {
  out = ToOrtNumber(info.type.kind());
}

SARD_ORT_FUNCTION(GetDenotationFromTypeInfo, const OrtTypeInfo& info, const char*& text,
                  size_t& length) {
  text = info.type.notes().denotation.c_str();
  length = info.type.notes().denotation.size();
}

// A cast gives a part of the OrtTypeInfo, or null if that is of another kind.
SARD_ORT_FUNCTION(CastTypeInfoToTensorInfo, const OrtTypeInfo& info, const TensorInfo*& out) {
  const bool is_one = info.type.is_tensor() || info.type.kind() == ValueKind::kSparseTensor;
  out = is_one ? &info.tensor : nullptr;
}

SARD_ORT_FUNCTION(CastTypeInfoToMapTypeInfo, const OrtTypeInfo& info, const OrtTypeInfo*& out) {
  out = info.type.kind() == ValueKind::kMap ? &info : nullptr;
}

SARD_ORT_FUNCTION(CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo& info,
                  const OrtTypeInfo*& out) {
  out = info.type.kind() == ValueKind::kSequence ? &info : nullptr;
}

SARD_ORT_FUNCTION(CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo& info,
                  const OrtTypeInfo*& out) {
  out = info.type.kind() == ValueKind::kOptional ? &info : nullptr;
}

// Only a cast gives one, and its OrtTypeInfo owns it.
SARD_ORT_PLAIN(void, ReleaseMapTypeInfo, OrtTypeInfo* /*map*/) {}
SARD_ORT_PLAIN(void, ReleaseSequenceTypeInfo, OrtTypeInfo* /*sequence*/) {}

SARD_ORT_FUNCTION(GetMapKeyType, const OrtTypeInfo& map, int& out) {
  out = ToOrtNumber(map.type.element_type());
}

SARD_ORT_FUNCTION(GetMapValueType, const OrtTypeInfo& map, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(map.type.item());
}

SARD_ORT_FUNCTION(GetSequenceElementType, const OrtTypeInfo& sequence, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(sequence.type.item());
}

SARD_ORT_FUNCTION(GetOptionalContainedTypeInfo, const OrtTypeInfo& optional, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(optional.type.item());
}

}  // namespace
}  // namespace sard::ort
