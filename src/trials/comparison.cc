#include "trials/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace sard {
namespace {

double ToleranceFor(ElementType type, double wanted) {
  if (!IsFloat(type)) return 0;
  if (type == kFloat16) return std::max(wanted, 0x4p-10);
  return type == kBFloat16 ? std::max(wanted, 0x4p-7) : wanted;
}

// A complex number is seen as its two parts, on one more axis.
Tensor RealParts(Tensor tensor) {
  if (tensor.type() != kComplex64 && tensor.type() != kComplex128) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::View(tensor.type() == kComplex64 ? kFloat32 : kFloat64, shape, tensor.bytes(),
                      tensor.owner());
}

std::string Position(const Shape& shape, int64_t flat) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; flat /= shape[axis--]) {
    index[axis] = flat % shape[axis];
  }
  return ToString(index);
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  if (tensor.type() == kString) return Quoted(tensor.At<std::string>(index));
  if (tensor.type() == kUInt64) return Format("{}", tensor.At<uint64_t>(index));
  if (!IsFloat(tensor.type())) return Format("{}", tensor.At<int64_t>(index));
  return Format("{:.9g}", tensor.At<double>(index));
}

Comparison Unlike(const std::string& first, const std::string& second) {
  return {.name = {},
          .node = {},
          .agrees = false,
          .error = INFINITY,
          .scale = 0,
          .detail = Format("{} against {}", first, second)};
}

double Gap(const Tensor& a, const Tensor& b, int64_t i) {
  if (a.type() == kString) return a.At<std::string>(i) == b.At<std::string>(i) ? 0 : INFINITY;
  const double x = a.At<double>(i), y = b.At<double>(i);
  if (!IsFloat(a.type())) {  // Doubles cannot tell all large integers apart.
    return a.At<int64_t>(i) == b.At<int64_t>(i) ? 0 : std::max(std::abs(x - y), 1.0);
  }
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isnan(x - y) ? INFINITY : std::abs(x - y);
}

Comparison CompareTensors(const Tensor& first, const Tensor& second, double tolerance,
                          double least_scale) {
  if (first.type() != second.type() || first.shape() != second.shape()) {
    return Unlike(ToString(ValueType::Of(first)), ToString(ValueType::Of(second)));
  }
  const Tensor a = RealParts(first), b = RealParts(second);
  Comparison result;
  int64_t worst = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double size = a.type() == kString ? 0 : std::abs(a.At<double>(i));
    if (std::isfinite(size)) result.scale = std::max(result.scale, size);
    if (const double gap = Gap(a, b, i); gap > result.error) {
      result.error = gap;
      worst = i;
    }
  }
  result.agrees =
      result.error <= ToleranceFor(a.type(), tolerance) * std::max(result.scale, least_scale);
  if (result.error > 0) {
    result.detail = Format("at {}, {} against {}", Position(a.shape(), worst),
                           ElementText(a, worst), ElementText(b, worst));
  }
  return result;
}

}  // namespace

Comparison CompareValues(const Value& a, const Value& b, double tolerance, double least_scale) {
  if (a.kind() != b.kind()) return Unlike("a " + ToString(a.kind()), "a " + ToString(b.kind()));
  if (a.is_tensor()) return CompareTensors(a.tensor(), b.tensor(), tolerance, least_scale);
  if (a.items().size() != b.items().size()) {
    return Unlike(Format("{} items", a.items().size()), Format("{}", b.items().size()));
  }
  if (a.kind() == ValueKind::kMap && !Identical(a.keys(), b.keys())) {
    return Unlike("one set of keys", "another");
  }
  Comparison worst;
  for (size_t i = 0; i < a.items().size() && worst.agrees; ++i) {
    Comparison item = CompareValues(a.items()[i], b.items()[i], tolerance, least_scale);
    if (!item.detail.empty()) item.detail = Format("in item {}, {}", i, item.detail);
    if (!item.agrees || item.error >= worst.error) worst = std::move(item);
  }
  return worst;
}

std::optional<std::string> DescribeNans(const Value& value) {
  if (!value.is_tensor()) {
    for (size_t i = 0; i < value.items().size(); ++i) {
      if (const auto text = DescribeNans(value.items()[i]))
        return Format("in item {}, {}", i, *text);
    }
    return std::nullopt;
  }
  const Tensor tensor = RealParts(value.tensor());
  int64_t count = 0, first = 0;
  for (int64_t i = 0; IsFloat(tensor.type()) && i < tensor.size(); ++i) {
    if (std::isnan(tensor.At<double>(i)) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  return Format("{} of {} elements are NaN, the first at {}", count, tensor.size(),
                Position(tensor.shape(), first));
}

}  // namespace sard
