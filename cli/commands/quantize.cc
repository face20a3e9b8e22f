#include "sard/quantize.h"

#include <algorithm>
#include <cmath>

#include "cli/common_options.h"
#include "cli/image.h"
#include "cli/inputs.h"
#include "cli/paths.h"
#include "cli/pictures/decode.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

using Texts = std::vector<std::string>;

// Each file is an item of its own, but those given as NAME=FILE make up one together.
std::vector<Texts> DataItems(const Arguments& arguments) {
  std::vector<Texts> items;
  Texts named;
  for (const std::string& text : arguments.Texts("--data")) {
    if (IsFolder(text)) {
      Texts endings = PictureEndings();
      endings.insert(endings.begin(), {".npy", ".npz", ".pb"});
      for (const std::string& file : FilesUnder(text, endings)) items.push_back({file});
    } else if (text.find('=') != std::string::npos && !Exists(text)) {
      named.push_back(text);
    } else {
      items.push_back({text});
    }
  }
  if (!named.empty()) items.push_back(named);
  return items;
}

void RequireFor(const Arguments& arguments, std::string_view option, bool applies,
                std::string_view condition) {
  if (!arguments.Has(option) || applies) return;
  throw UsageError(Format("{} applies only with {}. Leave it out.", option, condition));
}

QuantizeOptions ReadOptions(const Arguments& arguments) {
  QuantizeOptions options = {.mode = static_cast<QuantizeMode>(arguments.Choice(
                                 "--mode", {"dynamic", "static", "int4", "float16"})),
                             .calibration = static_cast<Calibration>(arguments.Choice(
                                 "--calibration", {"least-error", "range", "percentile"})),
                             .signed_weights = arguments.Has("--signed-weights"),
                             .exclude = arguments.Texts("--exclude"),
                             .dims = ReadDims(arguments),
                             .threads = static_cast<int>(arguments.Int("--threads", 0, 0, 1024)),
                             .limits = ReadLimits(arguments)};
  if (arguments.Has("--percentile") && !arguments.Has("--calibration")) {
    options.calibration = Calibration::kPercentile;
  }
  options.percentile = arguments.Number("--percentile", options.percentile);
  options.block_size = arguments.Int("--block-size", options.block_size);
  options.measured_runs = arguments.Int("--measured-runs", options.measured_runs);
  const bool is_static = options.mode == QuantizeMode::kStatic;
  if (is_static && !arguments.Has("--data")) {
    throw UsageError("--mode static takes its ranges from typical inputs. Give them with --data.");
  }
  RequireFor(arguments, "--calibration", is_static, "--mode static");
  RequireFor(arguments, "--percentile",
             is_static && options.calibration == Calibration::kPercentile,
             "--mode static and calibration by percentile");
  RequireFor(arguments, "--block-size", options.mode == QuantizeMode::kInt4, "--mode int4");
  return options;
}

void PrintJson(const QuantizeReport& report) {
  const auto size = [](const ModelSize& model) {
    return Json::Object({{"nodes", model.nodes}, {"weight_bytes", model.weight_bytes}});
  };
  Json quantized = Json::Object(), outputs = Json::Array();
  for (const auto& [name, count] : report.quantized) quantized.Set(name, count);
  for (const OutputDrift& output : report.outputs) {
    outputs.Add(Json::Object({{"name", output.name},
                              {"relative_error", output.relative_error},
                              {"largest_error", output.largest_error},
                              {"scale", output.scale}}));
  }
  Json::Object({{"before", size(report.before)},
                {"after", size(report.after)},
                {"quantized", quantized},
                {"calibration_runs", report.calibration_runs},
                {"measured_runs", report.measured_runs},
                {"outputs", outputs}})
      .Print();
}

