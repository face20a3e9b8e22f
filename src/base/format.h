// Formatting of messages, and the way to throw them.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sard/error.h"

namespace sard {

std::string ToString(const std::vector<int64_t>& values);  // "[1, 2]"
std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ");
// Text from a model or a user, in quotes, with control characters escaped and a long middle cut.
std::string Quoted(std::string_view text);
// " Did you mean "x"?" if one of the candidates is close to `name`, and otherwise nothing.
std::string DidYouMean(std::string_view name, const std::vector<std::string>& candidates);

namespace format_detail {

template <class T>
concept HasToString =
    (std::is_class_v<T> || std::is_enum_v<T>) && requires(const T& value) { ToString(value); };

template <class T>
using Printed = std::conditional_t<HasToString<T>, std::string, const T&>;

template <class T>
Printed<T> Print(const T& value) {
  if constexpr (HasToString<T>) {
    return std::string(ToString(value));
  } else {
    return value;
  }
}

std::string Apply(fmt::string_view pattern, fmt::format_args args);
[[noreturn]] void Fail(ErrorKind kind, fmt::string_view pattern, fmt::format_args args);

}  // namespace format_detail

// fmt::format, which also takes anything that has a ToString.
template <class... Args>
std::string Format(fmt::format_string<format_detail::Printed<Args>...> pattern,
                   const Args&... args) {
  return format_detail::Apply(pattern, fmt::make_format_args(format_detail::Print(args)...));
}

// Fail<ShapeError>("axis is {}, but ... Use ...", axis). Callers further up add the place.
template <class ErrorClass, class... Args>
[[noreturn, gnu::cold]] void Fail(fmt::format_string<format_detail::Printed<Args>...> pattern,
                                  const Args&... args) {
  format_detail::Fail(ErrorClass::kKind, pattern,
                      fmt::make_format_args(format_detail::Print(args)...));
}

}  // namespace sard
