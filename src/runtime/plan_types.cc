#include "runtime/plan_types.h"

#include <algorithm>

namespace sard::runtime {
namespace {

// What is known of the value in a slot.
struct Known {
  ValueType type;
  const Tensor* elements = nullptr;
  std::optional<Dims> symbols = {};
};

Known KnownOf(const Value& value) {
  const bool has_elements = value.is_tensor() && value.tensor().bytes();
  return {.type = ValueType::Of(value), .elements = has_elements ? &value.tensor() : nullptr};
}

// Nested loops multiply the visits. Past this many, the plan's own types serve.
constexpr int kMostVisits = 256;

std::vector<ValueType> Walk(const Plan& plan, const std::vector<ValueType>& inputs,
                            const std::vector<Known>& captures, int& visits);

class StepShapes final : public ShapeContext {
 public:
  StepShapes(const Step& step, const std::vector<Known>& slots, int& visits)
      : ShapeContext(step.node), step_(step), slots_(slots), visits_(visits) {}

  std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                       const std::vector<ValueType>& inputs) override {
    const Subplan& subplan = step_.SubplanOf(attribute);
    std::vector<Known> captures;
    for (const int slot : subplan.captures) captures.push_back(slots_[slot]);
    return Walk(*subplan.plan, inputs, captures, visits_);
  }

 private:
  const Known& At(int input) const { return slots_[step_.inputs[input]]; }
  const ValueType& TypeOfInput(int index) const override { return At(index).type; }
  const Tensor* ConstantOfInput(int index) override { return At(index).elements; }
  const Dims* SymbolsOfInput(int index) override {
    const std::optional<Dims>& symbols = At(index).symbols;
    return symbols ? &*symbols : nullptr;
  }

  const Step& step_;
  const std::vector<Known>& slots_;
  int& visits_;
};

void InferStep(const Step& step, std::vector<Known>& slots, int& visits) {
  StepShapes shapes(step, slots, visits);
  try {
    step.op->Infer(shapes);
    step.op->Propagate(shapes);
  } catch (const ShapeError&) {
    return;  // A subgraph that does not run need not fit the shapes.
  }
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    if (step.outputs[i] == kNone) continue;
    slots[step.outputs[i]] = {.type = shapes.Output(i), .symbols = shapes.OutputValues(i)};
  }
}

std::vector<ValueType> Walk(const Plan& plan, const std::vector<ValueType>& inputs,
                            const std::vector<Known>& captures, int& visits) {
  std::vector<Known> slots;
  for (const Slot& slot : plan.slots) {
    slots.push_back(slot.is_constant() ? KnownOf(slot.constant) : Known{slot.type});
  }
  for (size_t i = 0; i < std::min(inputs.size(), plan.inputs.size()); ++i) {
    slots[plan.inputs[i]] = {inputs[i]};
  }
  for (size_t i = 0; i < captures.size(); ++i) slots[plan.captures[i]] = captures[i];
  if (++visits <= kMostVisits) {
    for (const Step& step : plan.steps) InferStep(step, slots, visits);
  }
  std::vector<ValueType> outputs;
  for (const int slot : plan.outputs) outputs.push_back(slots[slot].type);
  return outputs;
}

}  // namespace

std::vector<ValueType> InferOutputs(const Plan& plan, const std::vector<ValueType>& inputs,
                                    std::span<const Value* const> captures) {
  std::vector<Known> known;
  for (const Value* capture : captures) known.push_back(KnownOf(*capture));
  int visits = 0;
  return Walk(plan, inputs, known, visits);
}

}  // namespace sard::runtime
