#include "cli/inputs.h"

#include <algorithm>
#include <unordered_set>

#include "cli/common_options.h"
#include "cli/image.h"
#include "cli/paths.h"
#include "cli/pictures/decode.h"
#include "cli/system.h"
#include "cli/terminal.h"
#include "sard/error.h"
#include "sard/random_inputs.h"
#include "sard/serialize.h"
#include "sard/tensor_io.h"

namespace sard::cli {
namespace {

std::string Expectation(const Graph& graph) {
  std::string text;
  for (const ValueInfo& input : RequiredInputs(graph)) {
    text += Format("\n  {}: {}", Quoted(input.name), ToString(input.type));
  }
  return text.empty() ? "The model takes no inputs." : "The model expects:" + text;
}

// NumPy cannot save some of ONNX's types, so the wider type that stands for one is accepted.
Value Adapted(const Tensor& tensor, const ValueType& type) {
  const ValueType& wanted = type.kind() == ValueKind::kOptional ? type.item() : type;
  const ElementType element = wanted.element_type();
  const bool stands_in = element != tensor.type() && NumpyElementType(element) == tensor.type();
  const Value value = stands_in ? tensor.Cast(element) : tensor;
  if (stands_in && IsInteger(element) && !Identical(value.tensor().Cast(tensor.type()), tensor)) {
    throw InputError(
        Format("an array holds numbers that do not fit the input's type, {}. Clip them first.",
               ToString(element)));
  }
  return &wanted == &type ? value : Value::Optional(value);
}

class InputReader {
 public:
  InputReader(const Arguments& arguments, const Graph& graph)
      : arguments_(arguments), graph_(graph), limits_(ReadLimits(arguments)) {}

  // Both a name and a path may hold '=', so the model's names decide where to cut.
  void Read(const std::string& item) {
    for (size_t at = item.rfind('='); at != std::string::npos && at > 0;
         at = item.rfind('=', at - 1)) {
      if (const ValueInfo* input = Find(item.substr(0, at)))
        return ReadFile(item.substr(at + 1), input);
    }
    const size_t equals = item.find('=');
    if (equals != std::string::npos && !Exists(item)) FailName(item.substr(0, equals), "-i");
    ReadFile(item, nullptr);
  }

  Inputs Take() { return std::move(inputs_); }

 private:
  const ValueInfo* Find(std::string_view name) const {
    const auto found = std::find_if(graph_.inputs.begin(), graph_.inputs.end(),
                                    [&](const ValueInfo& input) { return input.name == name; });
    return found == graph_.inputs.end() ? nullptr : &*found;
  }

  [[noreturn]] void FailName(std::string_view name, std::string_view source) const {
    throw InputError(Format("{} names {}, but the model has no such input. {}", source,
                            Quoted(name), Expectation(graph_)));
  }

  const ValueInfo& OnlyInput(const std::string& path) const {
    const std::vector<ValueInfo> required = RequiredInputs(graph_);
    if (required.size() == 1) return *Find(required[0].name);
    throw InputError(Format("say which input {} is for, with -i NAME=FILE. {}", Quoted(path),
                            Expectation(graph_)));
  }

  void Set(const ValueInfo& input, const Value& value) {
    if (!inputs_.emplace(input.name, value).second) {
      throw InputError(Format("input {} is given twice. Keep one.", Quoted(input.name)));
    }
  }

  void ReadFile(const std::string& typed, const ValueInfo* input) {
    const std::string path = HomeExpanded(typed);
    const Bytes content = Bytes::OpenFile(path);
    const std::string head(content.Slice(0, std::min<size_t>(content.size(), 64)).view());
    if (!input && RequiredInputs(graph_).size() == 1 && !head.starts_with("PK"))
      input = &OnlyInput(path);
    const bool is_numpy = head.starts_with("PK") || head.starts_with("\x93NUMPY");
    const bool is_container = input && !is_numpy && input->type.item().is_known();
    if (is_numpy || (!is_container && !IsPicture(content.Loaded().view())))
      return SetTensors(LoadTensors(path, limits_), path, input);
    if (!input) input = &OnlyInput(path);
    try {
      Set(*input, is_container ? DeserializeValue(content, input->type.kind(), {.limits = limits_})
                               : ReadImage(content.view(), *input, arguments_));
    } catch (Error& error) {
      error.AddPlace(Quoted(path));
      throw;
    }
  }

