#include "sard/session.h"

#include <algorithm>
#include <utility>

#include "base/working_memory.h"
#include "runtime/carried_state.h"
#include "runtime/fits.h"
#include "runtime/frame.h"
#include "runtime/program_state.h"
#include "sym/polynomial.h"
#include "tensor/convert.h"

namespace sard {
namespace {

// For messages: "x" (float[batch, 3]), "y" (int64[batch]).
std::string List(const std::vector<ValueInfo>& values) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(values.size(), kMostShown); ++i) {
    parts.push_back(Format("{} ({})", Quoted(values[i].name), values[i].type));
  }
  if (values.size() > kMostShown)
    parts.push_back(Format("and {} more", values.size() - kMostShown));
  return values.empty() ? "none" : Join(parts);
}

[[noreturn]] void FailUnknownName(std::string_view side, std::string_view name,
                                  const std::vector<ValueInfo>& values) {
  std::vector<std::string> known;
  for (const ValueInfo& value : values) known.push_back(value.name);
  Fail<InputError>("there is no {} {}.{} The model's {}s are: {}.", side, Quoted(name),
                   DidYouMean(name, known), side, List(values));
}

// A copy that the caller may keep and change. ZipMap's maps already own their memory, and
// cloning them would take an allocation for each score.
Value Detached(const Value& result) {
  const bool has_maps = !result.items().empty() && result.items()[0].kind() == ValueKind::kMap;
  const auto is_scalar = [](const Value& item) {
    return item.is_tensor() && item.tensor().rank() == 0;
  };
  const auto holds_scalars = [&](const Value& map) {
    return std::all_of(map.items().begin(), map.items().end(), is_scalar);
  };
  return has_maps && std::all_of(result.items().begin(), result.items().end(), holds_scalars)
             ? result.Owned()
             : result.Clone();
}

bool Overlap(const Tensor& a, const Value& b) {
  return b.is_tensor() && a.bytes() < b.tensor().bytes() + b.tensor().byte_size() &&
         b.tensor().bytes() < a.bytes() + a.byte_size();
}

}  // namespace

struct Session::State {
  // An axis of an input, and an earlier one that has the same name.
  struct SameName {
    int input, axis, first_input, first_axis;
  };

  State(Program given, uint64_t seed)
      : program(std::move(given)),
        shared(*program.state_),
        declared(shared.model.graph.inputs),
        workspace(shared.pool, shared.options.limits, seed),
        inputs(declared.size()),
        carried(shared.options.state, declared, shared.input_index, shared.defaults, inputs,
                workspace),
        attached(shared.outputs.size()),
        results(shared.outputs.size()) {
    for (size_t i = 0; i < results.size(); ++i) output_index.emplace(shared.outputs[i].name, i);
    StringMap<std::pair<int, int>> first_uses;
    for (int i = 0; i < std::ssize(declared); ++i) {
      if (shared.defaults[i] || !declared[i].type.is_tensor() ||
          shared.one_branch_inputs.contains(declared[i].name))
        continue;
      for (int axis = 0; axis < declared[i].type.rank(); ++axis) {
        const Dim& dim = declared[i].type.dim(axis);
        if (!dim.is_symbol() || analysis::IsPlaceholder(ToString(dim))) continue;
        const auto [first, is_new] = first_uses.emplace(ToString(dim), std::pair(i, axis));
        if (!is_new) same_names.push_back({i, axis, first->second.first, first->second.second});
      }
    }
  }

  bool IsSet(size_t input) const { return inputs[input].kind() != ValueKind::kUnknown; }
  bool IsAttached(size_t output) const { return attached[output].type() != kUndefined; }
  int64_t SizeOf(int input, int axis) const { return inputs[input].tensor().shape()[axis]; }

  const SameName* FindDisagreement() const {
    for (const SameName& pair : same_names) {
      if (SizeOf(pair.input, pair.axis) != SizeOf(pair.first_input, pair.first_axis)) return &pair;
    }
    return nullptr;
  }

