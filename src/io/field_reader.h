// Steps through the fields of one protobuf message.
#pragma once

#include <cstdint>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "io/message.h"

namespace sard::io {

using WireType = protozero::pbf_wire_type;

// This stands in for protozero's own reader, which cuts lengths to 32 bits. Bytes that are not
// protobuf, or a field of another wire type than the one asked for, give a FormatError. A view
// lasts until the next call to any reader of the same source.
class FieldReader {
 public:
  explicit FieldReader(Message message) : rest_(message), whole_(message), payload_(message) {}

  // Moves to the next field, if there is one.
  bool Next();
  int number() const { return number_; }
  std::string_view whole_field() const { return whole_.view(); }
  WireType type() const { return type_; }

  int64_t Int() const;
  float Float() const;
  Message Content() const;
  std::string_view View() const { return Content().view(); }

  // These take a repeated field, packed or not.
  void ForEachInt(FunctionRef<void(int64_t)> visit) const;
  void AppendInts(std::vector<int64_t>& values) const;
  Message FixedWidthValues(size_t width) const;

  // These set a member. A default value cannot be told from an absent one there, so that field is
  // kept among the unknown ones too.
  void Set(std::string& member, std::string& unknown_fields) const;
  void Set(int64_t& member, std::string& unknown_fields) const;

 private:
  void Expect(WireType type) const;
  void TakeField();

  Message rest_, whole_, payload_;
  int number_ = 0;
  WireType type_ = WireType::unknown;
  uint64_t varint_ = 0;
};

}  // namespace sard::io
