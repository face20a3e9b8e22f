// What a frame tells about itself when a step has failed.
#include "analysis/constants.h"
#include "runtime/frame.h"

namespace sard::runtime {

std::vector<Position> Frame::Positions(bool with_facts) const {
  std::vector<Position> positions;
  if (outer_) {
    positions = outer_->Positions(with_facts);
    positions.back().attribute = outer_->subplan_->attribute;
  }
  positions.push_back({.step = &step_->node});
  if (with_facts) positions.back().facts = FactsSoFar();
  return positions;
}

// A tensor keeps its shape once it is dead, but only live ones have their elements.
StringMap<analysis::Fact> Frame::FactsSoFar() const {
  constexpr int64_t kMostElements = 64;  // Enough for any sizes, axes or pads.
  StringMap<analysis::Fact> facts;
  const auto note = [&](const std::vector<int>& slots, bool alive) {
    for (const int slot : slots) {
      if (slot == kNone || values_[slot].kind() == ValueKind::kUnknown) continue;
      const Value& value = values_[slot];
      const bool shown = alive && value.is_tensor() && value.tensor().size() <= kMostElements;
      facts[plan_.slots[slot].name] = shown ? analysis::ConstantFact(value.tensor().Clone())
                                            : analysis::Fact{.type = ValueType::Of(value)};
    }
  };
  for (const Step* step = plan_.steps.data(); step != step_; ++step) note(step->outputs, false);
  for (const auto* slots : {&plan_.inputs, &plan_.captures, &step_->inputs}) note(*slots, true);
  return facts;
}

std::string Frame::PlaceOfStep() const {
  const std::vector<Position> positions = Positions(false);
  return source_.Describe(step_->node, std::span(positions).first(positions.size() - 1));
}

void Frame::Blame(Error& error) const {
  // These messages tell of operands, whose names and layouts rewriting may have changed.
  const bool is_of_data =
      error.kind() != ErrorKind::kLimit && error.kind() != ErrorKind::kCancelled;
  if (is_of_data && (state_->stale || step_->tuned)) {
    const MemoryAccount::Scope uncounted(nullptr);
    source_.ThrowOwnFault(error.kind(), Positions(true));
  }
  error.AddPlace(PlaceOfStep());
}

}  // namespace sard::runtime
