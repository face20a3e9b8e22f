#include "io/text_lexer.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/format.h"
#include "sard/cancel.h"
#include "sard/element_type.h"

namespace sard::io {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

std::string_view LeadingWord(std::string_view text) {
  size_t end = 0;
  while (end < text.size() && (IsLetter(text[end]) || (end > 0 && IsDigit(text[end])))) ++end;
  return text.substr(0, end);
}

bool IsFloatWord(std::string_view word) {
  const auto is = [&](std::string_view known) {
    return std::equal(word.begin(), word.end(), known.begin(), known.end(),
                      [](char given, char lower) { return (given | ' ') == lower; });
  };
  return is("inf") || is("infinity") || is("nan");
}

// Gives a NaN the bits of the fraction that follow it, as in nan(0x1).
template <class T>
bool SetNanPayload(std::string_view token, T& value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kFraction = (Bits{1} << (std::numeric_limits<T>::digits - 1)) - 1;
  const bool negative = token.starts_with('-');
  Bits payload = kFraction / 2 + 1;
  if (const size_t open = token.find('('); open != std::string_view::npos) {
    if (!token.substr(open).starts_with("(0x")) return false;
    const auto [end, error] = std::from_chars(token.begin() + open + 3, token.end(), payload, 16);
    if (error != std::errc() || end != token.end() - 1 || payload == 0 || payload > kFraction)
      return false;
  }
  const T infinity = std::numeric_limits<T>::infinity();
  value = std::bit_cast<T>(std::bit_cast<Bits>(negative ? -infinity : infinity) | payload);
  return true;
}

}  // namespace

bool IsIdentifier(std::string_view text) { return !text.empty() && LeadingWord(text) == text; }

bool IsTypeWord(std::string_view word) {
  if (word == "seq" || word == "map" || word == "optional" || word == "sparse_tensor") return true;
  const std::optional<ElementType> type = ParseElementType(word);
  return type && ToString(*type) == word;
}

TextLexer::TextLexer(std::string_view text) : text_(text) {
  if (text_.starts_with("\xef\xbb\xbf")) text_.remove_prefix(3);
}

std::string TextLexer::Place() const {
  const std::string_view before = text_.substr(0, token_start_);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto characters =
      std::count_if(line.begin(), line.end(), [](char c) { return (c & 0xC0) != 0x80; });
  return Format("line {}, column {}", std::count(before.begin(), before.end(), '\n') + 1,
                characters + 1);
}

void TextLexer::FailExpected(std::string_view what) {
  if (AtEnd()) Fail<FormatError>("expected {}, but the text ends. It may be truncated.", what);
  const std::string_view ahead = text_.substr(at_, 24);
  Fail<FormatError>("expected {}, but found {}.", what,
                    Quoted(ahead.substr(0, ahead.find_first_of(" \r\n"))));
}

bool TextLexer::AtEnd() {
  while (at_ < text_.size()) {
    const char c = text_[at_];
    if (c == '#') {
      at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    } else if (c == ' ' || (c >= '\t' && c <= '\r')) {
      ++at_;
    } else {
      break;
    }
  }
  token_start_ = at_;
  return at_ == text_.size();
}

char TextLexer::Peek() { return AtEnd() ? '\0' : text_[at_]; }

bool TextLexer::Accept(char symbol) {
  if (Peek() != symbol) return false;
  ++at_;
  return true;
}

void TextLexer::Expect(char symbol) {
  if (!Accept(symbol)) FailExpected(Format("'{}'", symbol));
}

void TextLexer::ListUntil(char close, FunctionRef<void()> read_item) {
  while (!Accept(close)) {
    CheckCancelled();
    read_item();
    if (!Accept(',') && Peek() != close) FailExpected(Format("',' or '{}'", close));
  }
}

std::string_view TextLexer::PeekWord() {
  return AtEnd() ? std::string_view() : LeadingWord(text_.substr(at_));
}

char TextLexer::PeekAfterWord() {
  TextLexer ahead = *this;
  ahead.Word();
  return ahead.Peek();
}

std::string_view TextLexer::Word() {
  const std::string_view word = PeekWord();
  at_ += word.size();
  return word;
}

std::string TextLexer::Name(std::string_view what) {
  CheckCancelled();
  if (!NextIsName()) FailExpected(what);
  return Peek() == '"' ? String() : std::string(Word());
}

// A backslash takes the next character as it is.
std::string TextLexer::String() {
  if (!Accept('"')) FailExpected("a string in double quotes");
  std::string value;
  while (at_ < text_.size()) {
    char c = text_[at_++];
    if (c == '"') return value;
    if (at_ < text_.size() && (c == '\\' || (c == '\r' && text_[at_] == '\n'))) c = text_[at_++];
    value += c;
  }
  Fail<FormatError>("this string does not end. Add its closing quote.");
}

std::string_view TextLexer::PeekNumber() {
  const size_t sign = Peek() == '-';
  const std::string_view rest = text_.substr(at_);
  const std::string_view word = LeadingWord(rest.substr(sign));
  size_t end = sign + word.size();
  if (!word.empty()) {
    if (!IsFloatWord(word)) return {};
    return rest.substr(0, rest.substr(end).starts_with("(0x") ? rest.find(')') + 1 : end);
  }
  for (; end < rest.size(); ++end) {
    const char c = rest[end];
    const bool exponent_sign = (c == '-' || c == '+') && end > 0 && (rest[end - 1] | ' ') == 'e';
    if (!IsDigit(c) && c != '.' && (c | ' ') != 'e' && !exponent_sign) break;
  }
  return rest.substr(0, end);
}

bool TextLexer::NextIsFloat() {
  return PeekNumber().find_first_not_of("-0123456789") != std::string_view::npos;
}

template <class T>
T TextLexer::Number(std::string_view what) {
  const std::string_view token = PeekNumber();
  T value = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), value);
  if (error == std::errc::result_out_of_range) {
    Fail<FormatError>("{} is out of range for {} of {} bits.", Quoted(token), what, 8 * sizeof(T));
  }
  if (error != std::errc() || end != token.end()) FailExpected(what);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value) && !SetNanPayload(token, value))
      FailExpected("a NaN's fraction bits, as in nan(0x1)");
  }
  at_ += token.size();
  return value;
}

int64_t TextLexer::Int() { return Number<int64_t>("an integer"); }
uint64_t TextLexer::Unsigned() { return Number<uint64_t>("an unsigned integer"); }
float TextLexer::Float() { return Number<float>("a number"); }
double TextLexer::Double() { return Number<double>("a number"); }

}  // namespace sard::io
