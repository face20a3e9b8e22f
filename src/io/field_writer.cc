#include "io/field_writer.h"

#include <algorithm>
#include <protozero/varint.hpp>

#include "sard/cancel.h"

namespace sard::io {

void StreamBytes(const Bytes& bytes, Sink sink) {
  constexpr size_t kPieceSize = 1 << 20;
  for (size_t at = 0; at < bytes.size(); at += kPieceSize) {
    CheckCancelled();
    sink(bytes.Slice(at, std::min(kPieceSize, bytes.size() - at)).view());
  }
}

uint64_t FieldWriter::Measure(Content content) {
  sink_ = nullptr;
  size_ = 0;
  lengths_.clear();
  content();
  return size_;
}

void FieldWriter::Emit(Content content, Sink sink) {
  sink_ = &sink;
  next_length_ = 0;
  content();
  sink_ = nullptr;
}

std::string FieldWriter::Collect(Content content) {
  std::string bytes;
  bytes.reserve(Measure(content));
  Emit(content, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

void FieldWriter::Raw(std::string_view bytes) {
  size_ += bytes.size();
  if (sink_ && !bytes.empty()) (*sink_)(bytes);
}

void FieldWriter::Varint(uint64_t value) {
  char bytes[protozero::max_varint_length];
  Raw({bytes, static_cast<size_t>(protozero::add_varint_to_buffer(bytes, value))});
}

void FieldWriter::Key(int number, WireType type) { Varint(number << 3 | static_cast<int>(type)); }

void FieldWriter::Int(int number, int64_t value) {
  Key(number, WireType::varint);
  Varint(value);
}

void FieldWriter::Float(int number, float value) {
  Key(number, WireType::fixed32);
  Raw({reinterpret_cast<const char*>(&value), sizeof value});
}

void FieldWriter::String(int number, std::string_view value) {
  Key(number, WireType::length_delimited);
  Varint(value.size());
  Raw(value);
}

void FieldWriter::Strings(int number, const std::vector<std::string>& values) {
  for (const std::string& value : values) String(number, value);
}

void FieldWriter::Data(int number, const Bytes& value) {
  Key(number, WireType::length_delimited);
  Varint(value.size());
  size_ += value.size();
  if (sink_) StreamBytes(value, *sink_);
}

void FieldWriter::Message(int number, Content content) {
  CheckCancelled();
  Key(number, WireType::length_delimited);
  if (sink_) {
    Varint(lengths_[next_length_++]);
    return content();
  }
  const size_t slot = lengths_.size();
  lengths_.push_back(size_);
  content();
  lengths_[slot] = size_ - lengths_[slot];
  Varint(lengths_[slot]);
}

void FieldWriter::IntIfSet(int number, int64_t value) {
  if (value != 0) Int(number, value);
}

void FieldWriter::StringIfSet(int number, std::string_view value) {
  if (!value.empty()) String(number, value);
}

}  // namespace sard::io
