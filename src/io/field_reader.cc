#include "io/field_reader.h"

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

}  // namespace

bool FieldReader::Next() {
  if (next_ == end_) {
    CheckCancelled();  // Once for each message.
    return false;
  }
  start_ = next_;
  const uint64_t key = TakeVarint(next_, end_);
  if (key < 8 || key > UINT32_MAX) Fail<FormatError>("{} is not a field number.", key >> 3);
  number_ = static_cast<int>(key >> 3);
  type_ = static_cast<WireType>(key & 7);
  uint64_t length = 0;
  switch (type_) {
    case WireType::varint: varint_ = TakeVarint(next_, end_); break;
    case WireType::fixed32: length = 4; break;
    case WireType::fixed64: length = 8; break;
    case WireType::length_delimited: length = TakeVarint(next_, end_); break;
    default: Fail<FormatError>("field {} has the unknown wire type {}.", number_, key & 7);
  }
  if (length > static_cast<uint64_t>(end_ - next_)) {
    Fail<FormatError>(
        "field {} takes {} bytes but only {} are left, so the data is truncated or damaged.",
        number_, length, end_ - next_);
  }
  payload_ = {next_, length};
  next_ += length;
  return true;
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
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view FieldReader::View() const {
  Expect(WireType::length_delimited);
  return payload_;
}

void FieldReader::ForEachInt(FunctionRef<void(int64_t)> visit) const {
  if (type_ != WireType::length_delimited) return visit(Int());
  for (const char* at = payload_.data(); at != next_;) {
    CheckCancelled();
    visit(static_cast<int64_t>(TakeVarint(at, next_)));
  }
}

void FieldReader::AppendInts(std::vector<int64_t>& values) const {
  ForEachInt([&](int64_t value) { values.push_back(value); });
}

std::string_view FieldReader::FixedWidthValues(size_t width) const {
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
