// Making and comparing tensors in tests.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "sard/error.h"
#include "sard/tensor.h"

namespace sard::test {

inline Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::Of(shape, values);
}
inline Tensor Int64s(const Shape& shape, const std::vector<int64_t>& values) {
  return Tensor::Of(shape, values);
}
// Uniform in [-1, 1). Each call gives other values, but every run of the tests gives the same.
Tensor RandomFloats(const Shape& shape);

// The same type and shape, and no error above `tolerance` times the largest wanted value. NaN
// matches NaN.
::testing::AssertionResult Near(const Tensor& got, const Tensor& want, double tolerance = 1e-5);

// The message of the ErrorClass that `action` throws, or "" if it throws nothing.
template <class ErrorClass = Error, class Action>
std::string MessageOf(const Action& action) {
  try {
    action();
  } catch (const ErrorClass& error) {
    return error.what();
  }
  return "";
}

}  // namespace sard::test
