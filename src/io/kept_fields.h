// Unknown fields of the messages that have no struct: dimensions, shapes and metadata entries.
//
// They are kept among those of the nearest message that has one, inside a field with the number of
// the one that they came in. The writer takes that field out again, and merges it with the members.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace sard::io {

void AppendField(int number, std::string_view content, std::string& fields);
// The contents of the fields with this number.
std::vector<std::string> ContentsOf(std::string_view fields, int number);
std::string Without(std::string_view fields, std::initializer_list<int> numbers);

}  // namespace sard::io
