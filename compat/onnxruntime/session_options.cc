// An option that bears on results or on files takes effect, or is refused.
#include "session_options.h"

#include <algorithm>
#include <cctype>

#include "boundary.h"
#include "config_entries.h"
#include "environment.h"

namespace sard::ort {

std::string OrtSessionOptions::Entry(std::string_view key) const {
  const char* value = Find(config, key);
  return value ? value : "";
}

std::string LowerCase(std::string_view text) {
  std::string lower;
  for (const unsigned char letter : text) lower += static_cast<char>(std::tolower(letter));
  return lower;
}

namespace {

using Options = OrtSessionOptions;

SARD_ORT_FUNCTION(CreateSessionOptions, Options*& out) { out = new Options; }
SARD_ORT_RELEASE(SessionOptions);

SARD_ORT_FUNCTION(CloneSessionOptions, const Options& options, Options*& out) {
  out = new Options(options);
}

SARD_ORT_FUNCTION(SetIntraOpNumThreads, Options& options, int threads) {
  options.threads = threads;
}
SARD_ORT_FUNCTION(DisablePerSessionThreads, Options& options) {
  options.uses_threads_of_env = true;
}

SARD_ORT_FUNCTION(SessionOptionsSetLoadCancellationFlag, Options& options, bool cancel) {
  options.stop_loading.Set(cancel);
}

SARD_ORT_FUNCTION(EnableProfiling, Options& options, std::string_view prefix) {
  options.profile_prefix = prefix;
}

SARD_ORT_FUNCTION(DisableProfiling, Options& options) { options.profile_prefix.reset(); }

SARD_ORT_FUNCTION(SetOptimizedModelFilePath, Options& options, std::string_view path) {
  if (LowerCase(path).ends_with(".ort")) {
    Fail(Code::kNotImplemented,
         "the name {:?} asks for ONNX Runtime's own format, but sard writes ONNX. End it in .onnx.",
         path);
  }
  options.saved_model_path = path;
}

// What runs is rewritten at any level, as sard's rewrites keep the answers.
SARD_ORT_FUNCTION(SetSessionGraphOptimizationLevel, Options& options, int level) {
  if ((level < 0 || level > 3) && level != 99) {
    Fail(Code::kInvalidArgument, "the level is {}. Use 0 to 3, or 99.", level);
  }
  options.optimizes_saved_model = level != 0;
}

int64_t CheckedSize(std::string_view name, int64_t size) {
  if (size >= 0) return size;
  Fail(Code::kInvalidArgument, "the size of {:?} is {}. Give 0 or more.", name, size);
}

SARD_ORT_FUNCTION(AddFreeDimensionOverride, Options& options, std::string_view denotation,
                  int64_t size) {
  options.sizes_by_denotation[LowerCase(denotation)] = CheckedSize(denotation, size);
}

SARD_ORT_FUNCTION(AddFreeDimensionOverrideByName, Options& options, std::string_view name,
                  int64_t size) {
  options.sizes_by_name[std::string(name)] = CheckedSize(name, size);
}

template <class T>
void AddOnce(std::map<std::string, T>& added, std::string_view name, const T& item) {
  if (added.emplace(name, item).second) return;
  Fail(Code::kInvalidArgument, "{:?} has been added already. Add each name once.", name);
}

const OrtValue& Weight(const OrtValue* value) {
  NotNull(value, "a weight")->tensor();
  return *value;
}

SARD_ORT_FUNCTION(AddInitializer, Options& options, std::string_view name, const OrtValue* value) {
  AddOnce(options.shared_weights, name, Weight(value));
}

SARD_ORT_FUNCTION(AddExternalInitializers, Options& options, const char* const* names,
                  const OrtValue* const* values, size_t count) {
  auto value = Array(values, count, "values").begin();
  for (const char* name : Array(names, count, "names")) {
    AddOnce(options.external_weights, NotNull(name, "a name"), Weight(*value++));
  }
}

SARD_ORT_FUNCTION(AddExternalInitializersFromFilesInMemory, Options& options,
                  const char* const* names, const char* const* contents, const size_t* sizes,
                  size_t count) {
  auto content = Array(contents, count, "contents").begin();
  auto size = Array(sizes, count, "sizes").begin();
  for (const char* name : Array(names, count, "names")) {
    const std::span file = Array(*content++, *size++, "a file's content");
    AddOnce(options.external_files, NotNull(name, "a name"), {file.data(), file.size()});
  }
}

SARD_ORT_FUNCTION(AddSessionConfigEntry, Options& options, std::string_view key,
                  std::string_view value) {
  CheckConfigEntry(key, value);
  options.config[std::string(key)] = value;
}

SARD_ORT_FUNCTION(HasSessionConfigEntry, const Options& options, std::string_view key, int& out) {
  out = options.config.contains(key);
}

// Without a buffer, it only tells the size, which counts the terminating zero.
SARD_ORT_FUNCTION(GetSessionConfigEntry, const Options& options, std::string_view key, char* buffer,
                  size_t& size) {
  const char* value = Find(options.config, key);
  if (!value) {
    Fail(Code::kInvalidArgument, "there is no entry {:?}. Ask HasSessionConfigEntry first.", key);
  }
  const size_t room = size;
  size = std::string_view(value).size() + 1;
  if (!buffer) return;
  if (room < size) {
    Fail(Code::kInvalidArgument, "{:?} takes {} bytes, but the buffer has {}. Give a larger one.",
         key, size, room);
  }
  std::copy_n(value, size, buffer);
}

SARD_ORT_FUNCTION(GetSessionOptionsConfigEntries, const Options& options, OrtKeyValuePairs*& out) {
  out = new OrtKeyValuePairs(options.config);
}

// The CPU's own provider options only tune ONNX Runtime's arena.
SARD_ORT_FUNCTION(SessionOptionsAppendExecutionProvider, Options* /*options*/,
                  std::string_view provider, const char* const* /*keys*/,
                  const char* const* /*values*/, size_t /*count*/) {
  if (provider == "CPU" || provider == kCpuProvider) return;
  Fail(Code::kNotImplemented, "the provider is {:?}, but sard has only the CPU's. Leave it out.",
       provider);
}

SARD_ORT_FUNCTION(SetSessionExecutionMode, Options& options, int mode) {
  options.execution_mode = mode;
}

SARD_ORT_FUNCTION(GetSessionExecutionMode, const Options& options, int& out) {
  out = options.execution_mode;
}

SARD_ORT_FUNCTION(EnableMemPattern, Options& options) { options.memory_pattern = true; }
SARD_ORT_FUNCTION(DisableMemPattern, Options& options) { options.memory_pattern = false; }

SARD_ORT_FUNCTION(GetMemPatternEnabled, const Options& options, int& out) {
  out = options.memory_pattern;
}

const IgnoredSlots kIgnored = {
    Slot::EnableCpuMemArena,
    Slot::DisableCpuMemArena,
    Slot::SetSessionLogId,
    Slot::SetSessionLogVerbosityLevel,
    Slot::SetSessionLogSeverityLevel,
    Slot::SetUserLoggingFunction,
    Slot::SetInterOpNumThreads,
    Slot::SessionOptionsSetCustomCreateThreadFn,
    Slot::SessionOptionsSetCustomThreadCreationOptions,
    Slot::SessionOptionsSetCustomJoinThreadFn,
    Slot::SetDeterministicCompute,  // Sard's kernels always are.
    // These choose among devices, and there is one.
    Slot::SessionOptionsAppendExecutionProvider_V2,
    Slot::SessionOptionsSetEpSelectionPolicy,
    Slot::SessionOptionsSetEpSelectionPolicyDelegate,
};

}  // namespace
}  // namespace sard::ort
