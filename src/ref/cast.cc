#include "ref/cast.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "ops/cast.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

// The shortest text that reads back as the same value, without an exponent.
std::string ToText(const Tensor& tensor, int64_t index) {
  if (tensor.type() == kUInt64) return std::to_string(tensor.At<uint64_t>(index));
  if (!IsFloat(tensor.type())) return std::to_string(tensor.At<int64_t>(index));
  const double value = tensor.At<double>(index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  char text[400];  // The smallest double has 324 decimals.
  constexpr auto kPlain = std::chars_format::fixed;
  const std::to_chars_result written =
      tensor.type() == kFloat64
          ? std::to_chars(text, std::end(text), value, kPlain)
          : std::to_chars(text, std::end(text), static_cast<float>(value), kPlain);
  return {text, written.ptr};
}

template <class T>
std::errc ReadAll(std::string_view text, T& value) {
  const std::from_chars_result read = std::from_chars(text.begin(), text.end(), value);
  return read.ptr == text.end() ? read.ec : std::errc::invalid_argument;
}

// What a decimal number rounds to that is too large or too small for a double.
double InfinityOrZero(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_of("eE"));
  const double exponent =
      digits == text ? 0
                     : std::strtod(std::string(text.substr(digits.size() + 1)).c_str(), nullptr);
  const auto point = static_cast<double>(std::min(digits.find('.'), digits.size()));
  const auto first = static_cast<double>(digits.find_first_of("123456789"));
  const double size = point - first + exponent > 0 ? std::numeric_limits<double>::infinity() : 0;
  return text.starts_with('-') ? -size : size;
}

void FromText(const std::string& element, ElementType type, void* target, CastOptions options) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::string_view text = element;
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);

  // Whole numbers do not go through double, which would round the long ones.
  if (int64_t value = 0; IsInteger(type) && ReadAll(text, value) == std::errc()) {
    return ConvertElements(kInt64, &value, type, target, 1);
  }
  if (uint64_t value = 0; IsInteger(type) && ReadAll(text, value) == std::errc()) {
    return ConvertElements(kUInt64, &value, type, target, 1);
  }
  double value = 0;
  const std::errc fault = ReadAll(text, value);
  if (fault == std::errc::result_out_of_range) {
    value = InfinityOrZero(text);
  } else if (fault != std::errc()) {
    Fail<RunError>("the string {} does not convert to {}. Write a number such as 12 or -1.5e3.",
                   Quoted(element), type);
  }
  ConvertElements(kFloat64, &value, type, target, 1, options);
}

void Run(const ops::Cast& op, StepContext& ctx) {
  CastTensor(ctx.Input(0), ctx.Output(0), op.options);
}
SARD_REFERENCE_KERNEL(Cast);

void Run(const ops::BitCast& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  // A bool must hold 0 or 1.
  ConvertElements(op.to == kBool ? kUInt8 : op.to, ctx.Input(0).bytes(), op.to, output.bytes(),
                  output.size());
}
SARD_REFERENCE_KERNEL(BitCast);

}  // namespace

void CastTensor(const Tensor& source, Tensor& target, CastOptions options) {
  if ((source.type() == kString) == (target.type() == kString)) {
    return ConvertElements(source.type(), source.bytes(), target.type(), target.bytes(),
                           source.size(), options);
  }
  for (int64_t i = 0; i < source.size(); ++i) {
    if (target.type() == kString) {
      target.data<std::string>()[i] = ToText(source, i);
    } else {
      FromText(source.data<std::string>()[i], target.type(),
               target.bytes() + i * ElementSize(target.type()), options);
    }
  }
}

}  // namespace sard::ref
