// Expressions for sizes. Simplifying one must not change its value.
#include <algorithm>
#include <cctype>

#include "fuzz/fuzz.h"
#include "sard/dim.h"

namespace sard::fuzz {
namespace {

bool IsNameCharacter(unsigned char c) { return std::isalnum(c) || c == '_' || c >= 0x80; }

int64_t SizeOf(std::string_view name, int round) {
  return static_cast<int64_t>((std::hash<std::string_view>()(name) >> round * 8) %
                              (3 + round * 20));
}

// The text with numbers for its names, which leaves nothing to simplify.
std::string WithNumbers(std::string_view text, int round) {
  std::string result;
  while (!text.empty()) {
    const std::string_view word(text.begin(),
                                std::find_if_not(text.begin(), text.end(), IsNameCharacter));
    const std::string_view token = word.empty() ? text.substr(0, 1) : word;
    const bool is_name = !word.empty() && !std::isdigit(static_cast<unsigned char>(word[0])) &&
                         word != "min" && word != "max";
    result += is_name ? std::to_string(SizeOf(word, round)) : std::string(token);
    text.remove_prefix(token.size());
  }
  return result;
}

void Try(std::string_view text) {
  const Dim dim = Dim::Parse(text);
  if (dim.is_symbol() && ToString(dim) == text) return;
  const std::string printed = ToString(dim);
  for (int round = 0; round < 3; ++round) {
    // Overflow and division by zero give no number.
    const Dim want = Dim::Parse(WithNumbers(text, round));
    if (!want.is_number()) continue;
    const Dim substituted =
        dim.Substitute([&](const Dim& symbol) { return SizeOf(ToString(symbol), round); });
    const Dim reread = Dim::Parse(WithNumbers(printed, round));
    const std::string detail = printed + " for " + WithNumbers(text, round);
    Require(!substituted.is_number() || substituted == want, "the value is kept", detail);
    Require(!reread.is_number() || reread == want, "printing keeps the value", detail);
    Require(dim.LowerBound() <= want.number() && want.number() <= dim.UpperBound(),
            "the value is within the bounds", detail);
  }
}

}  // namespace
}  // namespace sard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sard::fuzz::Try(sard::fuzz::BytesOf(data, size).view());
  return 0;
}
