#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

namespace sard::test {

Tensor RandomFloats(const Shape& shape) {
  // A test gets the same numbers whichever tests ran before it.
  static std::minstd_rand generator;
  static const ::testing::TestInfo* seeded_for = nullptr;
  const ::testing::TestInfo* test = ::testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(seeded_for, test) != test) generator.seed(1);
  Tensor tensor(kFloat32, shape);
  // Never -1, by which weights would look hand-made.
  std::generate_n(tensor.data<float>(), tensor.size(),
                  [] { return static_cast<float>(1 + generator() % 65535) / 32768 - 1; });
  return tensor;
}

::testing::AssertionResult Near(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return ::testing::AssertionFailure()
           << "got " << ToString(got.type()) << ToString(got.shape()) << ", not "
           << ToString(want.type()) << ToString(want.shape());
  }
  const std::vector<double> a = got.ToVector<double>(), b = want.ToVector<double>();
  double largest = 0;
  for (const double value : b) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!(std::abs(a[i] - b[i]) <= tolerance * largest)) {
      return ::testing::AssertionFailure() << "element " << i << " of " << ToString(got.shape())
                                           << " is " << a[i] << ", not " << b[i];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace sard::test
