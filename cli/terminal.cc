// The command's only file that compiles fmt itself.
#define FMT_HEADER_ONLY
#include "cli/terminal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cli/system.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

// fmt knows which code points are printable, and escapes the others and broken UTF-8.
std::string Escaped(std::string_view text, bool keeps_lines = false) {
  const auto is_plain = [&](char c) {
    return (c >= ' ' && c <= '~') || (keeps_lines && c == '\n');
  };
  std::string escaped;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char* odd = std::find_if_not(at, end, is_plain);
    escaped.append(at, odd);
    at = std::find_if(odd, end, is_plain);
    if (at == odd) break;
    const std::string quoted = Quoted({odd, at});
    escaped.append(quoted, 1, quoted.size() - 2);
  }
  return escaped;
}

void Write(FILE* stream, std::string_view text, Style style = Style::kPlain) {
  constexpr std::string_view kCodes[] = {"", "1", "1;31", "32", "33"};
  const char* no_colour = std::getenv("NO_COLOR");
  const bool styled = style != Style::kPlain && IsTerminal(stream) && !(no_colour && *no_colour);
  if (styled) std::fputs(Format("\x1b[{}m", kCodes[static_cast<int>(style)]).c_str(), stream);
  std::fwrite(text.data(), 1, text.size(), stream);
  if (styled) std::fputs("\x1b[0m", stream);
}

void PrintLabelled(std::string_view label, Style style, std::string_view message) {
  std::fflush(stdout);
  Write(stderr, Format("{}:", label), style);
  Write(stderr, Format(" {}\n", Escaped(message, true)));
}

// Three significant digits, in the first of the units that keeps the number under 1000.
std::string InUnits(double value, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return std::abs(value) >= 999.5 ? Format("{:.0f}{}", value, *unit)
                                  : Format("{:.3g}{}", value, *unit);
}

// fmt pads by the columns that text takes, which for Chinese, say, are two a character.
size_t Width(const std::string& text) {
  const size_t enough = text.size();
  return enough - (fmt::formatted_size("{:{}}", text, enough) - text.size());
}

}  // namespace

std::string FormatArguments(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

std::string Quoted(std::string_view text) { return Format("{:?}", text); }

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string CountText(double count) { return InUnits(count, {"", " k", " M", " G", " T", " P"}); }
std::string BytesText(double bytes) { return InUnits(bytes, {" B", " kB", " MB", " GB", " TB"}); }
std::string SecondsText(double seconds) { return InUnits(seconds * 1e6, {" us", " ms", " s"}); }
std::string PercentText(double part, double whole) {
  return Format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

void PrintLine(std::string_view text, Style style) {
  Write(stdout, Escaped(text), style);
  Write(stdout, "\n");
}

void PrintDocument(std::string_view text) {
  Write(stdout, IsTerminal(stdout) ? Escaped(text, true) : text);
}

void PrintError(std::string_view label, std::string_view message) {
  PrintLabelled(label, Style::kRed, message);
}
void PrintWarning(std::string_view message) { PrintLabelled("warning", Style::kYellow, message); }

void FlushOutput() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw FileError(Format("cannot write the output: {}. Check where it is redirected to.",
                           std::strerror(errno)));
  }
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    to_the_right_.push_back(heading.starts_with('>'));
    if (to_the_right_.back()) heading.erase(0, 1);
  }
  if (!headings.empty()) Add(headings);
}

void Table::Add(const std::vector<std::string>& row) {
  rows_.emplace_back();
  for (const std::string& cell : row) rows_.back().push_back(Escaped(cell));
}

void Table::Print(std::string_view indent) const {
  constexpr size_t kWidestColumn = 64;  // A longer cell pushes only its own row along.
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min(Width(row[i]), kWidestColumn));
  }
  for (const std::vector<std::string>& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const bool right = i < to_the_right_.size() && to_the_right_[i];
      line += right ? Format("{:>{}}  ", row[i], widths[i]) : Format("{:<{}}  ", row[i], widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    PrintLine(line, &row == rows_.data() && !to_the_right_.empty() ? Style::kBold : Style::kPlain);
  }
}

}  // namespace sard::cli
