#include "config.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "boundary.h"

namespace sard::compat {
namespace {

using Json = nlohmann::json;

Json Parse(std::string_view config, menoh_error_code code) {
  try {
    return config.empty() ? Json::object() : Json::parse(config);
  } catch (const Json::parse_error& error) {
    throw Failure(
        code,
        fmt::format(
            "backend_config is not JSON from byte {} on. Pass a JSON object, or an empty string.",
            error.byte));
  }
}

void CheckCpuId(const Json& config) {
  const auto id = config.find("cpu_id");
  if (id == config.end() || *id == 0) return;
  throw Failure(id->is_number() ? menoh_error_code_backend_error : menoh_error_code_std_error,
                "backend_config: cpu_id is not 0, and there is no other engine. Use 0. To choose "
                "cores, set the affinity of the process.");
}

void CheckBackends(const Json& config) {
  const auto backends = config.find("backends");
  if (backends == config.end()) return;
  for (const Json& backend : *backends) {
    if (backend.contains("type")) continue;
    throw Failure(menoh_error_code_invalid_backend_config_error,
                  R"(backend_config: an item of backends has no type. Write {"type": "mkldnn"}.)");
  }
}

LogOutput LogOutputOf(const Json& config) {
  const auto output = config.find("log_output");
  if (output == config.end()) return LogOutput::kNone;
  if (*output == "stdout") return LogOutput::kStdout;
  if (*output == "file") return LogOutput::kFile;
  const bool is_text = output->is_string();
  throw Failure(
      is_text ? menoh_error_code_invalid_backend_config_error : menoh_error_code_std_error,
      fmt::format(R"(backend_config: log_output is {}. Use "stdout" or "file".)",
                  is_text ? Quoted(output->get<std::string>()) : "no string"));
}

}  // namespace

LogOutput ParseConfig(std::string_view backend, std::string_view config) {
  if (backend == "mkldnn") {
    CheckCpuId(Parse(config, menoh_error_code_json_parse_error));
    return LogOutput::kNone;
  }
  if (backend != "mkldnn_with_generic_fallback" && backend != "composite_backend") {
    throw Failure(menoh_error_code_invalid_backend_name,
                  fmt::format("there is no back end {}. Use mkldnn, mkldnn_with_generic_fallback "
                              "or composite_backend.",
                              Quoted(backend)));
  }
  // In Menoh, only mkldnn gives faulty JSON a code of its own.
  const Json json = Parse(config, menoh_error_code_std_error);
  if (backend == "composite_backend") CheckBackends(json);
  return LogOutputOf(json);
}

}  // namespace sard::compat
