#include "trials/batch_comparison.h"

#include <algorithm>

#include "base/format.h"
#include "tensor/convert.h"
#include "tensor/index.h"
#include "trials/comparison.h"

namespace sard {
namespace {

// Joins the parts along an axis, and keeps the first `size` positions of it.
Value Joined(const std::vector<Value>& parts, int axis, int64_t size) {
  if (!parts[0].is_tensor()) {
    std::vector<Value> items;
    for (const Value& part : parts)
      items.insert(items.end(), part.items().begin(), part.items().end());
    items.resize(std::min<size_t>(items.size(), size));
    return Value::Sequence(std::move(items));
  }
  Shape shape = parts[0].tensor().shape();
  shape.begin()[axis] = size;
  Tensor whole(parts[0].tensor().type(), shape);
  int64_t done = 0;
  for (const Value& part : parts) {
    const AxisSplit split(part.tensor().shape(), axis);
    const int64_t taken = std::min(split.length, size - done);
    for (int64_t block = 0; block < split.outer && taken * split.inner > 0; ++block) {
      CopyElements(part.tensor(), block * split.length * split.inner, whole,
                   (block * size + done) * split.inner, taken * split.inner);
    }
    done += taken;
  }
  return whole;
}

// A sequence counts as a list of its items.
Shape ExtentOf(const Value& value) {
  if (value.is_tensor()) return value.tensor().shape();
  return value.kind() == ValueKind::kSequence ? Shape{std::ssize(value.items())} : Shape{};
}

// The one axis along which `whole` has grown from `part` as the batch has.
std::optional<int> GrownAxis(const Value& part, const Value& whole, int64_t from, int64_t to) {
  const Shape small = ExtentOf(part);
  for (int axis = 0; axis < small.rank(); ++axis) {
    Shape grown = small;
    grown.begin()[axis] = small[axis] / from * to;
    if (small[axis] % from == 0 && grown != small && grown == ExtentOf(whole)) return axis;
  }
  return std::nullopt;
}

}  // namespace

std::optional<BatchComparison> BatchComparison::Find(const Model& first, const Model& second,
                                                     const VerifyOptions& options) {
  StringMap<const ValueType*> types;
  for (const ValueInfo& input : second.graph.inputs) types[input.name] = &input.type;
  BatchComparison found;
  std::optional<Dim> wanted;
  for (const ValueInfo& input : first.graph.inputs) {
    const auto other = types.find(input.name);
    if (other == types.end() || other->second->rank() != input.type.rank()) continue;
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      const Dim &was = input.type.dim(axis), &now = other->second->dim(axis);
      if (!was.is_number() || was.number() < 1 || was == now || now.Is(0)) continue;
      if (!wanted && (axis == 0 || was.Is(1))) {
        found.old_size_ = was.number();
        wanted = now;
      }
      if (was.Is(found.old_size_) && ToString(now) == ToString(*wanted))
        found.axes_.emplace(input.name, axis);
    }
  }
  if (!wanted) return std::nullopt;
  found.is_fixed_ = wanted->is_number() && wanted->number() > 0;
  const auto named = options.dims.find(ToString(*wanted));
  const bool is_named =
      named != options.dims.end() && named->second > 0 && named->second != found.old_size_;
  found.new_size_ = found.is_fixed_ ? wanted->number()
                    : is_named      ? named->second
                                    : found.old_size_ + 2;
  return found;
}

Model BatchComparison::AtOldSize(Model second) const {
  for (ValueInfo& input : second.graph.inputs) {
    const auto axis = axes_.find(input.name);
    if (axis == axes_.end()) continue;
    Dims dims = input.type.dims();
    dims[axis->second] = old_size_;
    input.type.set_dims(std::move(dims));
  }
  return second;
}

Feeds BatchComparison::Stacked(const std::vector<Feeds>& parts, int64_t size) const {
  Feeds whole = parts[0];
  for (auto& [name, value] : whole) {
    const auto axis = axes_.find(name);
    if (axis == axes_.end()) continue;
    std::vector<Value> values;
    for (const Feeds& part : parts) values.push_back(part.at(name));
    value = Joined(values, axis->second, size);
  }
  return whole;
}

std::optional<std::vector<Comparison>> BatchComparison::Compare(
    const Model& first, const Feeds& feeds, Run run_first, Run run_second,
    const VerifyOptions& options) const {
  std::vector<Feeds> parts = {feeds};
  while (std::ssize(parts) * old_size_ < new_size_ || parts.size() < 2) {
    Feeds& part = parts.emplace_back(Redrawn(first, feeds, options.seed + parts.size()));
    for (auto& [name, value] : part) {
      if (!axes_.contains(name)) value = feeds.at(name);
    }
  }
  std::vector<std::vector<Value>> alone;
  for (const Feeds& part : parts) alone.push_back(run_first(part));
  const std::vector<Value> together = run_second(Stacked(parts, new_size_));
  // The first sample, among others than before.
  const std::vector<Value> moved =
      old_size_ == 1 ? alone[0] : run_first(Stacked({Stacked({parts[0]}, 1), parts[1]}, old_size_));

  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < together.size(); ++i) {
    const std::optional<int> axis = GrownAxis(alone[0][i], together[i], old_size_, new_size_);
    const auto first_sample = [&](const Value& value) {
      return axis && ExtentOf(value) == ExtentOf(alone[0][i])
                 ? Joined({value}, *axis, ExtentOf(value)[*axis] / old_size_)
                 : value;
    };
    if (!CompareValues(first_sample(alone[0][i]), first_sample(moved[i]), options.tolerance).agrees)
      return std::nullopt;
    std::vector<Value> values;
    for (const std::vector<Value>& outputs : alone) values.push_back(outputs[i]);
    const auto is_alike = [&](const Value& value) {
      return ExtentOf(value) == ExtentOf(values[0]);
    };
    if (axis && std::all_of(values.begin(), values.end(), is_alike)) {
      values = {Joined(values, *axis, ExtentOf(together[i])[*axis])};
    }
    // An output that has not grown is right only if it is the same for all samples.
    Comparison& comparison = comparisons.emplace_back();
    for (size_t k = 0; k < values.size() && comparison.agrees; ++k) {
      comparison = CompareValues(values[k], together[i], options.tolerance);
    }
    if (!comparison.detail.empty()) {
      comparison.detail +=
          Format(", with {} samples run {} at a time and all at once", new_size_, old_size_);
    }
  }
  return comparisons;
}

}  // namespace sard
