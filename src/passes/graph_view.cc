#include <algorithm>

#include "passes/rewriter.h"

namespace sard::passes {

std::optional<double> GraphView::Scalar(std::string_view value) const {
  const StoredTensor* constant = Constant(value);
  if (!constant ||
      !(IsFloat(constant->type) || IsInteger(constant->type) || constant->type == kBool) ||
      std::any_of(constant->dims.begin(), constant->dims.end(), [](int64_t n) { return n != 1; })) {
    return std::nullopt;
  }
  return constant->ToTensor().At<double>(0);
}

std::optional<std::vector<int64_t>> GraphView::Ints(std::string_view value) const {
  const std::optional<Dims>& values = FactOf(value).values;
  if (!values) return std::nullopt;
  std::vector<int64_t> numbers;
  for (const Dim& element : *values) {
    if (!element.is_number()) return std::nullopt;
    numbers.push_back(element.number());
  }
  return numbers;
}

}  // namespace sard::passes
