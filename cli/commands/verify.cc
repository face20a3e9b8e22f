#include "sard/verify.h"

#include "cli/common_options.h"
#include "cli/terminal.h"
#include "cli/verify_option.h"

namespace sard::cli {
namespace {

Json ComparisonJson(const Comparison& comparison) {
  return Json::Object({{"name", comparison.name},
                       {"node", comparison.node},
                       {"agrees", comparison.agrees},
                       {"error", comparison.error},
                       {"scale", comparison.scale},
                       {"detail", comparison.detail}});
}

int ReportVerification(const Verification& verification, bool as_json) {
  Json outputs = Json::Array();
  Table table({"output", ">error", ">largest value", "verdict"});
  for (const Comparison& output : verification.outputs) {
    outputs.Add(ComparisonJson(output));
    table.Add({output.name, Format("{:.3g}", output.error), Format("{:.3g}", output.scale),
               output.agrees ? "agrees" : "differs"});
  }
  const std::optional<Comparison>& first = verification.first_difference;
  if (as_json) {
    Json::Object({{"agrees", verification.agrees},
                  {"outputs", outputs},
                  {"first_difference", first ? ComparisonJson(*first) : Json()}})
        .Print();
  } else {
    table.Print();
  }
  if (verification.agrees) return kSuccess;
  FlushOutput();
  PrintError("first difference", Describe(*first));
  return kRefused;
}

int ReportNan(const std::optional<NanSource>& nan, bool as_json) {
  if (as_json) {
    const Json found =
        nan ? Json::Object({{"name", nan->name}, {"node", nan->node}, {"detail", nan->detail}})
            : Json();
    Json::Object({{"first_nan", found}}).Print();
  } else if (!nan) {
    PrintLine("No value holds a NaN.", Style::kGreen);
  }
  if (!nan) return kSuccess;
  PrintError("first NaN",
             Format("{}, {}: {}", Quoted(nan->name),
                    nan->node.empty() ? "an input or weight" : "from " + nan->node, nan->detail));
  return kRefused;
}

int Run(const Arguments& arguments) {
  constexpr int kMostThreads = 1024;
  const bool has_second = arguments.Has("SECOND"), as_json = arguments.Has("--json");
  if (has_second && arguments.Has("--nan")) throw UsageError("--nan takes one model, not two.");
  const Model model = ReadModel(arguments);
  VerifyOptions options = ReadVerifyOptions(arguments, model);
  options.threads = static_cast<int>(arguments.Int("--threads", 0, 0, kMostThreads));
  if (arguments.Choice("--backend", {"reference", "cpu"}) == 1) options.backend = Backend::kCpu;
  if (arguments.Has("--nan")) return ReportNan(FindFirstNan(model, options), as_json);
  return ReportVerification(
      has_second ? Verify(model, ReadModel(arguments, "SECOND"), options) : Verify(model, options),
      as_json);
}

const Registration kVerify({
    .name = "verify",
    .summary = "Runs two models, or one on both back ends, and finds where they part",
    .example = "sard verify old.onnx new.onnx --dim batch=4\n"
               "sard verify model.onnx\n"
               "sard verify model.onnx --nan -i x=x.npy",
    .options = {ModelArgument(),
                {{"SECOND", "", "The model to compare it with"},
                 {"--nan", "", "Finds the first value that holds a NaN"},
                 {"--backend", "NAME", "For two models or --nan: reference (the default) or cpu"},
                 {"--threads", "N", "The number of threads (one for each core)"}},
                ComparisonFlags(),
                LimitFlags(),
                JsonFlag()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
