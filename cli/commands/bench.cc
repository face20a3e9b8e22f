// bench and profile, which share their way of repeating runs.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/terminal.h"
#include "cli/trial.h"
#include "sard/report.h"

namespace sard::cli {
namespace {

void PrintConditions(const Trial& trial) {
  Table table;
  for (const auto& [name, value] : trial.Conditions()) table.Add({name, value});
  table.Print();
  PrintLine();
}

int Bench(const Arguments& arguments) {
  Trial trial(arguments);
  std::vector<double> times;
  trial.Repeat([&](Session& session) {
    const double start = Now();
    session.Run();
    times.push_back(Now() - start);
  });
  std::sort(times.begin(), times.end());
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double percent) {
    return times[static_cast<size_t>(std::ceil(percent * count / 100)) - 1];
  };
  const std::pair<std::string, double> latencies[] = {
      {"min", times.front()},  {"p50", percentile(50)},
      {"p90", percentile(90)}, {"p99", percentile(99)},
      {"max", times.back()},   {"mean", std::accumulate(times.begin(), times.end(), 0.0) / count}};

  Json report = trial.Describe();
  report.Set("runs", times.size());
  std::vector<std::string> headings = {">runs"};
  std::vector<std::string> row = {std::to_string(times.size())};
  for (const auto& [name, seconds] : latencies) {
    report.Set(name + "_seconds", seconds);
    headings.push_back('>' + name);
    row.push_back(SecondsText(seconds));
  }
  if (arguments.Has("--json")) {
    report.Print();
    return kSuccess;
  }
  PrintConditions(trial);
  Table table(headings);
  table.Add(row);
  table.Print();
  return kSuccess;
}

struct KernelTotal {
  StepProfile sum;
  int64_t steps = 0;
};

std::vector<KernelTotal> SumByKernel(const std::vector<StepProfile>& steps) {
  std::map<std::pair<std::string, bool>, KernelTotal> by_name;
  for (const StepProfile& step : steps) {
    KernelTotal& total = by_name[{step.kernel, step.tuned}];
    total.sum.kernel = step.kernel;
    total.sum.tuned = step.tuned;
    total.sum.seconds += step.seconds;
    total.sum.flops += step.flops;
    total.sum.bytes += step.bytes;
    ++total.steps;
  }
  std::vector<KernelTotal> totals;
  totals.reserve(by_name.size());
  for (const auto& [name, total] : by_name) totals.push_back(total);
  std::sort(totals.begin(), totals.end(), [](const KernelTotal& a, const KernelTotal& b) {
    return a.sum.seconds > b.sum.seconds;
  });
  return totals;
}

Json CostJson(const StepProfile& step) {
  return Json::Object({{"kernel", step.kernel},
                       {"tuned", step.tuned},
                       {"seconds", step.seconds},
                       {"flops", step.flops},
                       {"bytes", step.bytes}});
}

std::vector<std::string> CostRow(const StepProfile& step, double total_seconds,
                                 const std::vector<std::string>& more) {
  const auto rate = [&](double amount) {
    return amount > 0 && step.seconds > 0 ? Format("{:.1f}", amount / step.seconds / 1e9) : "-";
  };
  std::vector<std::string> row = {SecondsText(step.seconds),
                                  PercentText(step.seconds, total_seconds),
                                  rate(step.flops),
                                  rate(step.bytes),
                                  step.tuned ? "tuned" : "ref",
                                  step.kernel};
  row.insert(row.end(), more.begin(), more.end());
  return row;
}

Json ProfileJson(const Trial& trial, const std::vector<StepProfile>& steps) {
  Json step_list = Json::Array();
  for (const StepProfile& step : steps) {
    Json json = CostJson(step);
    json.Set("name", step.name);
    json.Set("op_type", step.op_type);
    json.Set("nodes", step.nodes);
    json.Set("output_type", ToString(step.output_type));
    step_list.Add(json);
  }
  Json kernel_list = Json::Array();
  for (const KernelTotal& total : SumByKernel(steps)) {
    Json json = CostJson(total.sum);
    json.Set("steps", total.steps);
    kernel_list.Add(json);
  }
  Json report = trial.Describe();
  report.Set("steps", step_list);
  report.Set("kernels", kernel_list);
  return report;
}

int Profile(const Arguments& arguments) {
  const auto top = static_cast<size_t>(arguments.Int("--top", 20));
  const std::string trace = arguments.OutputPath("--trace", ".json");
  Trial trial(arguments);
  auto [steps, quickest_run] = trial.Profile();
  if (!trace.empty()) SaveTrace(quickest_run, trace);
  double seconds = 0;
  double reference_seconds = 0;
  for (StepProfile& step : steps) {
    seconds += step.seconds;
    if (step.tuned) continue;
    reference_seconds += step.seconds;
    step.kernel = step.op_type;  // Each operator has its own reference kernel.
  }
  if (arguments.Has("--json")) {
    Json report = ProfileJson(trial, steps);
    report.Set("seconds", seconds);
    report.Set("reference_seconds", reference_seconds);
    report.Print();
    return kSuccess;
  }

  Table kernels({">time", ">share", ">GFLOP/s", ">GB/s", "kind", "kernel", ">steps"});
  for (const KernelTotal& total : SumByKernel(steps))
    kernels.Add(CostRow(total.sum, seconds, {std::to_string(total.steps)}));
  const size_t num_steps = steps.size();
  if (!arguments.Has("--all")) {
    std::sort(steps.begin(), steps.end(),
              [](const StepProfile& a, const StepProfile& b) { return a.seconds > b.seconds; });
    steps.resize(std::min(top, num_steps));
  }
  Table table({">time", ">share", ">GFLOP/s", ">GB/s", "kind", "kernel", "output", "step"});
  for (const StepProfile& step : steps)
    table.Add(CostRow(step, seconds, {ToString(step.output_type), step.name}));
  PrintConditions(trial);
  table.Print();
  if (steps.size() < num_steps)
    PrintLine(Format("... and {} quicker steps, which --all shows", num_steps - steps.size()));
  PrintLine();
  kernels.Print();
  PrintLine();
  PrintLine(Format("{} in {} steps; {} of it in reference kernels", SecondsText(seconds), num_steps,
                   PercentText(reference_seconds, seconds)));
  return kSuccess;
}

const Registration kBench({
    .name = "bench",
    .summary = "Measures a model's latency, on random inputs unless others are given",
    .example = "sard bench model.onnx --dim batch=8 --threads 2",
    .options = {ModelArgument(), RepeatFlags(), DimFlag(), ProgramFlags(), InputFlags(),
                LimitFlags(), JsonFlag()},
    .run = Bench,
});

const Registration kProfile({
    .name = "profile",
    .summary = "Shows where a run's time goes, by step and by kernel",
    .example = "sard profile model.onnx --dim batch=8 --top 10\n"
               "sard profile model.onnx --trace trace.json",
    .options = {ModelArgument(),
                {{"--top", "N", "The number of slowest steps to show (20)"},
                 {"--all", "", "Shows every step, in the order of the run"},
                 {"--trace", "FILE", "Writes the quickest run to a .json file, for Perfetto"}},
                RepeatFlags(),
                DimFlag(),
                ProgramFlags(),
                InputFlags(),
                LimitFlags(),
                JsonFlag()},
    .run = Profile,
});

}  // namespace
}  // namespace sard::cli
