#include "trials/drift_meter.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace sard {
namespace {

std::vector<double> NumbersOf(const Tensor& tensor) {
  if (tensor.type() != kComplex64 && tensor.type() != kComplex128) return tensor.ToVector<double>();
  return Tensor::View(tensor.type() == kComplex64 ? kFloat32 : kFloat64, {2 * tensor.size()},
                      const_cast<std::byte*>(tensor.bytes()))
      .ToVector<double>();
}

bool AreFinite(const std::vector<double>& numbers) {
  return std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); });
}

}  // namespace

void DriftMeter::Add(const Value& original, const Value& changed) {
  if (!original.is_tensor()) {
    if (original.items().size() != changed.items().size()) return AddError(INFINITY);
    for (size_t i = 0; i < original.items().size(); ++i)
      Add(original.items()[i], changed.items()[i]);
    return;
  }
  const Tensor &a = original.tensor(), &b = changed.tensor();
  if (a.shape() != b.shape()) return AddError(INFINITY);
  if (a.type() != kString) return AddNumbers(a, b);
  for (int64_t i = 0; i < a.size(); ++i) {
    energy_ += scale_ = 1;
    AddError(a.data<std::string>()[i] == b.data<std::string>()[i] ? 0 : 1);
  }
}

OutputDrift DriftMeter::Result(const std::string& name) const {
  return {name, errors_ == 0 ? 0 : std::sqrt(errors_ / energy_), largest_, scale_};
}

void DriftMeter::AddNumbers(const Tensor& original, const Tensor& changed) {
  const std::vector<double> a = NumbersOf(original), b = NumbersOf(changed);
  broke_ = broke_ || (AreFinite(a) && !AreFinite(b));
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i])) {
      energy_ += a[i] * a[i];
      scale_ = std::max(scale_, std::abs(a[i]));
    }
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    AddError(std::isnan(a[i] - b[i]) ? INFINITY : std::abs(a[i] - b[i]));
  }
}

void DriftMeter::AddError(double error) {
  errors_ += error * error;
  largest_ = std::max(largest_, error);
}

}  // namespace sard
