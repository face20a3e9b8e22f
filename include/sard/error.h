// The one family of exceptions that sard throws.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "sard/export.h"

namespace sard {

// Exported because the classes below have the visibility of their template argument.
enum class SARD_API ErrorKind {
  kFile,         // A file cannot be opened, read or written.
  kFormat,       // Bytes or text are not in the format that was expected.
  kModel,        // The model breaks a rule of ONNX.
  kShape,        // Types or shapes do not fit together.
  kUnsupported,  // The request is valid, but sard cannot do it.
  kInput,        // The caller passed a wrong name, option or value.
  kLimit,        // One of the `Limits` would be exceeded.
  kRun,          // The data made a run fail, as with an index out of range.
  kCancelled,    // The caller cancelled the work, or its deadline passed.
};

// The name of the kind's class, such as "ShapeError".
SARD_API std::string_view ToString(ErrorKind kind);

class SARD_API Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  // The place, the cause and the remedy.
  const char* what() const noexcept override;
  // Puts "place: " before the message, on the way up through a `catch` and `throw;`.
  void AddPlace(std::string_view place);

 private:
  ErrorKind kind_;
  std::string message_;
};

template <ErrorKind Kind>
class SARD_API ErrorOf : public Error {
 public:
  static constexpr ErrorKind kKind = Kind;
  explicit ErrorOf(std::string message) : Error(Kind, std::move(message)) {}
};

using FileError = ErrorOf<ErrorKind::kFile>;
using FormatError = ErrorOf<ErrorKind::kFormat>;
using ModelError = ErrorOf<ErrorKind::kModel>;
using ShapeError = ErrorOf<ErrorKind::kShape>;
using UnsupportedError = ErrorOf<ErrorKind::kUnsupported>;
using InputError = ErrorOf<ErrorKind::kInput>;
using LimitError = ErrorOf<ErrorKind::kLimit>;
using RunError = ErrorOf<ErrorKind::kRun>;
using CancelledError = ErrorOf<ErrorKind::kCancelled>;

// Throws the class that belongs to `kind`.
[[noreturn]] SARD_API void Throw(ErrorKind kind, std::string message);

}  // namespace sard
