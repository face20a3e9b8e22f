#include "key_values.h"

#include <utility>

#include "boundary.h"

namespace sard::ort {

const char* Find(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : found->second.c_str();
}

OrtKeyValuePairs::OrtKeyValuePairs(Entries entries) : entries_(std::move(entries)) { FillArrays(); }

void OrtKeyValuePairs::Set(std::string_view key, std::string_view value) {
  // With room made first, the arrays cannot end up shorter than the entries.
  keys_.reserve(entries_.size() + 1);
  values_.reserve(entries_.size() + 1);
  entries_.insert_or_assign(std::string(key), std::string(value));
  FillArrays();
}

void OrtKeyValuePairs::Remove(std::string_view key) {
  entries_.erase(std::string(key));
  FillArrays();
}

void OrtKeyValuePairs::FillArrays() {
  keys_.clear();
  values_.clear();
  for (const auto& [key, value] : entries_) {
    keys_.push_back(key.c_str());
    values_.push_back(value.c_str());
  }
}

namespace {

SARD_ORT_PLAIN(void, CreateKeyValuePairs, OrtKeyValuePairs*& out) {
  out = nullptr;
  out = new OrtKeyValuePairs;
}

SARD_ORT_RELEASE(KeyValuePairs);

SARD_ORT_PLAIN(void, AddKeyValuePair, OrtKeyValuePairs& pairs, std::string_view key,
               std::string_view value) {
  if (!key.empty()) pairs.Set(key, value);
}

SARD_ORT_PLAIN(void, RemoveKeyValuePair, OrtKeyValuePairs& pairs, std::string_view key) {
  pairs.Remove(key);
}

SARD_ORT_PLAIN(const char*, GetKeyValue, const OrtKeyValuePairs& pairs, std::string_view key) {
  return Find(pairs.entries(), key);
}

SARD_ORT_PLAIN(void, GetKeyValuePairs, const OrtKeyValuePairs& pairs, const char* const*& keys,
               const char* const*& values, size_t& count) {
  keys = pairs.keys();
  values = pairs.values();
  count = pairs.entries().size();
}

}  // namespace
}  // namespace sard::ort
