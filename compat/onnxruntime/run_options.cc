#include "run_options.h"

#include <string>

#include "boundary.h"
#include "key_values.h"
#include "stop_flag.h"

namespace sard::ort {

struct OrtRunOptions {
  StopFlag terminate;
  Entries config;  // All but one of the keys are for other providers.

  // These are only read back.
  std::string tag;
  int log_severity = -1;
  int log_verbosity = 0;
};

RunSettings SettingsOf(const OrtRunOptions* options) {
  if (!options) return {};
  const char* devices = Find(options->config, "memory.enable_memory_arena_shrinkage");
  return {.stop = options->terminate.token(), .frees_memory = devices && *devices};
}

namespace {

using Options = OrtRunOptions;

SARD_ORT_FUNCTION(CreateRunOptions, Options*& out) { out = new Options; }
SARD_ORT_RELEASE(RunOptions);

SARD_ORT_FUNCTION(RunOptionsSetTerminate, Options& options) { options.terminate.Set(true); }
SARD_ORT_FUNCTION(RunOptionsUnsetTerminate, Options& options) { options.terminate.Set(false); }

SARD_ORT_FUNCTION(AddRunConfigEntry, Options& options, std::string_view key,
                  std::string_view value) {
  if (key.empty()) Fail(Code::kInvalidArgument, "the key is empty. Name the entry.");
  options.config[std::string(key)] = value;
}

SARD_ORT_PLAIN(const char*, GetRunConfigEntry, const Options& options, std::string_view key) {
  return Find(options.config, key);
}

SARD_ORT_FUNCTION(RunOptionsSetRunTag, Options& options, const char* tag) {
  if (tag) options.tag = tag;
}

SARD_ORT_FUNCTION(RunOptionsGetRunTag, const Options& options, const char*& out) {
  out = options.tag.c_str();
}

SARD_ORT_FUNCTION(RunOptionsSetRunLogSeverityLevel, Options& options, int level) {
  options.log_severity = level;
}

SARD_ORT_FUNCTION(RunOptionsGetRunLogSeverityLevel, const Options& options, int& out) {
  out = options.log_severity;
}

SARD_ORT_FUNCTION(RunOptionsSetRunLogVerbosityLevel, Options& options, int level) {
  options.log_verbosity = level;
}

SARD_ORT_FUNCTION(RunOptionsGetRunLogVerbosityLevel, const Options& options, int& out) {
  out = options.log_verbosity;
}

// Turning it on for one run is refused, so it is off.
const IgnoredSlots kIgnored = {Slot::RunOptionsDisableProfiling};

}  // namespace
}  // namespace sard::ort
