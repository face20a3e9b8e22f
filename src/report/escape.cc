#include "report/escape.h"

#include <utf8proc.h>

#include <cmath>

#include "base/format.h"

namespace sard::report {
namespace {

bool IsVisible(utf8proc_int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
         category != UTF8PROC_CATEGORY_CN && category != UTF8PROC_CATEGORY_ZL &&
         category != UTF8PROC_CATEGORY_ZP;
}

// Both languages escape quotes and backslashes alike. Each has one more character to fear.
std::string Escaped(std::string_view text, char special, std::string_view replacement) {
  std::string escaped;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    if (size < 1) {
      escaped += Format("\\\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (!IsVisible(code)) {
      escaped += code > 0xffff ? Format("\\\\U{:08x}", code) : Format("\\\\u{:04x}", code);
    } else if (code == special) {
      escaped += replacement;
    } else {
      if (code == '"' || code == '\\') escaped += '\\';
      escaped += text.substr(0, size);
    }
    text.remove_prefix(size < 1 ? 1 : size);
  }
  return escaped;
}

}  // namespace

std::string JsonString(std::string_view text) { return '"' + Escaped(text, '<', "\\u003c") + '"'; }

std::string DotLabel(std::string_view text) {
  constexpr size_t kLongest = 200;  // Graphviz refuses strings past 16 kB.
  return Escaped(text.substr(0, kLongest), '&', "&amp;") + (text.size() > kLongest ? "..." : "");
}

std::string JsonList(const std::vector<std::string>& items) { return '[' + Join(items, ",") + ']'; }

std::string JsonList(const std::vector<int>& numbers) {
  std::vector<std::string> items;
  for (const int number : numbers) items.push_back(std::to_string(number));
  return JsonList(items);
}

std::string JsonList(const Metadata& pairs) {
  std::vector<std::string> items;
  for (const auto& [key, value] : pairs) {
    items.push_back(Format("[{},{}]", JsonString(key), JsonString(value)));
  }
  return JsonList(items);
}

std::string JsonNumber(double number) {
  return std::isfinite(number) ? Format("{}", number) : "null";
}

}  // namespace sard::report
