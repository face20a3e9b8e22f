#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "cli/common_options.h"
#include "cli/image_folder.h"
#include "cli/inputs.h"
#include "cli/terminal.h"
#include "sard/error.h"
#include "sard/tensor_io.h"

namespace sard::cli {
namespace {

constexpr int64_t kElementsShown = 10;

// The items of a sequence or a map become "name/0", "name/1", and so on.
void Flatten(const std::string& name, const Value& value, std::vector<NamedTensor>& tensors) {
  if (value.is_tensor()) return tensors.push_back({name, value.tensor()});
  for (size_t i = 0; i < value.items().size(); ++i) {
    std::string key = std::to_string(i);
    if (value.kind() == ValueKind::kMap) {
      const auto at = static_cast<int64_t>(i);
      key = value.keys().type() == kString ? value.keys().At<std::string>(at)
                                           : std::to_string(value.keys().At<int64_t>(at));
    }
    Flatten(value.kind() == ValueKind::kOptional ? name : Format("{}/{}", name, key),
            value.items()[i], tensors);
  }
}

bool IsReal(ElementType type) { return IsFloat(type) || IsInteger(type) || type == kBool; }

struct Statistics {
  explicit Statistics(const Tensor& tensor) {
    double total = 0;
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const auto value = tensor.At<double>(i);
      nans += std::isnan(value);
      if (!std::isnan(value)) total += value;
      least = std::fmin(least, value);
      most = std::fmax(most, value);
    }
    if (tensor.size() > nans) mean = total / static_cast<double>(tensor.size() - nans);
  }

