#include "cli/common_options.h"
#include "cli/terminal.h"
#include "sard/report.h"
#include "sard/text.h"

namespace sard::cli {
namespace {

int Print(const Arguments& arguments) {
  if (arguments.Has("--dot")) {
    PrintDocument(ToDot(WithOpsetWarning(ReadModel(arguments)), {.limits = ReadLimits(arguments)}));
    return kSuccess;
  }
  constexpr int64_t kBriefElements = 16;
  PrintDocument(ToText(WithOpsetWarning(ReadModel(arguments)),
                       {.max_elements = arguments.Has("--brief") ? kBriefElements : INT64_MAX}));
  return kSuccess;
}

const Registration kPrint({
    .name = "print",
    .summary = "Prints a model in ONNX's text syntax, which every command reads",
    .example = "sard print model.onnx --brief\n"
               "sard print model.onnx > model.onnxtxt\n"
               "sard print model.onnx --dot | dot -Tsvg > model.svg",
    .options = {ModelArgument(),
                {{"--brief", "", "Leaves out the elements of large tensors"},
                 {"--dot", "", "Prints the graph for Graphviz instead"}},
                LimitFlags()},
    .run = Print,
});

}  // namespace
}  // namespace sard::cli