  void SetTensors(const std::vector<NamedTensor>& tensors, const std::string& path,
                  const ValueInfo* input) {
    if (!input && tensors.size() == 1 && !Find(tensors[0].name)) input = &OnlyInput(path);
    std::vector<std::string> names;
    for (const auto& [name, tensor] : tensors) {
      names.push_back(Quoted(name));
      if (input && name != input->name && tensors.size() > 1) continue;
      const ValueInfo* target = input ? input : Find(name);
      if (!target) FailName(name, Quoted(path));
      Set(*target, Adapted(tensor, target->type));
    }
    if (input && !inputs_.contains(input->name)) {
      throw InputError(
          Format("{} holds the arrays [{}], and none is named {}. Save that one on its own, or "
                 "under that name.",
                 Quoted(path), Join(names), Quoted(input->name)));
    }
  }

  const Arguments& arguments_;
  const Graph& graph_;
  Limits limits_;
  Inputs inputs_;
};

}  // namespace

Options InputFlags() {
  Options options = ImageFlags();
  options.insert(
      options.begin(),
      {{"-i,--input", "[NAME=]FILE", "An input: .npy, .npz, .pb, or a PNG, JPEG, BMP, WebP or TIFF",
        Option::kRepeated},
       {"--random-inputs", "", "Makes up the inputs that are not given"}});
  return options;
}

std::string HomeExpanded(std::string path) {
  if (const char* home = HomeFolder(); home && path.starts_with("~/")) path.replace(0, 1, home);
  return path;
}

std::vector<std::string> FilesUnder(const std::string& folder,
                                    const std::vector<std::string>& endings) {
  std::vector<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(PathOf(folder)), end; entry != end;
       ++entry) {
    const std::string ending = Lowered(TextOf(entry->path().extension()));
    // Hidden files and folders hold what other programs note about the images.
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::count(endings.begin(), endings.end(), ending) > 0 && !entry->is_directory()) {
      files.push_back(TextOf(entry->path()));
    }
  }
  if (files.empty()) {
    throw InputError(Format("{} holds no file that ends in {}. Give a folder of inputs.",
                            Quoted(folder), Join(endings)));
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<ValueInfo> RequiredInputs(const Graph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const StoredTensor& tensor : graph.initializers) initialized.insert(tensor.name);
  for (const SparseTensor& tensor : graph.sparse_initializers)
    initialized.insert(tensor.values.name);
  std::vector<ValueInfo> required;
  for (const ValueInfo& input : graph.inputs) {
    if (!initialized.contains(input.name)) required.push_back(input);
  }
  return required;
}

Inputs ReadInputFiles(const Arguments& arguments, const Model& model) {
  return ReadInputFiles(arguments, model, arguments.Texts("--input"));
}

Inputs ReadInputFiles(const Arguments& arguments, const Model& model,
                      const std::vector<std::string>& items) {
  InputReader reader(arguments, model.graph);
  for (const std::string& item : items) reader.Read(item);
  return reader.Take();
}

Inputs ReadInputs(const Arguments& arguments, const Model& model) {
  return Completed(ReadInputFiles(arguments, model), arguments, model);
}

Inputs Completed(Inputs inputs, const Arguments& arguments, const Model& model) {
  if (arguments.Has("--random-inputs")) {
    return RandomInputs(model, {.seed = static_cast<uint64_t>(arguments.Int("--seed", 0)),
                                .dims = ReadDims(arguments),
                                .given = std::move(inputs),
                                .limits = ReadLimits(arguments)});
  }
  for (const ValueInfo& input : RequiredInputs(model.graph)) {
    if (input.type.kind() == ValueKind::kOptional)
      inputs.emplace(input.name, Value::EmptyOptional());
    if (inputs.contains(input.name)) continue;
    throw InputError(
        Format("input {} is missing. Give it with -i NAME=FILE, or use --random-inputs. {}",
               Quoted(input.name), Expectation(model.graph)));
  }
  return inputs;
}

}  // namespace sard::cli
