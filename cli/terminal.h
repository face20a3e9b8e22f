// Text for people. All that is printed here has its control characters escaped, so that names from
// a model stay text, and is coloured only on a terminal.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace sard::cli {

std::string FormatArguments(fmt::string_view pattern, fmt::format_args args);
// fmt::format, without compiling fmt in every file.
template <class... Args>
std::string Format(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return FormatArguments(pattern, fmt::make_format_args(args...));
}

std::string Quoted(std::string_view text);
std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string CountText(double count);      // "25.6 M"
std::string BytesText(double bytes);      // "102 MB"
std::string SecondsText(double seconds);  // "19.7 ms"
std::string PercentText(double part, double whole);

enum class Style { kPlain, kBold, kRed, kGreen, kYellow };

void PrintLine(std::string_view text = "", Style style = Style::kPlain);
// Keeps line breaks. Into a file or a pipe, it keeps every byte.
void PrintDocument(std::string_view text);
// These go to stderr, as "label: message". The message may have several lines.
void PrintError(std::string_view label, std::string_view message);
void PrintWarning(std::string_view message);
// Throws if the output could not be written.
void FlushOutput();

class Table {
 public:
  // A heading that starts with '>' aligns its column to the right. With none, there is no head.
  explicit Table(std::vector<std::string> headings = {});

  void Add(const std::vector<std::string>& row);
  void Print(std::string_view indent = "") const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace sard::cli
