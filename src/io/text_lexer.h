// The tokens of ONNX's text syntax.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace sard::io {

bool IsIdentifier(std::string_view text);
// Whether a word starts a type, where a name could stand too.
bool IsTypeWord(std::string_view word);

// Skips white space and comments before each token. What fails throws a FormatError with no place.
class TextLexer {
 public:
  explicit TextLexer(std::string_view text);

  // "line 3, column 7", for the token that was last looked at.
  std::string Place() const;
  [[noreturn]] void FailExpected(std::string_view what);

  bool AtEnd();
  char Peek();  // 0 at the end.
  bool NextIsEllipsis() { return !AtEnd() && text_.substr(at_).starts_with("..."); }
  bool Accept(char symbol);
  void Expect(char symbol);
  // Reads items, with commas between them, up to and including `close`.
  void ListUntil(char close, FunctionRef<void()> read_item);

  std::string_view PeekWord();  // Empty if no identifier is next.
  char PeekAfterWord();
  std::string_view Word();
  bool NextIsName() { return Peek() == '"' || !PeekWord().empty(); }
  std::string Name(std::string_view what = "a name");  // An identifier or a string.
  std::string String();

  bool NextIsFloat();  // With a point or an exponent, or inf or nan.
  int64_t Int();
  uint64_t Unsigned();
  float Float();
  double Double();

 private:
  std::string_view PeekNumber();
  template <class T>
  T Number(std::string_view what);

  std::string_view text_;
  size_t at_ = 0;
  size_t token_start_ = 0;
};

}  // namespace sard::io
