#include "sard/error.h"

namespace sard {

std::string_view ToString(ErrorKind kind) {
  constexpr std::string_view kNames[] = {"FileError",  "FormatError",      "ModelError",
                                         "ShapeError", "UnsupportedError", "InputError",
                                         "LimitError", "RunError",         "CancelledError"};
  return kNames[static_cast<int>(kind)];
}

const char* Error::what() const noexcept { return message_.c_str(); }

void Error::AddPlace(std::string_view place) { message_.insert(0, std::string(place) + ": "); }

void Throw(ErrorKind kind, std::string message) {
  switch (kind) {
    case ErrorKind::kFile: throw FileError(std::move(message));
    case ErrorKind::kFormat: throw FormatError(std::move(message));
    case ErrorKind::kModel: throw ModelError(std::move(message));
    case ErrorKind::kShape: throw ShapeError(std::move(message));
    case ErrorKind::kUnsupported: throw UnsupportedError(std::move(message));
    case ErrorKind::kInput: throw InputError(std::move(message));
    case ErrorKind::kLimit: throw LimitError(std::move(message));
    case ErrorKind::kCancelled: throw CancelledError(std::move(message));
    case ErrorKind::kRun: break;
  }
  throw RunError(std::move(message));
}

}  // namespace sard
