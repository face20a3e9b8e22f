#include "profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace sard::compat {
namespace {

// In the order of menoh_dtype.
constexpr std::array kTypes = {kFloat32, kFloat16, kFloat64, kInt8, kInt16, kInt32, kInt64};

ElementType TypeOf(menoh_dtype dtype, std::string_view place) {
  if (dtype >= 0 && dtype < std::ssize(kTypes)) return kTypes[dtype];
  throw Failure(
      menoh_error_code_invalid_dtype,
      fmt::format("{}: there is no dtype {}. Use a menoh_dtype_ constant.", place, dtype));
}

}  // namespace

Profile Profile::Checked(std::string_view name, menoh_dtype dtype, std::span<const int32_t> dims) {
  TypeOf(dtype, Quoted(name));
  if (std::any_of(dims.begin(), dims.end(), [](int32_t size) { return size < 0; })) {
    throw Failure(menoh_error_code_unsupported_input_dims,
                  fmt::format("{} has the dims [{}]. Give each a size of 0 or more.", Quoted(name),
                              fmt::join(dims, ", ")));
  }
  return {dtype, {dims.begin(), dims.end()}};
}

Profile Profile::Of(std::string_view name, const ValueType& type) {
  const auto refusal = [&](menoh_error_code code, std::string_view cause) {
    return Failure(code, fmt::format("{} is {}, but Menoh's interface has {}. Ask for another "
                                     "variable, or use sard's own interface.",
                                     Quoted(name), ToString(type), cause));
  };
  const auto* found = std::find(kTypes.begin(), kTypes.end(), type.element_type());
  if (!type.is_tensor() || found == kTypes.end())
    throw refusal(menoh_error_code_invalid_dtype, "no such dtype");
  const std::optional<Shape> shape = type.shape();
  if (!shape) throw refusal(menoh_error_code_unsupported_operator, "no dims that depend on data");
  if (std::any_of(shape->begin(), shape->end(), [](int64_t size) { return size > INT32_MAX; })) {
    throw refusal(menoh_error_code_unsupported_input_dims, "dims of 32 bits");
  }
  return {static_cast<menoh_dtype>(found - kTypes.begin()), {shape->begin(), shape->end()}};
}

ElementType Profile::element_type() const { return kTypes[dtype]; }

int32_t Profile::DimAt(int32_t index) const {
  if (index >= 0 && index < rank()) return dims[index];
  // Menoh gives std_error here, although it has a code named index_out_of_range.
  throw std::out_of_range(
      fmt::format("the dims [{}] have no index {}. Count from 0, and stay below {}.",
                  fmt::join(dims, ", "), index, rank()));
}

}  // namespace sard::compat

menoh_error_code menoh_dtype_size(menoh_dtype dtype, int32_t* dst_size) {
  using namespace sard::compat;
  return Guarded([&] {
    *NotNull(dst_size, "dst_size") = sard::ElementSize(TypeOf(dtype, "menoh_dtype_size"));
  });
}
