// The only file that sees nlohmann/json, which is slow to compile.
#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "cli/terminal.h"

namespace sard::cli {

struct Json::Content {
  nlohmann::ordered_json value;
};

Json::Json() : content_(std::make_unique<Content>()) {}
Json::Json(bool value) : Json() { content_->value = value; }
Json::Json(int64_t value) : Json() { content_->value = value; }
Json::Json(double value) : Json() { content_->value = value; }
Json::Json(std::string_view value) : Json() { content_->value = value; }
Json::Json(const Json& other) : Json() { *this = other; }
Json::~Json() = default;

Json& Json::operator=(const Json& other) {
  if (this != &other) content_->value = other.content_->value;
  return *this;
}

Json Json::Array() {
  Json array;
  array.content_->value = nlohmann::ordered_json::array();
  return array;
}

Json Json::Object(const std::vector<std::pair<std::string, Json>>& members) {
  Json object;
  object.content_->value = nlohmann::ordered_json::object();
  for (const auto& [key, member] : members) object.Set(key, member);
  return object;
}

void Json::Add(const Json& item) { content_->value.push_back(item.content_->value); }

void Json::Set(const std::string& key, const Json& member) {
  content_->value[key] = member.content_->value;
}

void Json::Print(bool on_one_line) const {
  constexpr bool kAsciiOnly = true;
  PrintDocument(content_->value.dump(on_one_line ? -1 : 2, ' ', kAsciiOnly,
                                     nlohmann::json::error_handler_t::replace) +
                '\n');
}

}  // namespace sard::cli
