#include "sard/convert.h"

#include "cli/common_options.h"
#include "cli/terminal.h"
#include "cli/verify_option.h"

namespace sard::cli {
namespace {

int ConvertOpset(const Arguments& arguments) {
  const bool standard = arguments.Has("--standard");
  if (!arguments.Has("--opset") && !arguments.Has("--ml-opset") && !standard) {
    throw UsageError("no opset is given. Add --opset N or --ml-opset N.");
  }
  int64_t opset = arguments.Int("--opset", 0, 1);
  const int64_t ml_opset = arguments.Int("--ml-opset", 0, 1);
  const Model original = ReadModel(arguments);
  if (standard && opset == 0)
    opset = FindOpset(original.opsets).value_or(OnnxReleases().back().opset);
  Model model = original;
  Table table({"", ">before", ">after"});
  const auto report = [&](const std::string& what, int64_t before, int64_t after) {
    table.Add({what, Format("{}", before), Format("{}", after)});
  };
  for (const auto& [domain, target] : {std::pair("ai.onnx.ml", ml_opset), {"ai.onnx", opset}}) {
    if (target == 0) continue;
    ConvertOptions options = {.domain = domain, .limits = ReadLimits(arguments)};
    options.standard = standard && options.domain == "ai.onnx";
    Convert(model, target, options);
    report(Format("opset of {}", domain), FindOpset(original.opsets, domain).value_or(0), target);
  }
  VerifyIfAsked(original, model, arguments);
  WriteModel(model, arguments);
  report("IR version", original.ir_version, model.ir_version);
  report("nodes", std::ssize(original.graph.nodes), std::ssize(model.graph.nodes));
  report("functions", std::ssize(original.functions), std::ssize(model.functions));
  table.Print();
  return kSuccess;
}

const Registration kConvert({
    .name = "convert",
    .summary = "Rewrites a model for another opset, older or newer",
    .example = "sard convert model.onnx --opset 13 -o old.onnx --verify",
    .options = {ModelArgument(),
                SaveFlags(),
                {{"--opset", "N", "The opset of the default domain"},
                 {"--ml-opset", "N", "The opset of ai.onnx.ml"},
                 {"--standard", "", "Rewrite ONNX Runtime's own operators in standard ones"}},
                VerifyFlags(),
                LimitFlags()},
    .run = ConvertOpset,
});

}  // namespace
}  // namespace sard::cli
