#include "runner.h"

#include <algorithm>
#include <cstdint>
#include <new>
#include <random>
#include <utility>

#include "boundary.h"
#include "sard/error.h"

namespace sard::ort {

// A session for one run. It goes back with nothing of the caller's set.
class Runner::Lease {
 public:
  explicit Lease(Runner& runner) : runner_(runner), session_(Take(runner)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    try {
      session_.ClearInputs();
      for (const std::string_view name : attached_) session_.AttachOutput(name, {});
      const std::lock_guard lock(runner_.mutex_);
      runner_.idle_.push_back(std::move(session_));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is then just not kept.
    }
  }

  Session& session() { return session_; }

  // Has the run write straight into `value`, if that is laid out as the engine's tensors are.
  void Attach(std::string_view name, const OrtValue& value) {
    Tensor buffer = LendToEngine(value).tensor();
    if (buffer.bytes() != value.data()) return;
    attached_.push_back(name);
    session_.AttachOutput(name, std::move(buffer));
  }

 private:
  static Session Take(Runner& runner) {
    if (const std::lock_guard lock(runner.mutex_); !runner.idle_.empty()) {
      Session session = std::move(runner.idle_.back());
      runner.idle_.pop_back();
      return session;
    }
    // With one seed, runs that overlap would draw the same random numbers, as would each process.
    std::random_device entropy;
    return {runner.program_, std::uniform_int_distribution<uint64_t>()(entropy)};
  }

  Runner& runner_;
  Session session_;
  std::vector<std::string_view> attached_;
};

Runner::Runner(Program program, const std::optional<std::string>& profile_prefix)
    : program_(std::move(program)), profiler_(profile_prefix) {
  for (const ValueInfo& input : program_.model().graph.inputs) {
    if (input.type.has_rank() && input.type.rank() == 0) scalar_inputs_.insert(input.name);
  }
  for (const ValueInfo& output : program_.outputs()) output_types_[output.name] = output.type;
}

// ONNX Runtime takes the shape [1] for a scalar, and some bindings can make no other.
Value Runner::ToInput(const NamedValue& input) const {
  Value value = LendToEngine(input.value);
  const bool is_single = value.is_tensor() && value.tensor().size() == 1;
  return is_single && scalar_inputs_.contains(input.name) ? value.tensor().Reshaped({}) : value;
}

void Runner::Deliver(const Value& result, NamedValue& output) const {
  OrtValue& given = output.value;
  const bool is_in_place = given.is_tensor() && result.is_tensor() &&
                           result.tensor().bytes() == given.data() &&
                           ValueType::Of(result) == given.type();
  if (is_in_place) return;
  OrtValue taken = TakeFromEngine(result, output_types_.at(output.name));
  if (!given.is_tensor()) {
    given = std::move(taken);
  } else if (AreAlike(taken, given)) {
    CopyElements(taken, given);
  } else {
    Fail(Code::kInvalidArgument,
         "output {:?} is {}, but the tensor that was given for it is {}. Give one that matches.",
         output.name, ToString(taken.type()), ToString(given.type()));
  }
}

void Runner::Run(const RunSettings& settings, std::span<const NamedValue> inputs,
                 std::span<NamedValue> outputs) {
  if (outputs.empty()) Fail(Code::kInvalidArgument, "no output is asked for. Name at least one.");
  Lease lease(*this);
  Session& session = lease.session();
  // The session keeps an output off the memory of input tensors, but not off that of their items.
  const bool may_attach = std::ranges::all_of(
      inputs, [](const NamedValue& input) { return input.value.kind != ValueKind::kSequence; });
  for (const NamedValue& input : inputs) session.SetInput(input.name, ToInput(input));
  for (const auto& [name, value] : outputs) {
    session.AttachOutput(name, {});  // Refuses a wrong name before any work is done.
    if (may_attach && value.is_tensor()) lease.Attach(name, value);
  }
  try {
    const CancelScope scope(settings.stop);
    CheckCancelled();
    profiler_.Run(session);
  } catch (const CancelledError&) {
    // ONNX Runtime has no code for this error, so callers look for the words "terminate flag".
    Fail(Code::kFail,
         "the run was stopped by the terminate flag of its options. Clear that with "
         "RunOptionsUnsetTerminate.");
  }
  for (NamedValue& output : outputs) Deliver(session.Output(output.name), output);
  if (settings.frees_memory) session.ReleaseMemory();
}

}  // namespace sard::ort
