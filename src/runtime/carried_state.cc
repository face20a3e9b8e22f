#include "runtime/carried_state.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/fits.h"

namespace sard {

using runtime::kNone;

CarriedState::CarriedState(const runtime::StateNames& names, const std::vector<ValueInfo>& declared,
                           const StringMap<int>& index,
                           const std::vector<const StoredTensor*>& defaults,
                           std::vector<Value>& inputs, const runtime::Workspace& workspace)
    : names_(names),
      declared_(declared),
      defaults_(defaults),
      inputs_(inputs),
      workspace_(workspace),
      places_(declared.size(), kNone) {
  for (const auto& [name, output] : names) {
    const size_t input = index.at(name);
    places_[input] = static_cast<int>(carried_.size());
    carried_.push_back({input});
  }
}

void CarriedState::Set(size_t input, const Value& value) {
  inputs_[input] = value.Clone();
  carried_[places_[input]] = {.input = input, .has_value = true};
}

Value CarriedState::CopyOf(size_t input) const {
  const Carried& state = carried_[places_[input]];
  if (!state.has_value) return Empty(input);
  if (state.cache_axis == kNone) return inputs_[input].Clone();
  return LaidOut(state, kNone);
}

// A cache that grows in place holds floats, even if the model's is of 16 bits.
Tensor CarriedState::LaidOut(const Carried& state, int cache_axis) const {
  const Tensor moved =
      runtime::WithOutermost(inputs_[state.input].tensor(), state.cache_axis, cache_axis);
  const ElementType type =
      cache_axis == kNone ? declared_[state.input].type.element_type() : kFloat32;
  return moved.type() == type ? moved : moved.Cast(type);
}

void CarriedState::Reset() {
  for (Carried& state : carried_) {
    state = {state.input};
    inputs_[state.input] = Value();
  }
}

// All of the state is cut, or none of it.
void CarriedState::Truncate(const runtime::Plan& plan, int64_t length) {
  if (carried_.empty())
    Fail<InputError>("the session has no state to cut. Name its caches in the option `state`.");
  const std::vector<int> axes = runtime::AppendedAxes(plan, names_);
  std::vector<Value> kept(carried_.size());
  for (size_t i = 0; i < carried_.size(); ++i) {
    const Carried& state = carried_[i];
    const std::string& name = declared_[state.input].name;
    if (axes[i] == kNone) {
      Fail<UnsupportedError>(
          "the state {} cannot be cut back, as {} is not just that state with new positions after "
          "it. Reset the state, and run the earlier inputs again.",
          Quoted(name), Quoted(names_.at(name)));
    }
    const Value& value = inputs_[state.input];
    const int64_t held = state.has_value ? value.tensor().shape()[axes[i]] : 0;
    if (length < 0 || length > held) {
      Fail<InputError>("the state {} has {} position(s), so it cannot keep {}. Give 0 to {}.",
                       Quoted(name), held, length, held);
    }
    if (state.has_value)
      kept[i] = runtime::FirstPositions(value.tensor(), axes[i], state.cache_axis, length);
  }
  for (size_t i = 0; i < carried_.size(); ++i) inputs_[carried_[i].input] = std::move(kept[i]);
}

bool CarriedState::IsGiven(size_t input) const {
  return !defaults_[input] && inputs_[input].is_tensor() &&
         (!Has(input) || carried_[places_[input]].has_value);
}

// A named size is that of a given input, or else 0.
Value CarriedState::Empty(size_t input) const {
  const ValueType& type = declared_[input].type;
  if (type.kind() == ValueKind::kOptional) return Value::EmptyOptional();
  if (!type.has_rank() || !type.is_tensor()) {
    Fail<InputError>("the state {} is {}, so it has no value to start with. Give it as an input.",
                     Quoted(declared_[input].name), type);
  }
  Shape shape;
  for (const Dim& dim : type.dims()) {
    shape.push_back(dim.is_number() ? dim.number() : 0);
    for (size_t i = 0; i < inputs_.size() && dim.is_symbol(); ++i) {
      const Dims& dims = declared_[i].type.dims();
      const auto axis = static_cast<int>(std::find(dims.begin(), dims.end(), dim) - dims.begin());
      if (IsGiven(i) && axis < std::ssize(dims))
        shape.end()[-1] = inputs_[i].tensor().shape()[axis];
    }
  }
  workspace_.CheckMemory(CheckedMul(shape.NumElements(), ElementSize(type.element_type())));
  return Tensor(type.element_type(), shape);
}

void CarriedState::FillEmpty() {
  for (const Carried& state : carried_) {
    if (!state.has_value) inputs_[state.input] = Empty(state.input);
  }
}

// The plans may differ in which caches they grow in place.
void CarriedState::LayOut(const runtime::Plan& plan) {
  size_t output = plan.outputs.size() - carried_.size();
  for (Carried& state : carried_) {
    const int buffer = plan.slots[plan.outputs[output++]].buffer;
    const int axis = buffer == kNone ? kNone : plan.buffers[buffer].cache_axis;
    if (axis == state.cache_axis) continue;
    inputs_[state.input] = LaidOut(state, axis);
    state.cache_axis = axis;
  }
}

// All of the state moves on, or none of it.
void CarriedState::Take(const runtime::Plan& plan, const runtime::Frame& frame) {
  auto output = static_cast<int>(plan.outputs.size() - carried_.size());
  for (Carried& state : carried_) {
    const Value& result = frame.Result(output);
    const ValueInfo& input = declared_[state.input];
    state.next = frame.IsFresh(output++) ? result : result.Clone();
    if (input.type.kind() == ValueKind::kOptional && result.kind() != ValueKind::kOptional)
      state.next = Value::Optional(state.next);
    // A cache that grows in place may hold a wider type, so only its shape has to fit.
    const Value seen = state.cache_axis == kNone ? state.next
                                                 : Tensor::View(input.type.element_type(),
                                                                result.tensor().shape(), nullptr);
    if (!Fits(seen, input.type, true)) {
      Fail<InputError>("the state {} is {}, but {} is {}. Take it from an output that fits.",
                       Quoted(input.name), input.type, Quoted(names_.at(input.name)),
                       ValueType::Of(seen));
    }
  }
  for (Carried& state : carried_) {
    inputs_[state.input] = std::exchange(state.next, {});
    state.has_value = true;
  }
}

}  // namespace sard
