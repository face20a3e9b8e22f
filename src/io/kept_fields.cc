#include "io/kept_fields.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "io/field_reader.h"

namespace sard::io {

void AppendField(int number, std::string_view content, std::string& fields) {
  protozero::add_varint_to_buffer(&fields,
                                  number << 3 | static_cast<int>(WireType::length_delimited));
  protozero::add_varint_to_buffer(&fields, content.size());
  fields += content;
}

std::vector<std::string> ContentsOf(std::string_view fields, int number) {
  std::vector<std::string> contents;
  if (fields.empty()) return contents;
  Window window({fields.data(), fields.size(), nullptr});
  for (FieldReader field(window); field.Next();) {
    if (field.number() == number) contents.emplace_back(field.View());
  }
  return contents;
}

std::string Without(std::string_view fields, std::initializer_list<int> numbers) {
  std::string rest;
  if (fields.empty()) return rest;
  Window window({fields.data(), fields.size(), nullptr});
  for (FieldReader field(window); field.Next();) {
    if (std::find(numbers.begin(), numbers.end(), field.number()) == numbers.end()) {
      rest += field.whole_field();
    }
  }
  return rest;
}

}  // namespace sard::io
