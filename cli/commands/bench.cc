// bench and profile, which share their way of repeating runs.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>

#include "cli/common_options.h"
#include "cli/inputs.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

constexpr int64_t kMostRuns = 10'000'000;

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Options RepeatFlags() {
  return {{"--runs", "N", "The number of timed runs (as many as fit in --seconds)"},
          {"--seconds", "X", "How long to keep running (1)"},
          {"--warmup", "N", "Untimed runs after the first (2)"}};
}

// A session that has its inputs, and has run once.
class Trial {
 public:
  explicit Trial(const Arguments& arguments)
      : runs_(arguments.Int("--runs", 0, 1, kMostRuns)),
        warmup_(arguments.Int("--warmup", 2)),
        seconds_(arguments.Number("--seconds", 1)),
        options_(ReadProgramOptions(arguments)),
        start_(Now()),
        session_(Program(ReadModel(arguments), options_)),
        load_seconds_(Now() - start_),
        inputs_(ReadInputs(arguments, session_.program().model(), true)) {
    for (const auto& [name, value] : inputs_) session_.SetInput(name, value);
    const double before = Now();
    session_.Run();
    first_run_seconds_ = Now() - before;
  }

  void Repeat(const std::function<void(Session&)>& run) {
    for (int64_t i = 0; i < warmup_; ++i) session_.Run();
    const double end = Now() + seconds_;
    int64_t done = 0;
    do {
      run(session_);
    } while (++done < (runs_ > 0 ? runs_ : kMostRuns) && (runs_ > 0 || Now() < end));
  }

  Json Describe() const {
    Json inputs = Json::Array();
    for (const auto& [name, value] : inputs_)
      inputs.Add(ToJson(ValueInfo(name, ValueType::Of(value))));
    return Json::Object({{"inputs", inputs},
                         {"threads", session_.program().threads()},
                         {"instruction_set", Program::InstructionSet()},
                         {"load_seconds", load_seconds_},
                         {"first_run_seconds", first_run_seconds_}});
  }

  void PrintDescription() const {
    Table table;
    for (const auto& [name, value] : inputs_)
      table.Add({"input", Format("{}: {}", name, ToString(ValueType::Of(value)))});
    table.Add(
        {"threads", Format("{} ({})", session_.program().threads(), Program::InstructionSet())});
    table.Add({"load", SecondsText(load_seconds_)});
    table.Add({"first run", SecondsText(first_run_seconds_)});
    table.Print();
    PrintLine();
  }

 private:
  int64_t runs_;  // 0 to go by the time.
  int64_t warmup_;
  double seconds_;
  ProgramOptions options_;
  double start_;
  Session session_;
  double load_seconds_;
  Inputs inputs_;
  double first_run_seconds_ = 0;
};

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
  trial.PrintDescription();
  Table table(headings);
  table.Add(row);
  table.Print();
  return kSuccess;
}

// Each step at its best, which leaves out what else the machine was doing.
std::vector<StepProfile> ProfileSteps(Trial& trial) {
  std::vector<StepProfile> best;
  trial.Repeat([&](Session& session) {
    std::vector<StepProfile> steps = session.Profile();
    for (size_t i = 0; i < steps.size() && steps.size() == best.size(); ++i) {
      steps[i].seconds = std::min(steps[i].seconds, best[i].seconds);
    }
    best = std::move(steps);
  });
  // Each operator has its own reference kernel, so they are summed apart.
  for (StepProfile& step : best) {
    if (!step.tuned) step.kernel = step.op_type;
  }
  return best;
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
  Trial trial(arguments);
  std::vector<StepProfile> steps = ProfileSteps(trial);
  double seconds = 0;
  double reference_seconds = 0;
  for (const StepProfile& step : steps) {
    seconds += step.seconds;
    if (!step.tuned) reference_seconds += step.seconds;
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
  trial.PrintDescription();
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
    .example = "sard profile model.onnx --dim batch=8 --top 10",
    .options = {ModelArgument(),
                {{"--top", "N", "The number of slowest steps to show (20)"},
                 {"--all", "", "Shows every step, in the order of the run"}},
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
