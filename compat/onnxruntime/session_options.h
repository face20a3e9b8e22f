#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "key_values.h"
#include "stop_flag.h"
#include "value.h"

namespace sard::ort {

struct OrtSessionOptions {
  // Empty if there is none.
  std::string Entry(std::string_view key) const;

  int threads = 0;
  bool uses_threads_of_env = false;
  std::map<std::string, int64_t> sizes_by_name;
  std::map<std::string, int64_t> sizes_by_denotation;  // In lower case.
  // Weights in place of the model's. Options may serve several models, so a model may lack a shared
  // one.
  std::map<std::string, OrtValue> shared_weights, external_weights;
  std::map<std::string, std::string_view> external_files;
  std::string saved_model_path;
  bool optimizes_saved_model = true;
  std::optional<std::string> profile_prefix;
  Entries config;
  StopFlag stop_loading;

  // These are only read back.
  int execution_mode = 0;
  bool memory_pattern = true;
};

std::string LowerCase(std::string_view text);

}  // namespace sard::ort
