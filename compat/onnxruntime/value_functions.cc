// The slots that make values and read them.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "boundary.h"
#include "type_info.h"
#include "value.h"

namespace sard::ort {
namespace {

SARD_ORT_RELEASE(Value);

// Any value.

SARD_ORT_FUNCTION(HasValue, const OrtValue& value, int& out) {
  out = value.kind != ValueKind::kUnknown;
}

SARD_ORT_FUNCTION(IsTensor, const OrtValue& value, int& out) { out = value.is_tensor(); }

SARD_ORT_FUNCTION(IsSparseTensor, const OrtValue& value, int& out) {
  out = value.kind == ValueKind::kSparseTensor;
}

SARD_ORT_FUNCTION(GetValueType, const OrtValue& value, int& out) { out = ToOrtNumber(value.kind); }

SARD_ORT_FUNCTION(GetTypeInfo, const OrtValue& value, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(value.type());
}

// Tensors.

SARD_ORT_FUNCTION(CreateTensorAsOrtValue, OrtAllocator& allocator, const int64_t* shape,
                  size_t rank, int type, OrtValue*& out) {
  out = new OrtValue(NewTensor(allocator, ElementTypeFromOrt(type), Array(shape, rank, "shape")));
}

SARD_ORT_FUNCTION(CreateTensorWithDataAsOrtValue, const OrtMemoryInfo& memory, void* data,
                  size_t size, const int64_t* shape, size_t rank, int type, OrtValue*& out) {
  const ElementType element_type = ElementTypeFromOrt(type);
  const std::span sizes = Array(shape, rank, "shape");
  const size_t needed = ByteSize(element_type, sizes);
  if (size < needed) {
    Fail(Code::kInvalidArgument, "{}{} takes {} bytes, but the buffer has {}. Give a larger one.",
         ToString(element_type), ToString(Shape(sizes)), needed, size);
  }
  if (needed > 0) NotNull(data, "data");
  out = new OrtValue(TensorOver(Bytes(data, needed, nullptr), element_type, sizes, memory));
}

SARD_ORT_FUNCTION(CreateTensorWithDataAndDeleterAsOrtValue, OrtAllocator& deleter, void* data,
                  size_t size, const int64_t* shape, size_t rank, int type, OrtValue*& out) {
  NotNull(deleter.free, "the deleter's Free");
  // The memory stays the caller's until nothing can fail any more.
  const auto owner = std::make_shared<Allocated<char>>(nullptr, FreeWith{&deleter});
  CreateTensorWithDataAsOrtValue(MemoryOf(deleter), data, size, shape, rank, type, out);
  owner->reset(static_cast<char*>(data));
  out->tensor().data = Bytes(data, out->tensor().data.size(), owner);
}

SARD_ORT_FUNCTION(GetTensorMutableData, OrtValue& value, void*& out) { out = value.data(); }
SARD_ORT_FUNCTION(GetTensorData, const OrtValue& value, const void*& out) { out = value.data(); }

SARD_ORT_FUNCTION(GetTensorSizeInBytes, const OrtValue& value, size_t& out) {
  out = ByteSize(value.tensor().type, value.tensor().dims);
}

SARD_ORT_FUNCTION(GetTensorMemoryInfo, const OrtValue& value, const OrtMemoryInfo*& out) {
  out = &value.memory;
}

SARD_ORT_FUNCTION(GetTensorTypeAndShape, const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
  out = new OrtTensorTypeAndShapeInfo(value.tensor().value_type());
}

SARD_ORT_FUNCTION(GetTensorElementTypeAndShapeDataReference, const OrtValue& value, int& type,
                  const int64_t*& shape, size_t& rank) {
  const StoredTensor& tensor = value.tensor();
  type = ToOrtNumber(tensor.type);
  shape = tensor.dims.empty() ? nullptr : tensor.dims.data();
  rank = tensor.dims.size();
}

SARD_ORT_FUNCTION(TensorAt, OrtValue& value, const int64_t* location, size_t rank, void*& out) {
  const StoredTensor& tensor = value.tensor();
  if (BitWidth(tensor.type) < 8) {
    Fail(Code::kInvalidArgument, "an element of {} has no address. Read the whole tensor.",
         ToString(tensor.type));
  }
  const std::span indices = Array(location, rank, "location");
  const auto is_within = [](int64_t index, int64_t size) { return index >= 0 && index < size; };
  if (!std::ranges::equal(indices, tensor.dims, is_within)) {
    Fail(Code::kInvalidArgument, "the location {} is outside the shape {}. Give one inside it.",
         ToString(Shape(indices)), ToString(Shape(tensor.dims)));
  }
  int64_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) offset = offset * tensor.dims[axis] + indices[axis];
  out = static_cast<std::byte*>(value.data()) + offset * ElementSize(tensor.type);
}

SARD_ORT_FUNCTION(CopyTensors, const void* /*env*/, const OrtValue* const* sources,
                  OrtValue* const* targets, void* /*stream*/, size_t count) {
  const std::span from = Array(sources, count, "sources");
  const std::span to = Array(targets, count, "targets");
  for (size_t i = 0; i < count; ++i) {
    if (AreAlike(*NotNull(from[i], "a source"), *NotNull(to[i], "a target"))) continue;
    Fail(Code::kInvalidArgument, "source {} is {}, but its target is {}. Give tensors that match.",
         i, ToString(from[i]->type()), ToString(to[i]->type()));
  }
  for (size_t i = 0; i < count; ++i) CopyElements(*from[i], *to[i]);
}

// Strings. Those that are read out have no terminating zero.

std::string& StringAt(const OrtValue& value, size_t index) {
  CheckIndex(index, value.strings().size(), "strings");
  return value.strings()[index];
}

void CheckCount(const OrtValue& value, size_t count, std::string_view things) {
  if (count == value.strings().size()) return;
  Fail(Code::kInvalidArgument, "there are {} {} for a tensor of {} strings. Give one for each.",
       count, things, value.strings().size());
}

char* TextBuffer(char* buffer, size_t room, size_t needed) {
  if (room < needed) {
    Fail(Code::kInvalidArgument, "the text has {} bytes, but the buffer has {}. Give a larger one.",
         needed, room);
  }
  return Array(buffer, needed, "buffer").data();
}

SARD_ORT_FUNCTION(FillStringTensor, OrtValue& value, const char* const* texts, size_t count) {
  CheckCount(value, count, "texts");
  auto next = value.strings().begin();
  for (const char* text : Array(texts, count, "texts")) *next++ = NotNull(text, "a text");
}

SARD_ORT_FUNCTION(FillStringTensorElement, OrtValue& value, std::string_view text, size_t index) {
  StringAt(value, index) = text;
}

SARD_ORT_FUNCTION(GetResizedStringTensorElementBuffer, OrtValue& value, size_t index, size_t length,
                  char*& out) {
  std::string& text = StringAt(value, index);
  text.resize(length);
  out = text.data();
}

SARD_ORT_FUNCTION(GetStringTensorDataLength, const OrtValue& value, size_t& out) {
  size_t length = 0;
  for (const std::string& text : value.strings()) length += text.size();
  out = length;
}

SARD_ORT_FUNCTION(GetStringTensorContent, const OrtValue& value, char* buffer, size_t room,
                  size_t* offsets, size_t count) {
  CheckCount(value, count, "offsets");
  size_t needed = 0;
  GetStringTensorDataLength(value, needed);
  char* next = TextBuffer(buffer, room, needed);
  auto offset = Array(offsets, count, "offsets").begin();
  for (const std::string& text : value.strings()) {
    *offset++ = next - buffer;
    next = std::ranges::copy(text, next).out;
  }
}

SARD_ORT_FUNCTION(GetStringTensorElementLength, const OrtValue& value, size_t index, size_t& out) {
  out = StringAt(value, index).size();
}

SARD_ORT_FUNCTION(GetStringTensorElement, const OrtValue& value, size_t room, size_t index,
                  char* buffer) {
  const std::string& text = StringAt(value, index);
  std::ranges::copy(text, TextBuffer(buffer, room, text.size()));
}

// Sequences and maps.

const std::vector<OrtValue>& PartsOf(const OrtValue& value) {
  if (value.kind == ValueKind::kSequence || value.kind == ValueKind::kMap) return value.items;
  Fail(Code::kInvalidArgument, "the value is {}, which has no parts. Give a sequence or a map.",
       ToString(value.type()));
}

SARD_ORT_FUNCTION(CreateValue, const OrtValue* const* parts, size_t count, int kind,
                  OrtValue*& out) {
  std::vector<OrtValue> items;
  for (const OrtValue* part : Array(parts, count, "parts")) {
    items.push_back(*NotNull(part, "a part"));
  }
  if (kind == ToOrtNumber(ValueKind::kSequence)) {
    out = new OrtValue(NewSequence(std::move(items)));
  } else if (kind == ToOrtNumber(ValueKind::kMap) && count == 2) {
    out = new OrtValue(NewMap(items[0].tensor().ToTensor(), items[1].tensor().ToTensor()));
  } else {
    Fail(Code::kInvalidArgument,
         "the ONNXType is {}, with {} parts. Ask for a sequence, or for a map of keys and values.",
         kind, count);
  }
}

SARD_ORT_FUNCTION(GetValueCount, const OrtValue& value, size_t& out) {
  out = PartsOf(value).size();
}

SARD_ORT_FUNCTION(GetValue, const OrtValue& value, int index, OrtAllocator* /*allocator*/,
                  OrtValue*& out) {
  if (index < 0) Fail(Code::kInvalidArgument, "the index is {}. Count from 0.", index);
  CheckIndex(index, PartsOf(value).size(), "parts");
  out = new OrtValue(Clone(value.items[index]));
}

}  // namespace
}  // namespace sard::ort