  // Returns whether an input with a default has been given another value.
  bool CheckInputsAreSet() const {
    bool overridden = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      overridden |= shared.defaults[i] && IsSet(i);
      if (!IsSet(i) && !shared.defaults[i] && !carried.Has(i) &&
          declared[i].type.kind() != ValueKind::kOptional) {
        Fail<InputError>("input {} is missing. The model's inputs are: {}.",
                         Quoted(declared[i].name), List(shared.inputs));
      }
    }
    return overridden;
  }

  // `as_declared` tells what is known so far: the names agree, and no default is overridden.
  runtime::Trust ChooseTrust(bool as_declared) {
    using enum runtime::Trust;
    for (size_t i = 0; i < inputs.size(); ++i) {
      as_declared &= inputs[i].is_tensor() || ItemsFit(inputs[i], declared[i].type);
    }
    const runtime::Trust trust =
        std::max(as_declared ? kAsDeclared : kUsualSizes, shared.most_trust);
    const bool holds =
        shared.PlanFor(trust).assumptions.HoldFor(inputs, memos[static_cast<int>(trust)]);
    return holds ? trust : kNumbersOnly;
  }

  runtime::Frame& FeedFrame(runtime::Trust trust) {
    const bool general = trust != runtime::Trust::kAsDeclared;
    std::unique_ptr<runtime::Frame>& frame = frames[static_cast<int>(trust)];
    compiled = &shared.PlanFor(trust);
    if (!frame)
      frame = std::make_unique<runtime::Frame>(*compiled->plan, compiled->source, workspace);
    carried.LayOut(*compiled->plan);
    int next = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (general || !shared.defaults[i])
        frame->SetInput(next++, IsSet(i) ? inputs[i] : DefaultOf(i));
    }
    for (int i = 0; i < std::ssize(attached); ++i)
      frame->Attach(i, IsAttached(i) && MayWriteDirectly(i, *frame) ? &attached[i] : nullptr);
    return *frame;
  }

  // A buffer that is also an input, as a recurrent state is, gets its result only at the end.
  // The exception is a cache that its one reader brings up to date.
  bool MayWriteDirectly(int output, const runtime::Frame& frame) const {
    const Tensor& buffer = attached[output];
    const auto shared_with = std::count_if(
        inputs.begin(), inputs.end(), [&](const Value& input) { return Overlap(buffer, input); });
    const int updated = compiled->plan->updated_inputs[output];
    if (shared_with != 1 || updated == runtime::kNone) return shared_with == 0;
    const Tensor& cache = frame.InputAt(updated).tensor();
    return cache.bytes() == buffer.bytes() && cache.shape() == buffer.shape();
  }

  const Value& DefaultOf(size_t input) {
    defaults.resize(inputs.size());
    if (defaults[input].kind() == ValueKind::kUnknown) {
      const StoredTensor* stored = shared.defaults[input];
      defaults[input] = stored ? Value(stored->ToTensor()) : Value::EmptyOptional();
    }
    return defaults[input];
  }

  Value CopyOfResult(int output, const Value& result) const try {
    const MemoryAccount::Scope charged(&workspace.account());
    const WorkingMemory lists(&workspace.account());
    workspace.account().StartTally();
    return Detached(result);
  } catch (LimitError& error) {
    error.AddPlace("output " + Quoted(shared.outputs[output].name));
    throw;
  }

  void TakeResults(const runtime::Frame& frame) {
    for (int i = 0; i < std::ssize(results); ++i) {
      const Value& result = frame.Result(i);
      const bool in_place =
          IsAttached(i) && result.is_tensor() && result.tensor().bytes() == attached[i].bytes();
      results[i] = frame.IsFresh(i) || in_place ? result : CopyOfResult(i, result);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!IsAttached(i)) continue;
      if (!results[i].is_tensor() || results[i].tensor().type() != attached[i].type() ||
          results[i].tensor().shape() != attached[i].shape()) {
        Fail<InputError>("output {} is {}, but the attached buffer is {}. Attach one that matches.",
                         Quoted(shared.outputs[i].name), ValueType::Of(results[i]),
                         ValueType::Of(attached[i]));
      }
      if (results[i].tensor().bytes() != attached[i].bytes()) {
        CopyElements(results[i].tensor(), 0, attached[i], 0, attached[i].size());
      }
      results[i] = attached[i];
    }
  }

  void Run(runtime::Profiler* profiler) {
    has_results = false;
    for (Value& result : results) result = Value();
    workspace.account().Restart();
    const bool overridden = CheckInputsAreSet();
    carried.FillEmpty();
    const SameName* disagreement = FindDisagreement();
    try {
      const runtime::RunScope scope{FeedFrame(ChooseTrust(!overridden && !disagreement))};
      scope.frame.Run(profiler);
      TakeResults(scope.frame);
      carried.Take(*compiled->plan, scope.frame);
    } catch (const ShapeError& error) {
      if (!disagreement) throw;
      const auto& [input, axis, first_input, first_axis] = *disagreement;
      Fail<InputError>(
          "{} is {} in input {} but {} in input {}. The model's inputs are: {}. The run failed at "
          "{}",
          Quoted(ToString(declared[input].type.dim(axis))), SizeOf(first_input, first_axis),
          Quoted(declared[first_input].name), SizeOf(input, axis), Quoted(declared[input].name),
          List(shared.inputs), error.what());
    } catch (const LimitError&) {
      ReleaseMemory();  // What this run took would otherwise be missing from a smaller one.
      throw;
    }
    has_results = true;
  }

  void ReleaseMemory() {
    has_results = false;
    for (Value& result : results) result = Value();
    for (std::unique_ptr<runtime::Frame>& frame : frames) frame.reset();
    defaults.clear();
    workspace.ReleaseScratch();
  }

  size_t OutputIndex(std::string_view name) const {
    const auto found = output_index.find(name);
    if (found == output_index.end()) FailUnknownName("output", name, shared.outputs);
    return found->second;
  }

  Program program;
  Program::State& shared;
  const std::vector<ValueInfo>& declared;
  runtime::Workspace workspace;
  std::unique_ptr<runtime::Frame> frames[runtime::kNumTrusts];
  runtime::Assumptions::Memo memos[runtime::kNumTrusts];
  const runtime::Compiled* compiled = nullptr;  // That of the last run.
  StringMap<size_t> output_index;
  std::vector<SameName> same_names;
  std::vector<Value> inputs;
  CarriedState carried;
  std::vector<Value> defaults;
  std::vector<Tensor> attached;
  std::vector<Value> results;
  bool has_results = false;
};

