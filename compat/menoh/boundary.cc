#include "boundary.h"

#include <fmt/format.h>

#include <cstdio>

namespace sard::compat {
namespace {

// Its size is fixed so that running out of memory can be reported too.
thread_local char last_message[MENOH_ERROR_MESSAGE_MAX_LENGTH];

menoh_error_code Record(menoh_error_code code, const char* message) {
  std::snprintf(last_message, sizeof last_message, "%s", message);
  return code;
}

}  // namespace

menoh_error_code CodeOf(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kFile: return menoh_error_code_invalid_filename;
    case ErrorKind::kFormat: return menoh_error_code_onnx_parse_error;
    case ErrorKind::kModel: return menoh_error_code_failed_to_configure_operator;
    case ErrorKind::kShape: return menoh_error_code_dimension_mismatch;
    case ErrorKind::kUnsupported: return menoh_error_code_unsupported_operator;
    case ErrorKind::kRun: return menoh_error_code_backend_error;
    default: return menoh_error_code_std_error;
  }
}

menoh_error_code RecordException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return Record(failure.code(), failure.what());
  } catch (const Error& error) {
    return Record(CodeOf(error), error.what());
  } catch (const std::exception& error) {
    return Record(menoh_error_code_std_error, error.what());
  } catch (...) {
    return Record(menoh_error_code_unknown_error, "a custom operator threw a foreign exception.");
  }
}

std::string Quoted(std::string_view text) { return fmt::format("{:?}", text); }

}  // namespace sard::compat

const char* menoh_get_last_error_message() { return sard::compat::last_message; }
