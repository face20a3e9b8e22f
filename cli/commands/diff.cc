#include "sard/diff.h"

#include "cli/common_options.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

int Run(const Arguments& arguments) {
  const std::vector<Difference> differences =
      Diff(ReadModel(arguments, "FIRST"), ReadModel(arguments, "SECOND"));
  if (arguments.Has("--json")) {
    const auto side = [](const std::string& text) { return text.empty() ? Json() : text; };
    Json list = Json::Array();
    for (const Difference& difference : differences) {
      list.Add(Json::Object({{"kind", ToString(difference.kind)},
                             {"place", difference.place},
                             {"first", side(difference.first)},
                             {"second", side(difference.second)}}));
    }
    Json::Object({{"same", differences.empty()}, {"differences", list}}).Print();
  } else if (differences.empty()) {
    PrintLine("The models are the same.", Style::kGreen);
  } else {
    for (const Difference& difference : differences) {
      PrintLine(difference.place, Style::kBold);
      if (!difference.first.empty()) PrintLine("  - " + difference.first, Style::kRed);
      if (!difference.second.empty()) PrintLine("  + " + difference.second, Style::kGreen);
    }
  }
  if (differences.empty()) return kSuccess;
  FlushOutput();
  PrintError("differences", std::to_string(differences.size()));
  return kRefused;
}

const Registration kDiff({
    .name = "diff",
    .summary = "Shows how two models differ in structure, attributes and weights",
    .example = "sard diff old.onnx new.onnx",
    .options = {{{"FIRST", "", "An ONNX file, whose side is marked -", Option::kRequired},
                 {"SECOND", "", "An ONNX file, whose side is marked +", Option::kRequired}},
                LimitFlags(),
                JsonFlag()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
