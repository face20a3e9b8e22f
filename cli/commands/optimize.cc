#include "sard/optimize.h"

#include "cli/common_options.h"
#include "cli/terminal.h"
#include "cli/verify_option.h"

namespace sard::cli {
namespace {

Json CountsJson(const std::map<std::string, int64_t>& counts) {
  Json json = Json::Object();
  for (const auto& [name, count] : counts) json.Set(name, count);
  return json;
}

Json SizeJson(const ModelSize& size) {
  return Json::Object({{"nodes", size.nodes},
                       {"weights", size.weights},
                       {"weight_bytes", size.weight_bytes},
                       {"operators", CountsJson(size.operators)}});
}

void PrintReport(const OptimizeReport& report) {
  std::map<std::string, std::pair<int64_t, int64_t>> operators;
  for (const auto& [name, count] : report.before.operators) operators[name].first = count;
  for (const auto& [name, count] : report.after.operators) operators[name].second = count;
  Table table({"", ">before", ">after"});
  const auto add = [&](const std::string& name, int64_t before, int64_t after) {
    table.Add({name, std::to_string(before), std::to_string(after)});
  };
  for (const auto& [name, counts] : operators) add(name, counts.first, counts.second);
  add("all nodes", report.before.nodes, report.after.nodes);
  add("weights", report.before.weights, report.after.weights);
  table.Add({"size of weights", BytesText(static_cast<double>(report.before.weight_bytes)),
             BytesText(static_cast<double>(report.after.weight_bytes))});
  table.Print();
}

int Run(const Arguments& arguments) {
  OptimizeOptions options{.limits = ReadLimits(arguments)};
  options.max_growth = arguments.Int("--max-growth", options.max_growth);
  const Model original = ReadModel(arguments);
  Model model = original;
  const OptimizeReport report = Optimize(model, options);
  VerifyIfAsked(original, model, arguments);
  WriteModel(model, arguments);
  if (arguments.Has("--json")) {
    Json::Object({{"before", SizeJson(report.before)},
                  {"after", SizeJson(report.after)},
                  {"rewrites", CountsJson(report.rewrites)}})
        .Print();
  } else {
    PrintReport(report);
  }
  return kSuccess;
}

const Registration kOptimize({
    .name = "optimize",
    .summary = "Makes a model simpler, without changing its answers",
    .example = "sard optimize model.onnx -o small.onnx --verify",
    .options = {ModelArgument(),
                SaveFlags(),
                {{"--max-growth", "BYTES", "How much folding one node may add (1048576)"}},
                VerifyFlags(),
                LimitFlags(),
                JsonFlag()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
