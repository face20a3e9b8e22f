#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/terminal.h"
#include "cli/trial.h"

namespace sard::cli {
namespace {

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
  trial.PrintConditions();
  Table table(headings);
  table.Add(row);
  table.Print();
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

}  // namespace
}  // namespace sard::cli
