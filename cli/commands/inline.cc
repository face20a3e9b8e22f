#include "sard/inline.h"

#include "cli/common_options.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

int InlineCalls(const Arguments& arguments) {
  const bool is_one_call = arguments.Has("--node");
  if (is_one_call && (arguments.Has("--only") || arguments.Has("--operators"))) {
    throw UsageError("--node expands one call. Leave out --only and --operators.");
  }
  if (!is_one_call && arguments.Has("--prefix")) {
    throw UsageError("--prefix names the values of one call. Choose that call with --node.");
  }
  Model model = ReadModel(arguments);
  const size_t num_nodes = model.graph.nodes.size(), num_functions = model.functions.size();
  if (is_one_call) {
    const std::string node = arguments.Text("--node");
    ExpandCall(model, node, arguments.Text("--prefix", node + "/"), Registry::Global(),
               ReadLimits(arguments));
  } else {
    Inline(model, {.only = arguments.List("--only"),
                   .operators = arguments.Has("--operators"),
                   .limits = ReadLimits(arguments)});
  }
  WriteModel(model, arguments);
  PrintLine(Format("nodes: {} -> {}, functions: {} -> {}", num_nodes, model.graph.nodes.size(),
                   num_functions, model.functions.size()));
  return kSuccess;
}

const Registration kInline({
    .name = "inline",
    .summary = "Replaces calls of functions by their bodies",
    .example = "sard inline model.onnx -o flat.onnx\n"
               "sard inline model.onnx --only Gelu,local.Block -o flat.onnx",
    .options = {ModelArgument(),
                SaveFlags(),
                {{"--only", "NAME", "Inlines only these functions and operators",
                  Option::kRepeated},
                 {"--operators", "", "Also expands every operator that has a body"},
                 {"--node", "NAME", "Expands only the call of this name, or with this output"},
                 {"--prefix", "TEXT", "With --node: what the new names start with"}},
                LimitFlags()},
    .run = InlineCalls,
});

}  // namespace
}  // namespace sard::cli