void PrintReport(const QuantizeReport& report, bool has_data, bool is_half) {
  Texts layers;
  for (const auto& [name, count] : report.quantized) layers.push_back(Format("{} {}", count, name));
  const auto before = static_cast<double>(report.before.weight_bytes);
  const auto after = static_cast<double>(report.after.weight_bytes);
  PrintLine(Format("Quantized {}.", Join(layers)));
  if (report.calibration_runs > 0) {
    PrintLine(Format("Calibrated in {} run(s).", report.calibration_runs));
  }
  PrintLine(Format("The weights took {}, and now take {} ({}).", BytesText(before),
                   BytesText(after), PercentText(after, before)));
  if (is_half && !has_data) {
    PrintLine(
        "The layers still compute in float. With --data, those whose values fit use float16.");
  }
  if (report.outputs.empty()) return;
  PrintLine(has_data ? Format("Against the original, on the first {} run(s) of the data:",
                              report.measured_runs)
                     : "Against the original, on a random input (--data gives a truer figure):");
  Table table({"output", ">relative error", ">largest error", ">largest value"});
  for (const OutputDrift& output : report.outputs) {
    table.Add({output.name, Format("{:.3g}%", 100 * output.relative_error),
               Format("{:.3g}", output.largest_error), Format("{:.3g}", output.scale)});
  }
  table.Print("  ");
  const auto is_far = [](const OutputDrift& output) { return output.relative_error > 0.5; };
  if (std::any_of(report.outputs.begin(), report.outputs.end(), is_far)) {
    PrintLine(
        "An error is over 50%. Unless the model draws noise, keep some layers in float with "
        "--exclude, or use --mode float16.");
  }
}

int Run(const Arguments& arguments) {
  QuantizeOptions options = ReadOptions(arguments);
  const std::vector<Texts> items = DataItems(arguments);
  Model model = ReadModel(arguments);
  size_t next = 0;
  bool is_reading = false;  // Whether an error would be about the last item.
  if (!items.empty()) {
    options.data_size = std::ssize(items);
    options.data = [&]() -> std::optional<Inputs> {
      is_reading = false;
      if (next == items.size()) return std::nullopt;
      Inputs inputs = ReadInputFiles(arguments, model, items[next++]);
      is_reading = true;
      return inputs;
    };
  }
  QuantizeReport report;
  try {
    ProgressBar bar;
    options.progress = [&](std::string_view stage, double done, double total) {
      is_reading = is_reading && stage == "calibrating";
      bar.Show(stage, done, total);
    };
    report = Quantize(model, options);
  } catch (Error& error) {
    if (is_reading) error.AddPlace(Quoted(Join(items[next - 1])));
    throw;
  }
  WriteModel(model, arguments);
  if (arguments.Has("--json")) {
    PrintJson(report);
  } else {
    PrintReport(report, !items.empty(), options.mode == QuantizeMode::kFloat16);
  }
  if (!report.unmeasured.empty()) {
    PrintWarning(
        Format("the error was not measured, as the model did not run on a random input. "
               "Try --data or --dim. The cause: {}",
               report.unmeasured));
  }
  for (const OutputDrift& output : report.outputs) {
    if (std::isfinite(output.largest_error)) continue;
    PrintWarning(Format(
        "output {} changed its shape, or where it is finite. Keep nodes float with --exclude.",
        Quoted(output.name)));
  }
  return kSuccess;
}

const Registration kQuantize({
    .name = "quantize",
    .summary = "Stores and computes a model in fewer bits, and reports the error",
    .example = "sard quantize model.onnx -o int8.onnx\n"
               "sard quantize model.onnx -o int4.onnx --mode int4 --data samples.npz\n"
               "sard quantize resnet.onnx -o int8.onnx --mode static --data photos --resize 256 "
               "--mean 0.485,0.456,0.406 --deviation 0.229,0.224,0.225",
    .options = {ModelArgument(),
                SaveFlags(),
                {{"--mode", "NAME", "dynamic (int8, the default), static (int8), int4 or float16"},
                 {"--data", "[NAME=]PATH",
                  "Typical inputs: .npy, .npz, .pb or a picture, or a folder of them",
                  Option::kRepeated},
                 {"--calibration", "NAME",
                  "How static ranges are picked: least-error (the default), range or percentile"},
                 {"--percentile", "X", "The share of values that a range holds (99.999)"},
                 {"--block-size", "N", "The 4-bit weights that share a scale (32)"},
                 {"--signed-weights", "", "Stores int8, not uint8; some engines then saturate"},
                 {"--exclude", "NAME", "Keeps float the nodes of this name, output or operator",
                  Option::kRepeated},
                 {"--measured-runs", "N", "The most runs on which the error is measured (8)"},
                 {"--threads", "N", "The number of threads (one for each core)"}},
                ImageFlags(),
                DimFlag(),
                LimitFlags(),
                JsonFlag()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
