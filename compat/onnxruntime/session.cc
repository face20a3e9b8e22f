// Making a session, and asking it about its model.
#include "session.h"

#include <algorithm>
#include <set>
#include <utility>

#include "boundary.h"
#include "config_entries.h"
#include "environment.h"
#include "model_options.h"
#include "sard/error.h"
#include "sard/io.h"
#include "session_options.h"
#include "type_info.h"

namespace sard::ort {
namespace {

// Before IR version 4, every weight had to be listed as an input, so that meant nothing.
std::vector<ValueInfo> OverridableWeights(const Model& model) {
  std::vector<ValueInfo> overridable;
  if (model.ir_version < 4) return overridable;
  std::set<std::string_view> weights;
  for (const StoredTensor& weight : model.graph.initializers) weights.insert(weight.name);
  for (const ValueInfo& input : model.graph.inputs) {
    if (weights.contains(input.name)) overridable.push_back(input);
  }
  return overridable;
}

// Callers look for the names and sizes that the file declares, so only a number overrules those.
ValueType TypeToReport(const ValueType& inferred, const ValueType& declared) {
  ValueType type = inferred;
  type.set_notes(declared.notes());
  if (!inferred.is_tensor() || !declared.has_rank() || inferred.rank() != declared.rank()) {
    return type;
  }
  Dims dims = inferred.dims();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const Dim& said = declared.dim(axis);
    const bool says_something = said.is_number() ? said.number() >= 0 : said.is_symbol();
    if (!dims[axis].is_number() && says_something) dims[axis] = said;
  }
  type.set_dims(std::move(dims));
  return type;
}

OrtSession* Compile(Model model, const OrtEnv& env, const OrtSessionOptions& options) {
  ApplyToModel(options, model);
  SaveIfAsked(options, model);
  auto session = std::make_unique<OrtSession>();
  session->metadata = MetadataOf(model);
  session->overridable_weights = OverridableWeights(model);
  session->outputs = model.graph.outputs;

  const int threads = options.uses_threads_of_env ? env.threads : options.threads;
  const Program program(std::move(model), {.threads = std::max(threads, 0)});
  session->inputs = program.inputs();
  for (size_t i = 0; i < session->outputs.size(); ++i) {
    ValueType& type = session->outputs[i].type;
    type = TypeToReport(program.outputs()[i].type, type);
  }
  session->runner = std::make_shared<Runner>(program, options.profile_prefix);
  // With two, a short run need not wait behind a long one.
  session->background = std::make_unique<WorkQueue>(std::max(program.threads(), 2));
  return session.release();
}

// `source` is a path, or bytes.
template <class Source>
OrtSession* Open(const Source& source, const OrtEnv& env, const OrtSessionOptions* given) {
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given ? *given : defaults;
  const LoadOptions loading = {.external_data_folder = options.Entry(kExternalDataFolder)};
  try {
    const CancelScope scope(options.stop_loading.token());
    CheckCancelled();
    return Compile(LoadModel(source, loading), env, options);
  } catch (const CancelledError&) {
    Fail(Code::kLoadCanceled,
         "loading was stopped by the cancellation flag of the options. Clear "
         "that with SessionOptionsSetLoadCancellationFlag.");
  }
}

SARD_ORT_FUNCTION(CreateSession, const OrtEnv& env, std::string_view path,
                  const OrtSessionOptions* options, OrtSession*& out) {
  out = Open(std::string(path), env, options);
}

SARD_ORT_FUNCTION(CreateSessionFromArray, const OrtEnv& env, const char* model, size_t size,
                  const OrtSessionOptions* options, OrtSession*& out) {
  // The program makes its own copy of the weights.
  out = Open(Bytes(Array(model, size, "model").data(), size, nullptr), env, options);
}

SARD_ORT_FUNCTION(CreateSessionWithPrepackedWeightsContainer, const OrtEnv& env,
                  std::string_view path, const OrtSessionOptions* options, void* /*container*/,
                  OrtSession*& out) {
  CreateSession(env, path, options, out);
}

SARD_ORT_FUNCTION(CreateSessionFromArrayWithPrepackedWeightsContainer, const OrtEnv& env,
                  const char* model, size_t size, const OrtSessionOptions* options,
                  void* /*container*/, OrtSession*& out) {
  CreateSessionFromArray(env, model, size, options, out);
}

SARD_ORT_PLAIN(void, ReleaseSession, OrtSession& released) {
  const std::unique_ptr<OrtSession> session(&released);
  session->background.reset();
  session->runner->profiler().End();
}

SARD_ORT_FUNCTION(SessionEndProfiling, OrtSession& session, OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, session.runner->profiler().End()).release();
}

