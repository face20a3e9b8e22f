// Runs that take their inputs and outputs as arrays.
#include <memory>
#include <utility>
#include <vector>

#include "boundary.h"
#include "run_options.h"
#include "session.h"

namespace sard::ort {
namespace {

// It needs nothing of the caller's to last, but the array of outputs and the values' memory.
class Request {
 public:
  Request(const OrtRunOptions* options, std::span<const char* const> input_names,
          std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
          std::span<OrtValue*> outputs)
      : settings_(SettingsOf(options)), results_(outputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const char* name = NotNull(input_names[i], "the name of an input");
      if (!inputs[i]) Fail(Code::kInvalidArgument, "input {:?} is null. Give a value.", name);
      inputs_.push_back({name, *inputs[i]});
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const char* name = NotNull(output_names[i], "the name of an output");
      outputs_.push_back({name, outputs[i] ? *outputs[i] : OrtValue()});
    }
  }

  // The array of outputs changes only if all goes well.
  void RunOn(Runner& runner) && {
    // A background run lets go of the values before its callback tells the caller that it is done.
    const std::vector<NamedValue> inputs = std::move(inputs_);
    std::vector<NamedValue> outputs = std::move(outputs_);
    runner.Run(settings_, inputs, outputs);
    std::vector<std::unique_ptr<OrtValue>> made;
    for (OrtValue* given : results_) made.push_back(given ? nullptr : std::make_unique<OrtValue>());
    for (size_t i = 0; i < results_.size(); ++i) {
      if (made[i]) results_[i] = made[i].release();
      if (!results_[i]->is_tensor()) *results_[i] = std::move(outputs[i].value);
    }
  }

 private:
  RunSettings settings_;
  std::vector<NamedValue> inputs_, outputs_;
  std::span<OrtValue*> results_;
};

SARD_ORT_FUNCTION(Run, OrtSession& session, const OrtRunOptions* options,
                  const char* const* input_names, const OrtValue* const* inputs, size_t num_inputs,
                  const char* const* output_names, size_t num_outputs, OrtValue** outputs) {
  Request(options, Array(input_names, num_inputs, "input_names"),
          Array(inputs, num_inputs, "inputs"), Array(output_names, num_outputs, "output_names"),
          Array(outputs, num_outputs, "outputs"))
      .RunOn(*session.runner);
}

// The callback releases the status.
using Callback = void(void* state, OrtValue** outputs, size_t num_outputs, OrtStatus* status);

SARD_ORT_FUNCTION(RunAsync, OrtSession& session, const OrtRunOptions* options,
                  const char* const* input_names, const OrtValue* const* inputs, size_t num_inputs,
                  const char* const* output_names, size_t num_outputs, OrtValue** outputs,
                  Callback& callback, void* state) {
  Request request(
      options, Array(input_names, num_inputs, "input_names"), Array(inputs, num_inputs, "inputs"),
      Array(output_names, num_outputs, "output_names"), Array(outputs, num_outputs, "outputs"));
  session.background->Add([request = std::move(request), runner = session.runner, outputs,
                           num_outputs, done = &callback, state]() mutable {
    OrtStatus* status = nullptr;
    try {
      // If the callback releases the session, nothing of it is left to free afterwards.
      std::move(request).RunOn(*std::exchange(runner, nullptr));
    } catch (...) {
      status = StatusOfException("RunAsync");
    }
    done(state, outputs, status ? 0 : num_outputs, status);
  });
}

}  // namespace
}  // namespace sard::ort
