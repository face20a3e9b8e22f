#include "runtime/frame.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/working_memory.h"
#include "kernel/run_shapes.h"
#include "runtime/parts.h"
#include "runtime/plan_types.h"
#include "sard/cancel.h"
#include "tensor/text_size.h"

namespace sard::runtime {
namespace {

bool HasTypeAndShape(const Value& value, ElementType type, const Shape& shape) {
  return value.is_tensor() && value.tensor().type() == type && value.tensor().shape() == shape;
}

bool SameTypeAndShape(const Value& a, const Value& b) {
  return b.is_tensor() && HasTypeAndShape(a, b.tensor().type(), b.tensor().shape());
}

void ShareElements(const Tensor& source, Tensor& target) {
  target.Rebind(const_cast<std::byte*>(source.bytes()), source.owner());
}

// Counts the characters of a tensor's strings for as long as it lives.
void ChargeText(Tensor& tensor, MemoryAccount& account) {
  const int64_t size = TextSize(tensor);
  account.Check(size);
  using Owner = std::pair<std::shared_ptr<const void>, MemoryAccount::Charge>;
  tensor.Rebind(tensor.bytes(),
                std::make_shared<Owner>(tensor.owner(), MemoryAccount::Charge(account, size)));
}

}  // namespace

Frame::Frame(const Plan& plan, const Source& source, Workspace& workspace, const Frame* outer)
    : plan_(plan),
      source_(source),
      workspace_(workspace),
      outer_(outer),
      arena_(plan, workspace),
      values_(plan.slots.size()),
      slots_(plan.slots.size()),
      steps_(plan.steps.size()),
      attached_(plan.outputs.size()) {
  for (size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].first_input = input_values_.size();
    steps_[i].first_output = output_values_.size();
    steps_[i].subframes.resize(plan.steps[i].subplans.size());
    for (const int slot : plan.steps[i].inputs) {
      input_values_.push_back(slot == kNone ? nullptr : &ValueAt(slot));
    }
    for (const int slot : plan.steps[i].outputs) {
      output_values_.push_back(slot == kNone ? nullptr : &values_[slot]);
    }
  }
}

Frame::~Frame() = default;

const Value& Frame::ValueAt(int slot) const {
  return plan_.slots[slot].is_constant() ? plan_.slots[slot].constant : values_[slot];
}

void Frame::Feed(int slot, const Value& value) {
  if (SameTypeAndShape(values_[slot], value)) {
    return ShareElements(value.tensor(), values_[slot].tensor());
  }
  MarkReadersStale(slot);
  inputs_changed_ = true;
  values_[slot] = value;
}

void Frame::MarkReadersStale(int slot) {
  for (const int reader : plan_.slots[slot].readers) steps_[reader].stale = true;
}

void Frame::Run(Profiler* profiler) {
  CheckCancelled();
  const MemoryAccount::Scope charged(&workspace_.account());
  std::optional<ThreadPool::Caller> caller;
  if (!outer_) caller.emplace(pool());
  if (std::exchange(inputs_changed_, false)) arena_.Forecast(values_);
  profiler_ = profiler;
  wave_.Clear();
  const std::string_view subgraph = outer_ ? outer_->subplan_->attribute : std::string_view();
  for (int index = 0; index < std::ssize(steps_); ++index) {
    Select(index);
    std::optional<Profiler::Call> call;
    if (profiler) call.emplace(*profiler, *step_, subgraph);
    try {
      RunStep();
      if (state_->streaming) FetchWeightsAfter(index);
      if (index == step_->wave_end) wave_.Run(workspace_, [&](int failed) { Select(failed); });
    } catch (Error& error) {
      Blame(error);
      throw;
    } catch (const std::bad_alloc&) {
      Fail<LimitError>("{}: the system has no more memory. Use smaller inputs.", PlaceOfStep());
    }
    if (call) {
      call->Stop();
      call->Record(WorkOfStep());
    }
    for (const int slot : step_->ended_slots) Drop(slot);
    for (const int buffer : step_->ended_buffers) arena_.Release(buffer);
  }
  // Results get their owner only now. Until here a later step might have written over them, so
  // whatever wanted to keep one had to copy it.
  for (const int output : plan_.outputs) {
    if (!IsInOwnMemory(output)) continue;
    Tensor& tensor = values_[output].tensor();
    tensor.Rebind(tensor.bytes(), arena_.Owner(plan_.slots[output].buffer));
  }
  arena_.Settle();
}

