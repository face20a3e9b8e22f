// The only file that compiles fmt itself.
#define FMT_HEADER_ONLY
#include "boundary.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

#include "sard/error.h"

namespace sard::ort {
namespace {

// For when not even a status can be allocated. It is never freed.
OrtStatus out_of_memory = {Code::kFail, "out of memory"};

Code CodeOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kFile: return Code::kNoSuchFile;
    case ErrorKind::kFormat: return Code::kInvalidProtobuf;
    case ErrorKind::kModel: return Code::kInvalidGraph;
    case ErrorKind::kUnsupported: return Code::kNotImplemented;
    case ErrorKind::kInput: return Code::kInvalidArgument;
    case ErrorKind::kRun: return Code::kRuntimeException;
    default: return Code::kFail;
  }
}

OrtStatus DescribeException() {
  try {
    throw;
  } catch (const Failure& failure) {
    return {failure.code(), failure.what()};
  } catch (const Error& error) {
    return {CodeOf(error.kind()), error.what()};
  } catch (const std::bad_alloc&) {
    return {Code::kFail, "out of memory. Free some, or use smaller tensors."};
  } catch (const std::exception& error) {
    return {Code::kRuntimeException, error.what()};
  } catch (...) {
    return {Code::kRuntimeException, "a callback threw a foreign exception."};
  }
}

SARD_ORT_PLAIN(OrtStatus*, CreateStatus, Code code, const char* message) {
  try {
    return new OrtStatus{code, message ? message : ""};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;  // Null would mean success.
  }
}

SARD_ORT_PLAIN(Code, GetErrorCode, const OrtStatus& status) { return status.code; }

SARD_ORT_PLAIN(const char*, GetErrorMessage, const OrtStatus* status) {
  return status ? status->message.c_str() : "";
}

SARD_ORT_PLAIN(void, ReleaseStatus, OrtStatus* status) {
  if (status != &out_of_memory) delete status;
}

}  // namespace

void FailWith(Code code, fmt::string_view pattern, fmt::format_args arguments) {
  throw Failure(code, fmt::vformat(pattern, arguments));
}

OrtStatus* StatusOfException(std::string_view function) noexcept {
  try {
    const OrtStatus status = DescribeException();
    return new OrtStatus{status.code, fmt::format("sard's {}: {}", function, status.message)};
  } catch (...) {
    return &out_of_memory;
  }
}

void CheckIndex(size_t index, size_t count, std::string_view things) {
  if (index < count) return;
  Fail(Code::kInvalidArgument, "the index is {}, but the number of {} is {}. Use a lower one.",
       index, things, count);
}

void detail::CheckArguments(const Signature& signature, std::initializer_list<bool> missing) {
  const size_t position = std::ranges::find(missing, true) - missing.begin();
  if (position == missing.size()) return;
  std::string_view text = signature.parameters;
  for (size_t i = 0; i < position; ++i) text.remove_prefix(text.find(',') + 1);
  text = text.substr(0, text.find(','));
  Fail(Code::kInvalidArgument, "argument {} ({}) is null. Pass a valid pointer.", position + 1,
       text.substr(text.rfind(' ') + 1));
}

}  // namespace sard::ort