  double least = NAN;
  double most = NAN;
  double mean = NAN;
  int64_t nans = 0;
};

std::string ElementText(const Tensor& tensor, int64_t index) {
  const ElementType type = tensor.type();
  if (type == kString) return Quoted(tensor.At<std::string>(index));
  if (IsFloat(type)) return Format("{:.6g}", tensor.At<double>(index));
  if (type == kUInt64) return std::to_string(tensor.At<uint64_t>(index));
  if (IsReal(type)) return std::to_string(tensor.At<int64_t>(index));
  const Tensor parts = Tensor::View(type == kComplex64 ? kFloat32 : kFloat64, {2 * tensor.size()},
                                    const_cast<std::byte*>(tensor.bytes()));
  return Format("{:.6g}{:+.6g}j", parts.At<double>(2 * index), parts.At<double>(2 * index + 1));
}

// As text where JSON has no exact number.
Json ElementJson(const Tensor& tensor, int64_t index) {
  const ElementType type = tensor.type();
  if (type == kString) return tensor.At<std::string>(index);
  if (type == kBool) return tensor.At<bool>(index);
  if (IsFloat(type) && std::isfinite(tensor.At<double>(index))) return tensor.At<double>(index);
  if (IsInteger(type) && (type != kUInt64 || tensor.At<int64_t>(index) >= 0))
    return tensor.At<int64_t>(index);
  return ElementText(tensor, index);
}

void PrintSummary(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  PrintLine(Format("{}: {}", output.name, ToString(ValueType::Of(tensor))), Style::kBold);
  std::vector<std::string> first;
  for (int64_t i = 0; i < std::min(tensor.size(), kElementsShown); ++i)
    first.push_back(ElementText(tensor, i));
  if (tensor.size() > kElementsShown) first.emplace_back("...");
  PrintLine(Format("  [{}]", Join(first)));
  if (tensor.size() <= kElementsShown || !IsReal(tensor.type())) return;
  const Statistics statistics(tensor);
  PrintLine(Format("  min {:.6g}, max {:.6g}, mean {:.6g}{}", statistics.least, statistics.most,
                   statistics.mean,
                   statistics.nans > 0 ? Format(", {} NaN", statistics.nans) : ""));
}

Json SummaryJson(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  Json json = ToJson(ValueInfo(output.name, ValueType::Of(tensor)));
  Json first = Json::Array();
  for (int64_t i = 0; i < std::min(tensor.size(), kElementsShown); ++i)
    first.Add(ElementJson(tensor, i));
  json.Set("first", first);
  if (!IsReal(tensor.type())) return json;
  const Statistics statistics(tensor);
  json.Set("min", statistics.least);
  json.Set("max", statistics.most);
  json.Set("mean", statistics.mean);
  json.Set("nans", statistics.nans);
  return json;
}

std::vector<std::string> ReadLabels(const std::string& path) {
  std::string text(Bytes::OpenFile(path).view());
  if (text.find('\0') != std::string::npos) {
    throw FormatError(
        Format("{} is binary, or text in UTF-16. Save it as UTF-8, with one label on each line.",
               Quoted(path)));
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::vector<std::string> labels = Split(text, text.find('\n') == std::string::npos ? '\r' : '\n');
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(labels[i].data());
    if (utf8proc_decompose(bytes, std::ssize(labels[i]), nullptr, 0, UTF8PROC_STABLE) >= 0)
      continue;
    throw FormatError(Format("{}, line {}: {} is not UTF-8. Save the file as UTF-8.", Quoted(path),
                             i + 1, Quoted(labels[i])));
  }
  if (labels.empty())
    throw FormatError(Format("{} is empty. Put one label on each line.", Quoted(path)));
  return labels;
}

// Classes lie along the last axis. Some models leave axes of size 1 after it.
int64_t ClassCount(const Tensor& tensor) {
  int axis = tensor.rank() - 1;
  while (axis > 1 && tensor.shape()[axis] == 1) --axis;
  return axis < 0 || !IsReal(tensor.type()) ? 0 : tensor.shape()[axis];
}

const NamedTensor& FindScores(const std::vector<NamedTensor>& outputs, size_t num_labels) {
  std::vector<std::string> types;
  for (const NamedTensor& output : outputs) {
    const int64_t classes = ClassCount(output.tensor);
    if (num_labels == 0 ? classes > 1 : classes == num_labels) return output;
    types.push_back(
        Format("{} is {}", Quoted(output.name), ToString(ValueType::Of(output.tensor))));
  }
  throw InputError(
      Format("no output has a score for each of {} classes along its last axis: {}. Use the "
             "model's own labels, or pick a value with --value.",
             num_labels == 0 ? "several" : std::to_string(num_labels), Join(types)));
}

// Gives the best classes of each row, and prints them unless JSON is asked for.
Json RankClasses(const NamedTensor& output, const std::vector<std::string>& labels, int64_t top,
                 bool prints) {
  const std::vector<double> scores = output.tensor.ToVector<double>();
  const int64_t classes = ClassCount(output.tensor);
  const int64_t rows = output.tensor.size() / classes;
  top = std::min(top, classes);
  Json ranking = Json::Array();
  std::vector<int64_t> order(classes);
  for (int64_t row = 0; row < rows; ++row) {
    const double* score = &scores[row * classes];
    const auto rank_of = [&](int64_t i) {
      return std::pair(std::isnan(score[i]) ? INFINITY : -score[i], i);
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + top, order.end(),
                      [&](int64_t a, int64_t b) { return rank_of(a) < rank_of(b); });
    Table table({">class", ">score", labels.empty() ? "" : "label"});
    Json best = Json::Array();
    for (const int64_t i : std::span(order).first(top)) {
      table.Add({std::to_string(i), Format("{:.4f}", score[i]), labels.empty() ? "" : labels[i]});
      best.Add(Json::Object(
          {{"class", i}, {"score", score[i]}, {"label", labels.empty() ? Json() : labels[i]}}));
    }
    if (prints) {
      PrintLine(rows == 1 ? output.name : Format("{}, row {}", output.name, row), Style::kBold);
      table.Print("  ");
    } else {
      ranking.Add(best);
    }
  }
  return ranking;
}

void Save(const std::vector<NamedTensor>& outputs, const std::string& path) {
  if (path.ends_with(".npz")) return SaveNpz(outputs, path);
  if (outputs.size() != 1) {
    throw InputError(
        Format("a .npy file holds one array, but there are {}. Write a .npz file, or pick one with "
               "--value.",
               outputs.size()));
  }
  SaveNpy(outputs[0].tensor, path);
}

// Runs the model, and prints its outputs as the arguments ask.
class Runner {
 public:
  explicit Runner(const Arguments& arguments)
      : arguments_(arguments),
        top_(arguments.Int("--top", 5, 1)),
        labels_(arguments.Has("--labels") ? ReadLabels(arguments.Text("--labels"))
                                          : std::vector<std::string>()),
        session_(Compile(arguments)) {}