bool Frame::IsInOwnMemory(int slot) const {
  const int buffer = plan_.slots[slot].buffer;
  return buffer != kNone && values_[slot].is_tensor() && arena_.Owner(buffer) &&
         values_[slot].tensor().bytes() == arena_.Owner(buffer).get();
}

bool Frame::IsFresh(int output) const {
  const int slot = plan_.outputs[output];
  return IsInOwnMemory(slot) && plan_.buffers[plan_.slots[slot].buffer].output == output;
}

void Frame::EndRun() {
  for (const std::vector<int>* slots : {&plan_.inputs, &plan_.captures, &plan_.outputs}) {
    for (const int slot : *slots) Drop(slot);
  }
}

// A tensor keeps its shape, by which the next run sees whether that has changed.
void Frame::Drop(int slot) {
  if (!values_[slot].is_tensor()) {
    values_[slot] = Value();
  } else if (values_[slot].tensor().owner()) {
    values_[slot].tensor().Rebind(nullptr);
  }
}

void Frame::Select(int index) {
  step_ = &plan_.steps[index];
  state_ = &steps_[index];
  inputs_ = std::span(input_values_).subspan(state_->first_input, step_->inputs.size());
  outputs_ = std::span(output_values_).subspan(state_->first_output, step_->outputs.size());
}

void Frame::RunStep() {
  if (state_->stale || ElementsChanged()) InferShapes();
  if (step_->is_cut) return ShareRuns(*step_, *this);
  if (step_->is_view) {
    return inputs_[0]->is_tensor() ? ShareElements(Input(0), Output(0)) : SetOutput(0, *inputs_[0]);
  }
  bool may_wait = step_->wave_end != kNone && state_->route && !profiler_;
  for (const int slot : step_->outputs) {
    if (slot == kNone) continue;
    slots_[slot].written = slots_[slot].sized_by_rule;
    slots_[slot].has_new_text = false;
    if (slots_[slot].sized_by_rule) GiveMemory(slot);
    may_wait &= slots_[slot].sized_by_rule && !slots_[slot].has_new_text;
  }
  CheckCancelled();
  if (may_wait) {
    const auto index = static_cast<int>(state_ - steps_.data());
    return wave_.Add({index, state_->route.get(), inputs_, outputs_, &state_->habits});
  }
  workspace_.account().StartTally();
  if (state_->route) state_->route->Run(*this);
  for (const int slot : step_->outputs) {
    if (slot == kNone) continue;
    if (std::exchange(slots_[slot].has_new_text, false)) {
      ChargeText(values_[slot].tensor(), workspace_.account());
    }
    if (!slots_[slot].written) {
      Fail<RunError>("its kernel did not set the output {}. Call AllocateOutput or SetOutput.",
                     Quoted(plan_.slots[slot].name));
    }
  }
}

// The routes are those of the run before.
void Frame::FetchWeightsAfter(int index) {
  constexpr int kMostBetween = 32;
  for (int next = index + 1; next < std::min<int>(index + kMostBetween, std::ssize(steps_));
       ++next) {
    if (steps_[next].streaming) return pool().FetchAhead(steps_[next].streaming->weights);
  }
}

bool Frame::ElementsChanged() const {
  for (const auto& [index, elements] : state_->elements_read) {
    if (!Identical(elements, Input(index))) return true;
  }
  return false;
}

