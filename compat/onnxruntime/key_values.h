#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sard::ort {

using Entries = std::map<std::string, std::string, std::less<>>;

// Null if there is no such key.
const char* Find(const Entries& entries, std::string_view key);

// Entries, which C also sees as two arrays.
class OrtKeyValuePairs {
 public:
  explicit OrtKeyValuePairs(Entries entries = {});
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  const Entries& entries() const { return entries_; }
  const char* const* keys() const { return keys_.data(); }
  const char* const* values() const { return values_.data(); }
  void Set(std::string_view key, std::string_view value);
  void Remove(std::string_view key);

 private:
  void FillArrays();

  Entries entries_;
  std::vector<const char*> keys_, values_;
};

}  // namespace sard::ort
