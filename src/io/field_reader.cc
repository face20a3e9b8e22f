#include "io/field_reader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/format.h"
#include "sard/cancel.h"

namespace sard::io {
namespace {

static_assert(std::endian::native == std::endian::little, "Weights are used as files store them.");

uint64_t TakeVarint(const char*& at, const char* end) {
  try {
    return protozero::decode_varint(&at, end);
  } catch (const protozero::exception&) {
    Fail<FormatError>("a number does not end, so the data is truncated or damaged.");
  }
}

// The two ends of a group, which is protobuf's old form of a nested message.
constexpr auto kGroupStart = static_cast<WireType>(3), kGroupEnd = static_cast<WireType>(4);

}  // namespace

bool FieldReader::Next() {
  if (rest_.size() == 0) {
    CheckCancelled();  // Once for each message.
    return false;
  }
  const Message start = rest_;
  TakeField();
  if (type_ == kGroupEnd) Fail<FormatError>("field {} has the unknown wire type 4.", number_);
  if (type_ == kGroupStart) {
    const int group = number_;
    for (int64_t depth = 1; depth > 0 && rest_.size() > 0;) {
      TakeField();
      depth += type_ == kGroupStart ? 1 : type_ == kGroupEnd ? -1 : 0;
      if (depth > 0) number_ = 0;
    }
    if (number_ != group || type_ != kGroupEnd) {
      Fail<FormatError>("field {} does not end, so the data is truncated or damaged.", group);
    }
    type_ = kGroupStart;
  }
  whole_ = start.First(start.size() - rest_.size());
  return true;
}

void FieldReader::TakeField() {
  const std::string_view header =
      rest_.First(std::min<size_t>(rest_.size(), size_t{2} * protozero::max_varint_length)).view();
  const char *next = header.data(), *end = next + header.size();
  const uint64_t key = TakeVarint(next, end);
  if (key < 8 || key > UINT32_MAX) Fail<FormatError>("{} is not a field number.", key >> 3);
  number_ = static_cast<int>(key >> 3);
  type_ = static_cast<WireType>(key & 7);
  uint64_t length = 0;
  switch (type_) {
    case WireType::varint: varint_ = TakeVarint(next, end); break;
    case WireType::fixed32: length = 4; break;
    case WireType::fixed64: length = 8; break;
    case WireType::length_delimited: length = TakeVarint(next, end); break;
    default:
      if (type_ == kGroupStart || type_ == kGroupEnd) break;
      Fail<FormatError>("field {} has the unknown wire type {}.", number_, key & 7);
  }
  rest_ = rest_.After(next - header.data());
  if (length > rest_.size()) {
    Fail<FormatError>(
        "field {} takes {} bytes but only {} are left, so the data is truncated or damaged.",
        number_, length, rest_.size());
  }
  payload_ = rest_.First(length);
  rest_ = rest_.After(length);
}

void FieldReader::Expect(WireType type) const {
  if (type_ != type) {
    Fail<FormatError>("field {} has wire type {} where ONNX has {}.", number_,
                      static_cast<int>(type_), static_cast<int>(type));
  }
}

int64_t FieldReader::Int() const {
  Expect(WireType::varint);
  return static_cast<int64_t>(varint_);
}

float FieldReader::Float() const {
  Expect(WireType::fixed32);
  float value = 0;
  std::memcpy(&value, payload_.view().data(), sizeof value);
  return value;
}

Message FieldReader::Content() const {
  Expect(WireType::length_delimited);
  return payload_;
}

void FieldReader::ForEachInt(FunctionRef<void(int64_t)> visit) const {
  if (type_ != WireType::length_delimited) return visit(Int());
  const std::string_view numbers = payload_.view();
  for (const char *at = numbers.data(), *end = at + numbers.size(); at != end;) {
    CheckCancelled();
    visit(static_cast<int64_t>(TakeVarint(at, end)));
  }
}

void FieldReader::AppendInts(std::vector<int64_t>& values) const {
  ForEachInt([&](int64_t value) { values.push_back(value); });
}

Message FieldReader::FixedWidthValues(size_t width) const {
  if (type_ != WireType::length_delimited) {
    Expect(width == 4 ? WireType::fixed32 : WireType::fixed64);
  }
  if (payload_.size() % width != 0) {
    Fail<FormatError>("field {} has {} bytes for numbers of {} bytes each.", number_,
                      payload_.size(), width);
  }
  return payload_;
}

void FieldReader::Set(std::string& member, std::string& unknown_fields) const {
  member = View();
  if (member.empty()) unknown_fields += whole_field();
}

void FieldReader::Set(int64_t& member, std::string& unknown_fields) const {
  member = Int();
  if (member == 0) unknown_fields += whole_field();
}

}  // namespace sard::io