void Frame::InferShapes() {
  state_->stale = true;  // Until this has succeeded.
  state_->elements_read.clear();
  state_->habits = {};
  if (!step_->subplans.empty()) {  // Only running the subgraphs tells their shapes.
    for (const int slot : step_->outputs) {
      if (slot != kNone) slots_[slot].type = plan_.slots[slot].type.element_type();
    }
    state_->route = step_->kernel->Reshape(*this);
    state_->stale = false;
    return;
  }
  SuitsTwinsShapes() ? CopyTwinsShapes() : ApplyShapeRule();
  const bool has_work = std::ranges::any_of(step_->outputs, [&](int slot) {
    return slot != kNone && (!slots_[slot].sized_by_rule || values_[slot].tensor().size() > 0);
  });
  state_->route =
      has_work && !step_->is_view && !step_->is_joined ? step_->kernel->Reshape(*this) : nullptr;
  state_->streaming = dynamic_cast<const kernel::StreamingRoute*>(state_->route.get());
  state_->stale = false;
}

bool Frame::SuitsTwinsShapes() const {
  if (step_->twin == kNone || steps_[step_->twin].stale) return false;
  const Step& twin = plan_.steps[step_->twin];
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !SameTypeAndShape(*inputs_[i], ValueAt(twin.inputs[i]))) return false;
  }
  return std::ranges::all_of(steps_[step_->twin].inputs_read,
                             [&](int i) { return step_->inputs[i] == twin.inputs[i]; }) &&
         std::ranges::all_of(twin.outputs,
                             [&](int slot) { return slot == kNone || slots_[slot].sized_by_rule; });
}

void Frame::CopyTwinsShapes() {
  state_->elements_read = steps_[step_->twin].elements_read;
  for (int i = 0; i < num_outputs(); ++i) {
    const int slot = step_->outputs[i], twins = plan_.steps[step_->twin].outputs[i];
    if (slot == kNone) continue;
    slots_[slot].type = slots_[twins].type;
    slots_[slot].sized_by_rule = true;
    SetShape(slot, values_[twins].tensor().shape());
  }
}

void Frame::ApplyShapeRule() {
  kernel::RunShapes shapes(step_->node, inputs_);
  step_->op->Infer(shapes);
  state_->inputs_read = shapes.inputs_read();
  for (const int index : shapes.inputs_read()) {
    if (!plan_.slots[step_->inputs[index]].is_constant()) {
      state_->elements_read.emplace_back(index, Input(index).Clone());
    }
  }
  for (int i = 0; i < num_outputs(); ++i) {
    const int slot = step_->outputs[i];
    if (slot == kNone) continue;
    const ValueType& type = shapes.Output(i);
    const std::optional<Shape> shape = type.is_tensor() ? type.shape() : std::nullopt;
    slots_[slot].type = type.element_type();
    slots_[slot].sized_by_rule = shape.has_value();
    if (shape) {
      SetShape(slot, *shape);
    } else {
      values_[slot] = Value();
    }
  }
}

void Frame::SetShape(int slot, const Shape& shape) {
  if (HasTypeAndShape(values_[slot], slots_[slot].type, shape)) return;
  if (shape.rank() > workspace_.limits().max_rank) {
    Fail<LimitError>("output {} would have rank {}, and the limit is {}. Raise max_rank.",
                     Quoted(plan_.slots[slot].name), shape.rank(), workspace_.limits().max_rank);
  }
  MarkReadersStale(slot);
  values_[slot] = Tensor::View(slots_[slot].type, shape, nullptr);
}

void Frame::GiveMemory(int slot) {
  Tensor& tensor = values_[slot].tensor();
  auto bytes = static_cast<int64_t>(tensor.byte_size());
  if (tensor.type() == kString) {  // Its elements need constructing.
    CheckMemory(bytes);
    tensor = Tensor(kString, tensor.shape());
    slots_[slot].has_new_text = true;
    return;
  }
  const int buffer = plan_.slots[slot].buffer;
  if (plan_.slots[slot].whole != kNone) bytes = plan_.buffers[buffer].bytes.number();
  const int output = plan_.buffers[buffer].output;
  Tensor* attached = output == kNone ? nullptr : attached_[output];
  const bool fits =
      attached && attached->type() == tensor.type() && std::cmp_equal(attached->byte_size(), bytes);
  tensor.Rebind((fits ? attached->bytes() : arena_.Acquire(buffer, bytes)) +
                plan_.slots[slot].offset);
}