SARD_ORT_FUNCTION(SessionGetProfilingStartTimeNs, const OrtSession& session, uint64_t& out) {
  out = session.runner->profiler().start_nanoseconds();
}

// These are hints for other providers.
const IgnoredSlots kIgnored = {Slot::SetEpDynamicOptions, Slot::SessionReleaseCapturedGraph};

const ValueInfo& At(const std::vector<ValueInfo>& values, size_t index, std::string_view things) {
  CheckIndex(index, values.size(), things);
  return values[index];
}

SARD_ORT_FUNCTION(SessionGetInputCount, const OrtSession& session, size_t& out) {
  out = session.inputs.size();
}

SARD_ORT_FUNCTION(SessionGetOutputCount, const OrtSession& session, size_t& out) {
  out = session.outputs.size();
}

SARD_ORT_FUNCTION(SessionGetOverridableInitializerCount, const OrtSession& session, size_t& out) {
  out = session.overridable_weights.size();
}

SARD_ORT_FUNCTION(SessionGetInputName, const OrtSession& session, size_t index,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, At(session.inputs, index, "inputs").name).release();
}

SARD_ORT_FUNCTION(SessionGetOutputName, const OrtSession& session, size_t index,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, At(session.outputs, index, "outputs").name).release();
}

SARD_ORT_FUNCTION(SessionGetOverridableInitializerName, const OrtSession& session, size_t index,
                  OrtAllocator& allocator, char*& out) {
  const ValueInfo& weight = At(session.overridable_weights, index, "overridable initializers");
  out = AllocateText(allocator, weight.name).release();
}

SARD_ORT_FUNCTION(SessionGetInputTypeInfo, const OrtSession& session, size_t index,
                  OrtTypeInfo*& out) {
  out = new OrtTypeInfo(At(session.inputs, index, "inputs").type);
}

SARD_ORT_FUNCTION(SessionGetOutputTypeInfo, const OrtSession& session, size_t index,
                  OrtTypeInfo*& out) {
  out = new OrtTypeInfo(At(session.outputs, index, "outputs").type);
}

SARD_ORT_FUNCTION(SessionGetOverridableInitializerTypeInfo, const OrtSession& session, size_t index,
                  OrtTypeInfo*& out) {
  out = new OrtTypeInfo(At(session.overridable_weights, index, "overridable initializers").type);
}

template <class T>
void AnswerForEach(const std::vector<ValueInfo>& values, const T& answer, const T** out,
                   size_t count) {
  if (count != values.size()) {
    Fail(Code::kInvalidArgument, "there is room for {} answers. Give room for {}.", count,
         values.size());
  }
  std::ranges::fill(Array(out, count, "out"), &answer);
}

SARD_ORT_FUNCTION(SessionGetMemoryInfoForInputs, const OrtSession& session,
                  const OrtMemoryInfo** out, size_t count) {
  AnswerForEach(session.inputs, CpuMemory(), out, count);
}

SARD_ORT_FUNCTION(SessionGetMemoryInfoForOutputs, const OrtSession& session,
                  const OrtMemoryInfo** out, size_t count) {
  AnswerForEach(session.outputs, CpuMemory(), out, count);
}

SARD_ORT_FUNCTION(SessionGetEpDeviceForInputs, const OrtSession& session, const OrtEpDevice** out,
                  size_t count) {
  AnswerForEach(session.inputs, CpuDevice(), out, count);
}

SARD_ORT_FUNCTION(SessionGetEpDeviceForOutputs, const OrtSession& session, const OrtEpDevice** out,
                  size_t count) {
  AnswerForEach(session.outputs, CpuDevice(), out, count);
}

}  // namespace
}  // namespace sard::ort
