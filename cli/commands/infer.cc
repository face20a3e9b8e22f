#include "sard/infer.h"

#include <algorithm>

#include "cli/common_options.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

void Explain(const Model& model, const InferOptions& options, const Arguments& arguments) {
  const Explanation explanation = Inference(model, options).Explain(arguments.Text("--explain"));
  if (!arguments.Has("--json")) {
    for (const Explanation::Step& step : explanation.steps) {
      const std::string values = step.values ? " = " + ToString(*step.values) : "";
      PrintLine(Format("{}: {}{}", step.value, ToString(step.type), values), Style::kBold);
      PrintLine("    " + step.source);
      if (&step == explanation.steps.data() && !explanation.loss.empty()) {
        PrintLine("    The shape is lost here: " + explanation.loss, Style::kYellow);
      }
    }
    return;
  }
  Json steps = Json::Array();
  for (const Explanation::Step& step : explanation.steps) {
    Json entry = ToJson(ValueInfo(step.value, step.type));
    entry.Set("source", step.source);
    steps.Add(entry);
  }
  const Json loss = explanation.loss.empty() ? Json() : Json(explanation.loss);
  Json::Object({{"steps", steps}, {"loss", loss}}).Print();
}

void PrintJson(const std::vector<ValueInfo>& values, const InferenceSummary& summary) {
  Json listed = Json::Array(), gaps = Json::Array();
  for (const ValueInfo& value : values) listed.Add(ToJson(value));
  for (const InferenceGap& gap : summary.gaps) gaps.Add(gap.message);
  Json::Object({{"num_values", summary.num_values},
                {"num_exact", summary.num_exact},
                {"values", listed},
                {"gaps", gaps}})
      .Print();
}

void PrintSummary(const std::vector<ValueInfo>& values, const InferenceSummary& summary) {
  constexpr size_t kMostGaps = 10;
  for (size_t i = 0; i < std::min(summary.gaps.size(), kMostGaps); ++i) {
    PrintWarning(summary.gaps[i].message);
  }
  if (summary.gaps.size() > kMostGaps) {
    PrintWarning(Format("and {} more, which --json lists.", summary.gaps.size() - kMostGaps));
  }
  Table table;
  for (const ValueInfo& value : values) table.Add({value.name, ToString(value.type)});
  table.Print();
  PrintLine(Format("{} of {} values have an exact shape.{}", summary.num_exact, summary.num_values,
                   summary.num_exact < summary.num_values ? " --explain VALUE says why not." : ""));
}

int Run(const Arguments& arguments) {
  Model model = WithOpsetWarning(ReadModel(arguments));
  const InferOptions options{.strict = arguments.Has("--strict"),
                             .dims = ReadDims(arguments),
                             .limits = ReadLimits(arguments)};
  const bool explains = arguments.Has("--explain"), writes = arguments.Has("--output");
  if (explains) Explain(model, options, arguments);
  if (explains && !writes) return kSuccess;
  const InferenceSummary summary = InferShapes(model, options);
  if (writes) WriteModel(model, arguments);
  if (explains) return kSuccess;

  // With a file to hold them all, the outputs are enough to show.
  std::vector<ValueInfo> values = writes ? std::vector<ValueInfo>() : model.graph.value_info;
  values.insert(values.end(), model.graph.outputs.begin(), model.graph.outputs.end());
  (arguments.Has("--json") ? PrintJson : PrintSummary)(values, summary);
  return kSuccess;
}

Options OptionalSaveFlags() {
  Options options = SaveFlags();
  for (Option& option : options) option.count = Option::kOptional;
  return options;
}

const Registration kInfer({
    .name = "infer",
    .summary = "Works out the type and the symbolic shape of every value",
    .example = "sard infer model.onnx -o shaped.onnx --dim batch=4\n"
               "sard infer model.onnx --explain logits",
    .options = {ModelArgument(),
                OptionalSaveFlags(),
                DimFlag(),
                {{"--explain", "VALUE", "Shows where this value's shape came from, or was lost"},
                 {"--strict", "", "Stops at a faulty node or an unknown operator"}},
                JsonFlag(),
                LimitFlags()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