Tensor& Frame::AllocateOutput(int index, const Shape& shape) {
  if (index < 0 || !HasOutput(index)) return Output(index);  // Which refuses it.
  const int slot = step_->outputs[index];
  // A kernel that overrules the shape rule must not leave its shape for the next run.
  state_->stale |= slots_[slot].sized_by_rule;
  SetShape(slot, shape);
  GiveMemory(slot);
  slots_[slot].written = true;
  return values_[slot].tensor();
}

void Frame::SetOutput(int index, const Value& value) {
  if (index < 0 || !HasOutput(index)) return;
  const int slot = step_->outputs[index];
  if (step_->op->As<ops::Custom>()) {  // Its readers were compiled for what its rule said.
    const ValueType& promised =
        slots_[slot].sized_by_rule ? ValueType::Of(values_[slot]) : plan_.slots[slot].type;
    if (!Merge(promised, ValueType::Of(value))) {
      Fail<RunError>("its kernel gave {} for output {}, but its schema says {}. Make them agree.",
                     ValueType::Of(value), Quoted(plan_.slots[slot].name), promised);
    }
  }
  if (!SameTypeAndShape(values_[slot], value)) {
    state_->stale |= slots_[slot].sized_by_rule;
    MarkReadersStale(slot);
  }
  values_[slot] = value.Owned();
  slots_[slot].has_new_text = false;
  slots_[slot].written = true;
}

std::vector<Value> Frame::RunSubgraph(std::string_view attribute, std::span<const Value> inputs) {
  const Subplan& subplan = step_->SubplanOf(attribute);
  const Plan& plan = *subplan.plan;
  if (inputs.size() != plan.inputs.size()) {
    Fail<ModelError>("its subgraph {} has {} input(s). Give it {}.", Quoted(attribute),
                     plan.inputs.size(), inputs.size());
  }
  const WorkingMemory counted_by_the_frame(nullptr);
  std::unique_ptr<Frame>& frame = state_->subframes[&subplan - step_->subplans.data()];
  if (!frame) frame = std::make_unique<Frame>(plan, source_, workspace_, this);
  subplan_ = &subplan;
  const RunScope scope{*frame};
  for (size_t i = 0; i < inputs.size(); ++i) frame->Feed(plan.inputs[i], inputs[i]);
  for (size_t i = 0; i < plan.captures.size(); ++i) {
    frame->Feed(plan.captures[i], ValueAt(subplan.captures[i]));
  }
  frame->Run(profiler_);
  std::vector<Value> results;
  for (int i = 0; i < std::ssize(plan.outputs); ++i) results.push_back(frame->Result(i).Owned());
  return results;
}

std::vector<ValueType> Frame::InferSubgraph(std::string_view attribute,
                                            const std::vector<ValueType>& inputs) const {
  const Subplan& subplan = step_->SubplanOf(attribute);
  std::vector<const Value*> captures;
  for (const int slot : subplan.captures) captures.push_back(&ValueAt(slot));
  return InferOutputs(*subplan.plan, inputs, captures);
}

StepWork Frame::WorkOfStep() const {
  const bool moves_nothing = step_->is_view || step_->is_joined;
  StepWork work = {state_->route ? state_->route->name() : moves_nothing ? "view" : "empty"};
  if (HasOutput(0)) work.output_type = ValueType::Of(*outputs_[0]);
  // The steps of a subgraph count their own.
  if (moves_nothing || !step_->subplans.empty()) return work;
  const auto count = [&](const Value* value) {
    if (value && value->is_tensor()) work.bytes += static_cast<double>(value->tensor().byte_size());
  };
  // Of its table, a gather reads only as much as it writes.
  const bool gathers = step_->node.op_type.starts_with("Gather") && HasOutput(0);
  for (size_t i = 0; i < inputs_.size(); ++i) count(gathers && i == 0 ? outputs_[0] : inputs_[i]);
  std::for_each(outputs_.begin(), outputs_.end(), count);
  kernel::RunShapes shapes(step_->node, inputs_);
  step_->op->Infer(shapes);
  const Dim flops = step_->op->Flops(shapes);
  if (flops.is_number()) work.flops = static_cast<double>(flops.number());
  return work;
}

}  // namespace sard::runtime
