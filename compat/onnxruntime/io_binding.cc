// Runs whose inputs and outputs stay set from one to the next.
#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "allocator.h"
#include "boundary.h"
#include "run_options.h"
#include "session.h"

namespace sard::ort {
namespace {

// A run checks the names.
struct OrtIoBinding {
  std::vector<NamedValue> inputs, outputs;  // In the order in which they were first bound.
  std::set<std::string> allocated_by_runs;
};

void Bind(std::vector<NamedValue>& bound, std::string_view name, const OrtValue& value) {
  const auto found = std::ranges::find(bound, name, &NamedValue::name);
  if (found == bound.end()) {
    bound.push_back({std::string(name), value});
  } else {
    found->value = value;
  }
}

SARD_ORT_FUNCTION(CreateIoBinding, OrtSession* /*session*/, OrtIoBinding*& out) {
  out = new OrtIoBinding;
}

SARD_ORT_RELEASE(IoBinding);

SARD_ORT_FUNCTION(BindInput, OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
  Bind(binding.inputs, name, value);
}

SARD_ORT_FUNCTION(BindOutput, OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
  Bind(binding.outputs, name, value);
  binding.allocated_by_runs.erase(std::string(name));
}

SARD_ORT_FUNCTION(BindOutputToDevice, OrtIoBinding& binding, std::string_view name,
                  const OrtMemoryInfo* /*memory*/) {
  binding.allocated_by_runs.emplace(name);
  Bind(binding.outputs, name, {});
}

SARD_ORT_PLAIN(void, ClearBoundInputs, OrtIoBinding& binding) { binding.inputs.clear(); }

SARD_ORT_PLAIN(void, ClearBoundOutputs, OrtIoBinding& binding) {
  binding.outputs.clear();
  binding.allocated_by_runs.clear();
}

// A run is over when it returns, and there is no other device to wait for.
const IgnoredSlots kIgnored = {Slot::SynchronizeBoundInputs, Slot::SynchronizeBoundOutputs};

SARD_ORT_FUNCTION(RunWithBinding, OrtSession& session, const OrtRunOptions* options,
                  OrtIoBinding& binding) {
  std::vector<NamedValue> results = binding.outputs;
  for (auto& [name, value] : results) {
    if (binding.allocated_by_runs.contains(name)) value = {};
  }
  session.runner->Run(SettingsOf(options), binding.inputs, results);
  for (size_t i = 0; i < results.size(); ++i) {
    OrtValue& bound = binding.outputs[i].value;
    // ONNX Runtime writes into the tensor of the run before, so a caller may fetch that just once.
    if (!AreAlike(results[i].value, bound)) {
      bound = std::move(results[i].value);
    } else if (results[i].value.stored != bound.stored) {
      CopyElements(results[i].value, bound);
    }
  }
}

// The names follow one another, with nothing between them.
SARD_ORT_FUNCTION(GetBoundOutputNames, const OrtIoBinding& binding, OrtAllocator& allocator,
                  char*& names, size_t*& lengths, size_t& count) {
  Allocated<size_t> sizes = Allocate<size_t>(allocator, binding.outputs.size());
  std::string text;
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    text += binding.outputs[i].name;
    sizes[i] = binding.outputs[i].name.size();
  }
  names = binding.outputs.empty() ? nullptr : AllocateText(allocator, text).release();
  lengths = sizes.release();
  count = binding.outputs.size();
}

SARD_ORT_FUNCTION(GetBoundOutputValues, const OrtIoBinding& binding, OrtAllocator& allocator,
                  OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  for (const auto& [name, value] : binding.outputs) {
    copies.push_back(std::make_unique<OrtValue>(value));
  }
  values = Allocate<OrtValue*>(allocator, copies.size()).release();
  count = copies.size();
  for (size_t i = 0; i < count; ++i) values[i] = copies[i].release();
}

}  // namespace
}  // namespace sard::ort
