#include "sard/edit.h"

#include <algorithm>

#include "cli/common_options.h"
#include "cli/terminal.h"
#include "cli/verify_option.h"

namespace sard::cli {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// A value's name may hold a comma, so each name comes with an option of its own.
const Options kEdits = {
    {"--join", "FILE", "Adds another model, whose inputs are fed by outputs of the same name"},
    {"--connect", "OUTPUT=INPUT", "For --join: feeds this input from this output instead",
     Option::kRepeated},
    {"--prefix", "TEXT", "For --join: goes before the other model's inputs and outputs"},
    {"--freeze-weights", "",
     "Makes constants of the inputs that have a default, so that they fold"},
    {"--from", "NAME", "Makes this value an input, and cuts off what computed it",
     Option::kRepeated},
    {"--to", "NAME", "Makes these the only outputs, and cuts off the rest", Option::kRepeated},
    {"--add-output", "NAME", "Makes this value an output too", Option::kRepeated},
    {"--drop-output", "NAME", "Removes this output", Option::kRepeated},
    {"--shape", "INPUT=SIZES", "Gives an input numbers or names as sizes, such as x=n,3,224,224",
     Option::kRepeated},
    {"--batch", "SIZE", "Gives the first axis of every input this number or name"},
    {"--rename", "OLD=NEW", "Renames a value, after all other edits", Option::kRepeated},
    {"--metadata", "KEY=VALUE", "Sets an entry, or removes it if VALUE is empty",
     Option::kRepeated},
};

Pairs ReadPairs(const Arguments& arguments, std::string_view option) {
  Pairs pairs;
  for (const std::string& item : arguments.Texts(option)) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos || equals == 0) {
      const auto declared = std::find_if(kEdits.begin(), kEdits.end(),
                                         [&](const Option& edit) { return edit.names == option; });
      throw UsageError(Format("{} takes {}, not {}.", option, declared->value_name, Quoted(item)));
    }
    pairs.emplace_back(Trimmed(item.substr(0, equals)), Trimmed(item.substr(equals + 1)));
  }
  return pairs;
}

std::map<std::string, std::string> ReadTable(const Arguments& arguments, std::string_view option) {
  std::map<std::string, std::string> table;
  for (const auto& [key, value] : ReadPairs(arguments, option)) {
    if (table.emplace(key, value).first->second == value) continue;
    throw UsageError(Format("{} names {} twice. Keep one.", option, Quoted(key)));
  }
  return table;
}

Dim ParseSize(std::string_view option, std::string_view text) {
  text = Trimmed(text);
  if (text == "?" || text == "-1" || text == "None") return Dim::Unknown();
  const bool is_number = text.empty() || text.find_first_of("+-.0123456789") == 0;
  return is_number ? Dim(ParseInt(option, text)) : Dim::Symbol(std::string(text));
}

// Takes 1,3,h,w with or without brackets, and 1x3x224x224.
Dims ParseShape(std::string_view text) {
  if (text.size() > 1 && (text.starts_with('[') || text.starts_with('(')) &&
      (text.ends_with(']') || text.ends_with(')'))) {
    text = Trimmed(text.substr(1, text.size() - 2));
  }
  if (text.ends_with(',')) text.remove_suffix(1);
  if (text.empty()) return {};
  const bool crosses = text[0] != 'x' && text.find_first_not_of("0123456789x ") == text.npos;
  Dims dims;
  for (const std::string& size : Split(text, crosses ? 'x' : ',')) {
    dims.push_back(ParseSize("--shape", size));
  }
  return dims;
}

void CheckUsage(const Arguments& arguments) {
  const auto given = [&](const Option& edit) { return arguments.Has(edit.names); };
  if (std::none_of(kEdits.begin(), kEdits.end(), given) && !arguments.Has("--dim")) {
    throw UsageError("no edit was asked for. Name one, such as --to or --batch.");
  }
  if ((arguments.Has("--connect") || arguments.Has("--prefix")) && !arguments.Has("--join")) {
    throw UsageError("--connect and --prefix belong to --join. Add that, or leave them out.");
  }
}

