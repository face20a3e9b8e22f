#include "runtime/assumptions.h"

#include <algorithm>
#include <utility>

namespace sard::runtime {

void Assumptions::AddAxis(const Dim& symbol, int input, int axis) {
  axes_.emplace(symbol, Axis{input, axis});
}

bool Assumptions::Assume(const ops::Bound& bound) {
  const Dims symbols = bound.value.Symbols();
  const auto is_axis = [&](const Dim& symbol) { return axes_.contains(symbol); };
  if (!std::all_of(symbols.begin(), symbols.end(), is_axis) || !analysis::IsUsual(bound)) {
    return false;
  }
  for (const Dim& symbol : symbols) {
    if (places_.emplace(symbol, read_.size()).second) read_.push_back(axes_.at(symbol));
  }
  ops::Bound& kept = bounds_.emplace(bound.value, bound).first->second;
  kept.low = std::max(kept.low, bound.low);
  kept.high = std::min(kept.high, bound.high);
  return true;
}

bool Assumptions::HoldFor(std::span<const Value> inputs, Memo& memo) const {
  memo.sizes.resize(read_.size(), -1);
  bool changed = false;
  for (size_t i = 0; i < read_.size(); ++i) {
    const int64_t size = inputs[read_[i].input].tensor().shape()[read_[i].axis];
    changed |= std::exchange(memo.sizes[i], size) != size;
  }
  if (!changed) return memo.held;
  memo.held = std::all_of(bounds_.begin(), bounds_.end(), [&](const auto& entry) {
    const auto& [expression, low, high] = entry.second;
    const Dim value = expression.Substitute(
        [&](const Dim& symbol) { return std::optional<Dim>(memo.sizes[places_.at(symbol)]); });
    return value.is_number() && value.number() >= low && value.number() <= high;
  });
  return memo.held;
}

}  // namespace sard::runtime