  const Model& model() const { return session_.program().model(); }

  std::vector<NamedTensor> Run(const Inputs& inputs) {
    const std::vector<Value> values = session_.Run(inputs);
    std::vector<NamedTensor> outputs;
    std::unordered_set<std::string_view> seen;  // A model may list a value twice.
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = session_.program().outputs()[i].name;
      if (seen.insert(name).second) Flatten(name, values[i], outputs);
    }
    return outputs;
  }

  // For a `file` of a folder, the text comes under its name, and JSON takes one line.
  void Print(const std::vector<NamedTensor>& outputs, const std::string& file = "") const {
    const bool as_json = arguments_.Has("--json");
    Json report = Json::Object();
    if (!file.empty()) {
      report.Set("file", file);
      if (!as_json) PrintLine(file, Style::kGreen);
    }
    if (arguments_.Has("--labels") || arguments_.Has("--top")) {
      report.Set("top", RankClasses(FindScores(outputs, labels_.size()), labels_, top_, !as_json));
    } else if (!as_json) {
      std::for_each(outputs.begin(), outputs.end(), PrintSummary);
    }
    if (!as_json) return;
    Json summaries = Json::Array();
    for (const NamedTensor& output : outputs) summaries.Add(SummaryJson(output));
    report.Set("outputs", summaries);
    report.Print(!file.empty());
  }

 private:
  static Program Compile(const Arguments& arguments) {
    ProgramOptions options = ReadProgramOptions(arguments);
    options.outputs = arguments.Texts("--value");
    return Program(ReadModel(arguments), std::move(options));
  }

  const Arguments& arguments_;
  int64_t top_;
  std::vector<std::string> labels_;
  Session session_;
};

int RunFolder(const Arguments& arguments, const ImageFolder& folder) {
  const std::string target = arguments.Text("--output");
  if (target.ends_with(".npz") || target.ends_with(".npy")) {
    throw UsageError("for a folder of images, -o takes a folder, which gets a .npz file for each.");
  }
  Runner runner(arguments);
  folder.ForEach(arguments, runner.model(), [&](const std::string& file, const Inputs& inputs) {
    const std::vector<NamedTensor> outputs = runner.Run(inputs);
    if (!target.empty()) SaveNpz(outputs, folder.MakePlace(file, target) + ".npz");
    runner.Print(outputs, file);
    FlushOutput();
  });
  return kSuccess;
}

int Run(const Arguments& arguments) {
  if (const auto folder = ImageFolder::Find(arguments)) return RunFolder(arguments, *folder);
  const std::string path = arguments.Text("--output");
  if (arguments.Has("--output") && !path.ends_with(".npz") && !path.ends_with(".npy")) {
    throw UsageError(Format("-o takes a file that ends in .npz or .npy, not {}.", Quoted(path)));
  }
  Runner runner(arguments);
  const std::vector<NamedTensor> outputs = runner.Run(ReadInputs(arguments, runner.model()));
  if (!path.empty()) Save(outputs, path);
  runner.Print(outputs);
  return kSuccess;
}

const Registration kRun({
    .name = "run",
    .summary = "Runs a model, and prints or saves its outputs",
    .example = "sard run model.onnx -i x=x.npy -o outputs.npz\n"
               "sard run model.onnx --random-inputs --dim batch=4\n"
               "sard run resnet.onnx -i cat.jpg --resize 256 --mean 0.485,0.456,0.406 --deviation "
               "0.229,0.224,0.225 --labels labels.txt\n"
               "sard run resnet.onnx -i photos/ --top 1 --skip-bad --json",
    .options = {ModelArgument(),
                InputFlags(),
                {{"--skip-bad", "", "If -i is a folder of images, names each bad one and goes on"},
                 {"-o,--output", "PATH",
                  "Saves the outputs as .npz, the only one as .npy, or each image's in a folder"},
                 {"--value", "NAME", "Computes this value, which may be an intermediate",
                  Option::kRepeated},
                 {"--labels", "FILE",
                  "Prints the top classes, with a name from each line of the file"},
                 {"--top", "N", "The number of classes to print (5)"}},
                DimFlag(),
                ProgramFlags(),
                LimitFlags(),
                JsonFlag()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