void EditGraph(Model& model, const Arguments& arguments) {
  if (arguments.Has("--freeze-weights")) FreezeWeights(model);
  if (arguments.Has("--from") || arguments.Has("--to")) {
    Extract(model, arguments.Texts("--from"), arguments.Texts("--to"));
  }
  if (arguments.Has("--add-output")) AddOutputs(model, arguments.Texts("--add-output"));
  if (arguments.Has("--drop-output")) DropOutputs(model, arguments.Texts("--drop-output"));
  std::map<std::string, Dims> shapes;
  for (const auto& [input, text] : ReadTable(arguments, "--shape")) {
    shapes[input] = ParseShape(text);
  }
  if (!shapes.empty()) SetInputShapes(model, shapes);
  if (arguments.Has("--batch")) {
    SetBatchSize(model, ParseSize("--batch", arguments.Text("--batch")));
  }
  if (arguments.Has("--dim")) FixDims(model, ReadDims(arguments));
}

// Each part must answer within the joined model as it does alone, on the values that reach it
// there.
void VerifyJoin(const Model& joined, const Model& first, Model second, const JoinOptions& options,
                const Arguments& arguments) {
  std::map<std::string, std::string> names;
  for (const std::vector<ValueInfo>* ports : {&second.graph.inputs, &second.graph.outputs}) {
    for (const ValueInfo& port : *ports) names[port.name] = options.prefix + port.name;
  }
  for (const auto& [output, input] : options.connections) names[input] = output;
  for (const ValueInfo& output : first.graph.outputs) {
    const bool feeds =
        std::any_of(second.graph.inputs.begin(), second.graph.inputs.end(),
                    [&](const ValueInfo& input) { return input.name == output.name; });
    if (feeds && options.connections.empty()) names[output.name] = output.name;
  }
  // Its inner names may be those of other values in the whole.
  for (const Node& node : second.graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) names.try_emplace(output, "second part/" + output);
    }
  }
  Rename(second, names);
  VerifyIfAsked(joined, first, arguments, /*dims_are_edits=*/true);
  VerifyIfAsked(joined, second, arguments, /*dims_are_edits=*/true);
}

int Run(const Arguments& arguments) {
  CheckUsage(arguments);
  const std::map<std::string, std::string> names = ReadTable(arguments, "--rename");
  const Pairs metadata = ReadPairs(arguments, "--metadata");
  Model original = WithOpsetWarning(ReadModel(arguments));
  if (arguments.Has("--join")) {
    const Model first = original, second = ReadModel(arguments, "--join");
    const JoinOptions options{ReadPairs(arguments, "--connect"), arguments.Text("--prefix")};
    original = JoinModels(first, second, options);
    if (arguments.Has("--verify")) VerifyJoin(original, first, second, options, arguments);
  }
  Model model = original;
  EditGraph(model, arguments);
  // Values are compared by name, so this comes before they are renamed.
  VerifyIfAsked(original, model, arguments, /*dims_are_edits=*/true);
  if (!names.empty()) Rename(model, names);
  for (const auto& [key, value] : metadata) SetMetadata(model, key, value);
  WriteModel(model, arguments);
  for (const ValueInfo& input : model.graph.inputs) {
    PrintLine(Format("input  {}: {}", input.name, ToString(input.type)));
  }
  for (const ValueInfo& output : model.graph.outputs) {
    PrintLine(Format("output {}: {}", output.name, ToString(output.type)));
  }
  return kSuccess;
}

const Registration kEdit({
    .name = "edit",
    .summary = "Cuts, joins, renames or resizes a model",
    .example = "sard edit model.onnx --from features --to logits -o head.onnx\n"
               "sard edit model.onnx --batch n --rename input.1=image -o dynamic.onnx --verify\n"
               "sard edit model.onnx --dim batch=1 -o fixed.onnx\n"
               "sard edit encoder.onnx --join decoder.onnx --connect code=z -o both.onnx",
    .options = {ModelArgument(), SaveFlags(), kEdits, VerifyFlags(), LimitFlags()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
