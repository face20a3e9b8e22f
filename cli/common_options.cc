#include "cli/common_options.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <csignal>

#include "cli/terminal.h"
#include "sard/cancel.h"
#include "sard/io.h"

namespace sard::cli {
namespace {

int64_t ParseByteCount(std::string_view option, std::string_view text) {
  constexpr std::string_view kPrefixes = "KMGT";
  const size_t digits = text.find_last_of("0123456789") + 1;
  const std::string unit(Trimmed(text.substr(digits)));
  const auto unit_is = [&](const std::string& name) { return Lowered(unit) == Lowered(name); };
  double factor = unit.empty() || unit_is("B") ? 1 : 0;
  for (int i = 0; i < kPrefixes.size(); ++i) {
    const std::string prefix(1, kPrefixes[i]);
    if (unit_is(prefix) || unit_is(prefix + "B")) factor = std::pow(1000, i + 1);
    if (unit_is(prefix + "i") || unit_is(prefix + "iB")) factor = std::pow(1024, i + 1);
  }
  const double bytes = digits == 0 ? 0 : factor * ParseNumber(option, text.substr(0, digits));
  if (bytes < 1 || bytes >= 0x1p63) {
    throw UsageError(
        Format("{} takes a size, such as 500MB or 4GiB, not {}.", option, Quoted(text)));
  }
  return static_cast<int64_t>(bytes);
}

// While it exists, Ctrl-C cancels the work, so that temporary files are removed. Then it ends the
// process as usual.
class TidyInterrupt {
 public:
  TidyInterrupt() : scope_(token_) {
    before_ = std::signal(SIGINT, SIG_IGN);
    if (before_ != SIG_IGN) std::signal(SIGINT, [](int) { token_.Cancel(); });
  }
  ~TidyInterrupt() {
    std::signal(SIGINT, before_);
    if (token_.cancelled()) std::raise(SIGINT);
  }

 private:
  static inline const CancelToken token_;
  CancelScope scope_;
  void (*before_)(int);
};

}  // namespace

Options ModelArgument() {
  return {{"MODEL", "", "An ONNX file, binary or text", Option::kRequired}};
}

Model ReadModel(const Arguments& arguments, std::string_view name) {
  return LoadModel(arguments.Text(name),
                   {.limits = ReadLimits(arguments),
                    .copy = arguments.Has("--copy"),
                    .assume_newest_opset = arguments.Has("--assume-newest-opset")});
}

Model WithOpsetWarning(Model model) {
  if (const std::string warning = NewerOpsetWarning(model); !warning.empty()) PrintWarning(warning);
  return model;
}

Options SaveFlags() {
  return {{"-o,--output", "FILE", "Where to write the model; as text if it ends in .onnxtxt",
           Option::kRequired},
          {"--weights", "WHERE", "auto (as loaded, but external past 2 GB), inside or external"}};
}

void WriteModel(const Model& model, const Arguments& arguments) {
  const int storage = arguments.Choice("--weights", {"auto", "inside", "external"});
  const TidyInterrupt tidy;
  SaveModel(model, arguments.Text("--output"), {.weights = static_cast<WeightStorage>(storage)});
}

Options DimFlag() {
  return {{"--dim", "NAME=SIZE", "Fixes a symbolic size, such as batch=4", Option::kRepeated}};
}

std::map<std::string, int64_t> ReadDims(const Arguments& arguments) {
  std::map<std::string, int64_t> dims;
  for (const std::string& item : arguments.List("--dim")) {
    const size_t equals = item.rfind('=');
    if (equals == std::string::npos || equals == 0) {
      throw UsageError(Format("--dim takes NAME=SIZE, such as batch=4, not {}.", Quoted(item)));
    }
    const std::string name(Trimmed(item.substr(0, equals)));
    const int64_t size = ParseInt("--dim " + name, item.substr(equals + 1));
    if (dims.emplace(name, size).first->second != size) {
      throw UsageError(Format("--dim gives {} two sizes. Keep one.", Quoted(name)));
    }
  }
  return dims;
}

Options LimitFlags() {
  const Limits defaults = {.max_memory = 0};
  return {{"--max-depth", "N",
           Format("Limit on nested graphs, types and calls ({})", defaults.max_depth)},
          {"--max-rank", "N", Format("Limit on a tensor's axes ({})", defaults.max_rank)},
          {"--max-nodes", "N", Format("Limit on nodes after inlining ({})", defaults.max_nodes)},
          {"--max-memory", "SIZE", "Limit on tensors' memory, such as 4GB (all there is)"},
          {"--timeout", "SECONDS", "Stops the command after this time"},
          {"--copy", "", "Reads all weights at the start, not when they are needed"},
          {"--assume-newest-opset", "", "Reads an opset that is newer than sard as sard's newest"}};
}

Limits ReadLimits(const Arguments& arguments) {
  constexpr int kDeepestForTheStack = 1024;
  Limits limits;
  limits.max_depth =
      static_cast<int>(arguments.Int("--max-depth", limits.max_depth, 0, kDeepestForTheStack));
  limits.max_rank = static_cast<int>(arguments.Int("--max-rank", limits.max_rank, 0, INT_MAX));
  limits.max_nodes = arguments.Int("--max-nodes", limits.max_nodes);
  if (arguments.Has("--max-memory"))
    limits.max_memory = ParseByteCount("--max-memory", arguments.Text("--max-memory"));
  return limits;
}

Options ProgramFlags() {
  return {{"--backend", "NAME", "cpu (the default) or reference"},
          {"--precision", "NAME", "fp32 (the default) or bf16"},
          {"--threads", "N", "The number of threads (one for each core)"},
          {"--seed", "N", "For random inputs and random operators (0)"}};
}

ProgramOptions ReadProgramOptions(const Arguments& arguments) {
  constexpr int kMostThreads = 1024;
  return {.backend = static_cast<Backend>(arguments.Choice("--backend", {"cpu", "reference"})),
          .precision = static_cast<Precision>(arguments.Choice("--precision", {"fp32", "bf16"})),
          .threads = static_cast<int>(arguments.Int("--threads", 0, 0, kMostThreads)),
          .dims = ReadDims(arguments),
          .seed = static_cast<uint64_t>(arguments.Int("--seed", 0)),
          .limits = ReadLimits(arguments)};
}

Options JsonFlag() { return {{"--json", "", "Prints JSON"}}; }

Json ToJson(const Dim& dim) {
  if (dim.is_number()) return dim.number();
  return dim.has_unknown() ? Json() : ToString(dim);
}

Json ToJson(const ValueInfo& value) {
  Json json = Json::Object({{"name", value.name}, {"type", ToString(value.type)}});
  if (!value.type.is_tensor()) return json;
  Json shape = value.type.has_rank() ? Json::Array() : Json();
  for (const Dim& dim : value.type.dims()) shape.Add(ToJson(dim));
  json.Set("element_type", ToString(value.type.element_type()));
  json.Set("shape", shape);
  return json;
}

}  // namespace sard::cli
