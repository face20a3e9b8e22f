// Types and dims as Menoh states them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "boundary.h"
#include "sard/value_type.h"

namespace sard::compat {

struct Profile {
  // These throw for what Menoh's interface cannot express. `name` is the variable's.
  static Profile Checked(std::string_view name, menoh_dtype dtype, std::span<const int32_t> dims);
  static Profile Of(std::string_view name, const ValueType& type);

  ElementType element_type() const;
  Shape shape() const { return std::vector<int64_t>(dims.begin(), dims.end()); }
  ValueType type() const { return {element_type(), ToDims(shape())}; }
  int32_t rank() const { return static_cast<int32_t>(dims.size()); }
  int32_t DimAt(int32_t index) const;

  menoh_dtype dtype = menoh_dtype_float;
  std::vector<int32_t> dims;
};

// The variables that a client feeds, and those that it asks for.
struct Request {
  std::map<std::string, Profile> inputs;
  std::vector<std::string> outputs;
};

}  // namespace sard::compat
