#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/terminal.h"
#include "cli/trial.h"
#include "sard/report.h"

namespace sard::cli {
namespace {

using Steps = std::span<const StepProfile>;

template <class Amount>
Amount Sum(Steps steps, Amount StepProfile::* member) {
  Amount sum = 0;
  for (const StepProfile& step : steps) sum += step.*member;
  return sum;
}

double Seconds(Steps steps) { return Sum(steps, &StepProfile::seconds); }

// A run's steps, each at its best, and the ways to show them.
class Summary {
 public:
  Summary(std::vector<StepProfile> steps, std::optional<Roofs> roofs)
      : steps_(std::move(steps)), roofs_(roofs), seconds_(Seconds(steps_)) {
    std::map<std::pair<std::string, bool>, std::vector<StepProfile>> by_kernel;
    for (StepProfile& step : steps_) {
      if (!step.tuned) {
        reference_seconds_ += step.seconds;
        step.kernel = step.op_type;  // Each operator has its own reference kernel.
      }
      by_kernel[{step.kernel, step.tuned}].push_back(step);
    }
    for (auto& [kernel, some] : by_kernel) kernels_.push_back(std::move(some));
    std::ranges::sort(kernels_, std::greater(), Seconds);
  }

  void AddTo(Json& report) const {
    Json steps = Json::Array(), kernels = Json::Array();
    for (const StepProfile& step : steps_) {
      Json json = CostJson({&step, 1});
      json.Set("name", step.name);
      json.Set("op_type", step.op_type);
      json.Set("nodes", step.nodes);
      json.Set("output_type", ToString(step.output_type));
      json.Set("parent", step.parent ? Json(*step.parent) : Json());
      json.Set("subgraph", step.subgraph);
      json.Set("calls", step.calls);
      steps.Add(json);
    }
    for (const Steps some : kernels_) {
      Json json = CostJson(some);
      json.Set("steps", some.size());
      kernels.Add(json);
    }
    report.Set("steps", steps);
    report.Set("kernels", kernels);
    report.Set("seconds", seconds_);
    report.Set("reference_seconds", reference_seconds_);
    report.Set("roof_share", Share(steps_));
    report.Set("roofs", roofs_ ? Json::Object({{"bytes", roofs_->bytes},
                                               {"flops", roofs_->flops},
                                               {"int8_flops", roofs_->int8_flops}})
                               : Json());
  }

  // The `top` slowest or, without that, all in the order of the run.
  void PrintSteps(std::optional<size_t> top) const {
    std::vector<size_t> order(steps_.size());
    std::iota(order.begin(), order.end(), 0);
    if (top) {
      std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return steps_[i].seconds; });
      order.resize(std::min(*top, order.size()));
    }
    const bool repeats = Sum(steps_, &StepProfile::calls) > std::ssize(steps_);
    std::vector<std::string> more = {"output", "step"};
    if (repeats) more.insert(more.begin(), ">calls");
    Table table = CostTable(more);
    for (const size_t index : order) {
      const StepProfile& step = steps_[index];
      more = {ToString(step.output_type), top ? Placed(step) : Indented(step)};
      if (repeats) more.insert(more.begin(), std::to_string(step.calls));
      table.Add(CostRow({&step, 1}, more));
    }
    table.Print();
    if (order.size() < steps_.size()) {
      PrintLine(
          Format("... and {} quicker steps, which --all shows", steps_.size() - order.size()));
    }
  }

  void PrintKernels() const {
    Table table = CostTable({">steps"});
    for (const Steps some : kernels_) table.Add(CostRow(some, {std::to_string(some.size())}));
    table.Print();
  }

  void PrintTotals() const {
    PrintLine(Format("{} in {} step{}; {} of it in reference kernels", SecondsText(seconds_),
                     steps_.size(), steps_.size() == 1 ? "" : "s",
                     PercentText(reference_seconds_, seconds_)));
    if (!roofs_ || std::isnan(Share(steps_))) return;
    const std::string int8 =
        roofs_->int8_flops > 0 ? Format(" ({:.0f} in int8)", roofs_->int8_flops / 1e9) : "";
    PrintLine(
        Format("The run reaches {} of its roofline, with measured roofs of {:.0f} GFLOP/s{} "
               "and {:.0f} GB/s",
               ShareText(steps_), roofs_->flops / 1e9, int8, roofs_->bytes / 1e9));
  }

 private:
  double Share(Steps steps) const { return roofs_ ? RoofShare(steps, *roofs_) : NAN; }

  std::string ShareText(Steps steps) const {
    const double share = Share(steps);
    return std::isnan(share) ? "-" : Format("{:.0f}%", 100 * share);
  }

  std::string Placed(const StepProfile& step) const {
    if (!step.parent) return step.name;
    return Format("{}, in {} of {}", step.name, step.subgraph, steps_[*step.parent].name);
  }

  std::string Indented(const StepProfile& step) const {
    std::string indent;
    for (auto parent = step.parent; parent; parent = steps_[*parent].parent) indent += "  ";
    return step.parent ? Format("{}{}: {}", indent, step.subgraph, step.name) : step.name;
  }

  Json CostJson(Steps steps) const {
    return Json::Object({{"kernel", steps[0].kernel},
                         {"tuned", steps[0].tuned},
                         {"seconds", Seconds(steps)},
                         {"flops", Sum(steps, &StepProfile::flops)},
                         {"bytes", Sum(steps, &StepProfile::bytes)},
                         {"roof_share", Share(steps)}});
  }

  static Table CostTable(std::vector<std::string> more) {
    more.insert(more.begin(), {">time", ">share", ">GFLOP/s", ">GB/s", ">roof", "kind", "kernel"});
    return Table(std::move(more));
  }

  std::vector<std::string> CostRow(Steps steps, std::vector<std::string> more) const {
    const double seconds = Seconds(steps);
    const auto rate = [&](double StepProfile::* member) {
      const double amount = Sum(steps, member);
      return amount > 0 && seconds > 0 ? Format("{:.1f}", amount / seconds / 1e9) : "-";
    };
    more.insert(more.begin(),
                {SecondsText(seconds), PercentText(seconds, seconds_), rate(&StepProfile::flops),
                 rate(&StepProfile::bytes), ShareText(steps), steps[0].tuned ? "tuned" : "ref",
                 steps[0].kernel});
    return more;
  }

  std::vector<StepProfile> steps_;
  std::optional<Roofs> roofs_;
  double seconds_;
  double reference_seconds_ = 0;
  std::vector<std::vector<StepProfile>> kernels_;  // The steps of each, the slowest first.
};

int Profile(const Arguments& arguments) {
  const auto top = static_cast<size_t>(arguments.Int("--top", 20));
  const std::string trace = arguments.OutputPath("--trace", ".json");
  Trial trial(arguments);
  const auto [steps, quickest_run] = trial.Profile();
  if (!trace.empty()) SaveTrace(quickest_run, trace);
  const Summary summary(steps, trial.MeasureRoofs(steps));
  if (arguments.Has("--json")) {
    Json report = trial.Describe();
    summary.AddTo(report);
    report.Print();
    return kSuccess;
  }
  trial.PrintConditions();
  summary.PrintSteps(arguments.Has("--all") ? std::nullopt : std::optional(top));
  PrintLine();
  summary.PrintKernels();
  PrintLine();
  summary.PrintTotals();
  return kSuccess;
}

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
