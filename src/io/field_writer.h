// Writes protobuf messages of any size as a stream.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "io/field_reader.h"
#include "sard/bytes.h"

namespace sard::io {

using Sink = FunctionRef<void(std::string_view)>;

// Sends the bytes in pieces, so that few are in memory at a time.
void StreamBytes(const Bytes& bytes, Sink sink);

// A message's length goes before its content. So the content is described twice: once to Measure,
// which reads no weights, and once more, unchanged, to Emit.
class FieldWriter {
 public:
  using Content = FunctionRef<void()>;

  uint64_t Measure(Content content);
  void Emit(Content content, Sink sink);
  // Does both.
  std::string Collect(Content content);

  void Raw(std::string_view bytes);
  void Varint(uint64_t value);

  void Int(int number, int64_t value);
  void Float(int number, float value);
  void String(int number, std::string_view value);
  void Strings(int number, const std::vector<std::string>& values);
  void Data(int number, const Bytes& value);
  void Message(int number, Content content);
  // These leave out a default value.
  void IntIfSet(int number, int64_t value);
  void StringIfSet(int number, std::string_view value);

 private:
  void Key(int number, WireType type);

  const Sink* sink_ = nullptr;  // Null while measuring.
  uint64_t size_ = 0;
  std::vector<uint64_t> lengths_;  // Of the messages, in the order in which they start.
  size_t next_length_ = 0;
};

}  // namespace sard::io
