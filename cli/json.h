// The value that --json prints.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sard::cli {

// Json::Object({{"name", name}, {"sizes", sizes}}). Members keep their order. A number that is not
// finite becomes null, and broken UTF-8 becomes U+FFFD.
class Json {
 public:
  Json();  // null
  Json(bool value);
  Json(int64_t value);
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  template <class T>
  Json(const std::vector<T>& items) : Json(Array()) {
    for (const T& item : items) Add(item);
  }
  Json(const Json& other);
  Json& operator=(const Json& other);
  ~Json();

  static Json Array();
  static Json Object(const std::vector<std::pair<std::string, Json>>& members = {});

  void Add(const Json& item);                            // For an array.
  void Set(const std::string& key, const Json& member);  // For an object.
  void Print(bool on_one_line = false) const;

 private:
  struct Content;
  std::unique_ptr<Content> content_;
};

}  // namespace sard::cli
