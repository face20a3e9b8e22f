#include "runtime/fits.h"

#include <algorithm>

namespace sard {

bool Fits(const Value& value, const ValueType& type, bool check_shape) {
  if (!type.is_known()) return value.kind() != ValueKind::kUnknown;
  if (!value.is_tensor()) {
    if (value.kind() == ValueKind::kMap && !value.items().empty() &&
        value.keys().type() != type.element_type()) {
      return false;
    }
    return value.kind() == type.kind() &&
           std::all_of(value.items().begin(), value.items().end(),
                       [&](const Value& item) { return Fits(item, type.item(), false); });
  }
  const Tensor& tensor = value.tensor();
  if (!type.is_tensor() && type.kind() != ValueKind::kSparseTensor) return false;
  if (type.element_type() != kUndefined && type.element_type() != tensor.type()) return false;
  if (!check_shape || !type.has_rank()) return true;
  return std::equal(type.dims().begin(), type.dims().end(), tensor.shape().begin(),
                    tensor.shape().end(),
                    [](const Dim& dim, int64_t size) { return !dim.is_number() || dim.Is(size); });
}

bool ItemsFit(const Value& value, const ValueType& type) {
  return std::all_of(value.items().begin(), value.items().end(), [&](const Value& item) {
    return item.is_tensor() ? Fits(item, type.item(), true) : ItemsFit(item, type.item());
  });
}

}  // namespace sard
