// What every C function needs: checks of its arguments, and exceptions turned into codes.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "menoh/menoh.h"
#include "sard/error.h"

namespace sard::compat {

// A refusal for which Menoh has a code of its own.
class Failure : public std::runtime_error {
 public:
  Failure(menoh_error_code code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  menoh_error_code code() const { return code_; }

 private:
  menoh_error_code code_;
};

menoh_error_code CodeOf(const Error& error);

// For a catch block: keeps the exception's message for this thread, and returns its code.
menoh_error_code RecordException() noexcept;

template <class Body>
menoh_error_code Guarded(Body body) noexcept {
  try {
    body();
    return menoh_error_code_success;
  } catch (...) {
    return RecordException();
  }
}

// In double quotes, with control characters escaped.
std::string Quoted(std::string_view text);

template <class T>
T* NotNull(T* pointer, const char* argument) {
  if (pointer) return pointer;
  throw std::invalid_argument(std::string(argument) + " is null. Pass a valid pointer.");
}

template <class T>
std::span<const T> Array(const T* values, int32_t size, const char* argument) {
  if (size < 0) {
    throw std::invalid_argument("the size of " + std::string(argument) + " is " +
                                std::to_string(size) + ". Pass a size from 0 to 2147483647.");
  }
  return {size == 0 ? values : NotNull(values, argument), static_cast<size_t>(size)};
}

}  // namespace sard::compat
