#include "cli/command.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "cli/terminal.h"

namespace sard::cli {
namespace {

std::map<std::string, Command>& Commands() {
  static std::map<std::string, Command> commands;
  return commands;
}

template <class T>
bool ParseWhole(std::string_view text, T& value) {
  text = Trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

}  // namespace

Registration::Registration(Command command) {
  const std::string name = command.name;
  Commands().emplace(name, std::move(command));
}

const std::map<std::string, Command>& AllCommands() { return Commands(); }

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string Lowered(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(Trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

int64_t ParseInt(std::string_view option, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  if (ParseWhole(text, value) && value >= least && value <= most) return value;
  throw UsageError(Format(
      "{} takes a whole number {}, not {}.", option,
      most == INT64_MAX ? Format("of {} or more", least) : Format("from {} to {}", least, most),
      Quoted(text)));
}

double ParseNumber(std::string_view option, std::string_view text) {
  double value = 0;
  if (ParseWhole(text, value) && std::isfinite(value)) return value;
  throw UsageError(Format("{} takes a number, such as 0.5 or 1e-4, not {}.", option, Quoted(text)));
}

const std::vector<std::string>& Arguments::Texts(std::string_view name) const {
  static const std::vector<std::string> kNone;
  const auto found = values_.find(name);
  return found == values_.end() ? kNone : found->second;
}

std::string Arguments::Text(std::string_view name, std::string_view otherwise) const {
  return Has(name) ? Texts(name).back() : std::string(otherwise);
}

std::string Arguments::OutputPath(std::string_view name, std::string_view suffix) const {
  std::string path = Text(name);
  const std::string ending = path.substr(path.size() - std::min(path.size(), suffix.size()));
  if (!Has(name) || Lowered(ending) == suffix) return path;
  throw UsageError(Format("{} takes a file that ends in {}, not {}.", name, suffix, Quoted(path)));
}

std::vector<std::string> Arguments::List(std::string_view name) const {
  std::vector<std::string> items;
  for (const std::string& text : Texts(name)) {
    for (std::string& item : Split(text, ',')) items.push_back(std::move(item));
  }
  return items;
}

int64_t Arguments::Int(std::string_view name, int64_t otherwise, int64_t least,
                       int64_t most) const {
  return Has(name) ? ParseInt(name, Text(name), least, most) : otherwise;
}

double Arguments::Number(std::string_view name, double otherwise) const {
  return Has(name) ? ParseNumber(name, Text(name)) : otherwise;
}

int Arguments::Choice(std::string_view name, const std::vector<std::string>& choices) const {
  const std::string given(Trimmed(Text(name, choices[0])));
  for (int i = 0; i < choices.size(); ++i) {
    if (Lowered(given) == Lowered(choices[i])) return i;
  }
  throw UsageError(Format("{} takes {}, not {}.", name, Join(choices, " or "), Quoted(given)));
}

}  // namespace sard::cli