// NOLINTNEXTLINE(*-value-param): the seed is read from it, so it cannot be moved.
Session::Session(Program program) : Session(program, program.state_->options.seed) {}
Session::Session(Program program, uint64_t seed)
    : state_(std::make_unique<State>(std::move(program), seed)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Program& Session::program() const { return state_->program; }

void Session::SetInput(std::string_view name, const Value& value) {
  const auto found = state_->shared.input_index.find(name);
  if (found == state_->shared.input_index.end())
    FailUnknownName("input", name, state_->shared.inputs);
  const ValueType& type = state_->declared[found->second].type;
  if (type.kind() == ValueKind::kOptional && value.kind() != ValueKind::kOptional) {
    return SetInput(name, Value::Optional(value));
  }
  if (!Fits(value, type, true)) {
    Fail<InputError>(
        "input {} is {}, but the model expects {}. {}", Quoted(name), ValueType::Of(value), type,
        Fits(value, type, false) ? "Reshape or resize it." : "Convert it to that type.");
  }
  // Only an empty tensor can have such an axis. Symbolic sizes rely on there being none.
  for (int axis = 0; value.is_tensor() && axis < value.tensor().rank(); ++axis) {
    if (value.tensor().shape()[axis] <= sym::kLargestSize) continue;
    Fail<LimitError>("input {} is {}, but an axis may have 2^48 elements at most. Make it shorter.",
                     Quoted(name), ValueType::Of(value));
  }
  if (state_->carried.Has(found->second)) return state_->carried.Set(found->second, value);
  state_->inputs[found->second] = value;
}

void Session::ClearInputs() {
  for (size_t i = 0; i < state_->inputs.size(); ++i) {
    if (!state_->carried.Has(i)) state_->inputs[i] = Value();
  }
}

Value Session::CopyOfState(std::string_view input) const {
  const auto found = state_->shared.input_index.find(input);
  if (found != state_->shared.input_index.end() && state_->carried.Has(found->second)) {
    return state_->carried.CopyOf(found->second);
  }
  std::vector<ValueInfo> known;
  for (size_t i = 0; i < state_->declared.size(); ++i) {
    if (state_->carried.Has(i)) known.push_back(state_->declared[i]);
  }
  FailUnknownName("state", input, known);
}

void Session::ResetState() { state_->carried.Reset(); }

void Session::TruncateState(int64_t length) {
  state_->carried.Truncate(*state_->shared.usual.plan, length);
}

void Session::AttachOutput(std::string_view name, Tensor buffer) {
  const size_t index = state_->OutputIndex(name);
  const ValueType& type = state_->shared.InferredOutput(index);
  if (buffer.type() != kUndefined && !Fits(buffer, type, true)) {
    Fail<InputError>("output {} is {}, but the buffer is {}. Attach one that matches.",
                     Quoted(name), type, ValueType::Of(buffer));
  }
  state_->attached[index] = std::move(buffer);
}

void Session::Run() { state_->Run(nullptr); }

std::vector<Value> Session::Run(const std::map<std::string, Value>& inputs) {
  ClearInputs();
  for (const auto& [name, value] : inputs) SetInput(name, value);
  Run();
  return state_->results;
}

void Session::ReleaseMemory() { state_->ReleaseMemory(); }

std::vector<StepProfile> Session::Profile() {
  runtime::Profiler profiler;
  state_->Run(&profiler);
  return profiler.Take(state_->compiled->source);
}

const Value& Session::Output(std::string_view name) const {
  return Output(state_->OutputIndex(name));
}

const Value& Session::Output(size_t index) const {
  if (index >= state_->results.size()) {
    Fail<InputError>("there is no output number {}. The model's outputs are: {}.", index,
                     List(state_->shared.outputs));
  }
  if (!state_->has_results) Fail<InputError>("there are no outputs yet. Run the session first.");
  return state_->results[index];
}

}  // namespace sard
