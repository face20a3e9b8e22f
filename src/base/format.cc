// The only file that compiles fmt itself. The others see just its small core header.
#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace sard {
namespace {

// Levenshtein distance, ignoring ASCII case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t changed = diagonal + (lower(letter) != lower(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string ToString(const std::vector<int64_t>& values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kKeptAtEachEnd = 120;
  if (text.size() <= 3 * kKeptAtEachEnd) return Format("{:?}", text);
  return Format("{:?}...{:?}", text.substr(0, kKeptAtEachEnd),
                text.substr(text.size() - kKeptAtEachEnd));
}

std::string DidYouMean(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestName = 200;  // The distance takes quadratic time.
  if (name.size() > kLongestName) return "";
  const std::string* best = nullptr;
  size_t best_distance = std::min<size_t>(name.size() / 3, 3) + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > name.size() + 3 || candidate.size() + 3 < name.size()) continue;
    const size_t distance = EditDistance(name, candidate);
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  return best ? Format(" Did you mean {}?", Quoted(*best)) : "";
}

std::string format_detail::Apply(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

void format_detail::Fail(ErrorKind kind, fmt::string_view pattern, fmt::format_args args) {
  Throw(kind, Apply(pattern, args));
}

}  // namespace sard
