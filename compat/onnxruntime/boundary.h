// How a C++ function becomes a slot of ONNX Runtime's table. It takes references and string views,
// and throws. Its wrapper takes the pointers of the C ABI, checks them, and lets no exception out.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sard::ort {

enum class Slot {
#define SARD_ORT_SLOT(Name) Name,
#include "slots.inc"
#undef SARD_ORT_SLOT
};

// The numbers are ONNX Runtime's.
enum class Code : int {
  kOk = 0,
  kFail = 1,
  kInvalidArgument = 2,
  kNoSuchFile = 3,
  kRuntimeException = 6,
  kInvalidProtobuf = 7,
  kNotImplemented = 9,
  kInvalidGraph = 10,
  kLoadCanceled = 12,
};

// Success is a null pointer.
struct OrtStatus {
  Code code;
  std::string message;
};

class Failure : public std::runtime_error {
 public:
  Failure(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

[[noreturn]] void FailWith(Code code, fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void Fail(Code code, fmt::format_string<const Args&...> pattern, const Args&... args) {
  FailWith(code, pattern, fmt::make_format_args(args...));
}

// For a catch block. The caller releases the result.
OrtStatus* StatusOfException(std::string_view function) noexcept;

template <class T>
T* NotNull(T* pointer, std::string_view argument) {
  if (!pointer) Fail(Code::kInvalidArgument, "{} is null. Pass a valid pointer.", argument);
  return pointer;
}

// An array that a caller passed. An empty one may be null.
template <class T>
std::span<T> Array(T* items, size_t count, std::string_view argument) {
  return {count == 0 ? items : NotNull(items, argument), count};
}

void CheckIndex(size_t index, size_t count, std::string_view things);

using AnyFunction = void (*)();

// Fills slots of the table while the library loads.
struct Registration {
  Registration(Slot slot, AnyFunction function) noexcept;
};

// The same for calls that only tune or log ONNX Runtime's own workings. They just succeed.
struct IgnoredSlots {
  IgnoredSlots(std::initializer_list<Slot> slots) noexcept;
};

namespace detail {

struct Signature {
  std::string_view name;
  std::string_view parameters;
};

template <class T>
struct Parameter {
  using InC = T;
  static bool IsMissing(T /*argument*/) { return false; }
  static T From(T argument) { return argument; }
};

template <class T>
struct Parameter<T&> {
  using InC = T*;
  static bool IsMissing(T* argument) { return !argument; }
  static T& From(T* argument) { return *argument; }
};

template <>
struct Parameter<std::string_view> {
  using InC = const char*;
  static bool IsMissing(const char* argument) { return !argument; }
  static std::string_view From(const char* argument) { return argument; }
};

void CheckArguments(const Signature& signature, std::initializer_list<bool> missing);

template <auto Body, const Signature& kSignature, class... Parameters>
OrtStatus* CallForStatus(typename Parameter<Parameters>::InC... arguments) noexcept {
  try {
    CheckArguments(kSignature, {Parameter<Parameters>::IsMissing(arguments)...});
    Body(Parameter<Parameters>::From(arguments)...);
    return nullptr;
  } catch (...) {
    return StatusOfException(kSignature.name);
  }
}

template <auto Body, class Result, class... Parameters>
Result CallPlainly(typename Parameter<Parameters>::InC... arguments) noexcept {
  try {
    if ((Parameter<Parameters>::IsMissing(arguments) || ...)) return Result();
    return Body(Parameter<Parameters>::From(arguments)...);
  } catch (...) {
    return Result();
  }
}

template <auto Body, const Signature& kSignature, class... Parameters>
AnyFunction WrapForStatus(void (* /*body*/)(Parameters...)) {
  return reinterpret_cast<AnyFunction>(&CallForStatus<Body, kSignature, Parameters...>);
}

template <auto Body, class Result, class... Parameters>
AnyFunction WrapPlainly(Result (* /*body*/)(Parameters...)) {
  return reinterpret_cast<AnyFunction>(&CallPlainly<Body, Result, Parameters...>);
}

}  // namespace detail
}  // namespace sard::ort

// NOLINTBEGIN(bugprone-macro-parentheses)

// Begins the definition of a slot that returns a status.
#define SARD_ORT_FUNCTION(Name, ...)                                                             \
  void Name(__VA_ARGS__);                                                                        \
  constexpr detail::Signature k##Name##Signature = {#Name, #__VA_ARGS__};                        \
  const Registration k##Name(Slot::Name, detail::WrapForStatus<Name, k##Name##Signature>(Name)); \
  void Name(__VA_ARGS__)

// The same for a slot that has no way to report a failure. It then returns null, zero or nothing.
#define SARD_ORT_PLAIN(Result, Name, ...)                                  \
  Result Name(__VA_ARGS__);                                                \
  const Registration k##Name(Slot::Name, detail::WrapPlainly<Name>(Name)); \
  Result Name(__VA_ARGS__)

// Defines the slot that releases an Ort<Type>.
#define SARD_ORT_RELEASE(Type)                                              \
  SARD_ORT_PLAIN(void, Release##Type, Ort##Type* handle) { delete handle; } \
  static_assert(true, "takes the semicolon")

// NOLINTEND(bugprone-macro-parentheses)
