#include "cli/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/terminal.h"

namespace sard::cli {
namespace {

constexpr int64_t kMostRuns = 10'000'000;

}  // namespace

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Options RepeatFlags() {
  return {{"--runs", "N", "The number of timed runs (as many as fit in --seconds)"},
          {"--seconds", "X", "How long to keep running (1)"},
          {"--warmup", "N", "Untimed runs after the first (2)"}};
}

Trial::Trial(const Arguments& arguments)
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

void Trial::Repeat(const std::function<void(Session&)>& run) {
  for (int64_t i = 0; i < warmup_; ++i) session_.Run();
  const double end = Now() + seconds_;
  int64_t done = 0;
  do {
    run(session_);
  } while (++done < (runs_ > 0 ? runs_ : kMostRuns) && (runs_ > 0 || Now() < end));
}

Profiles Trial::Profile() {
  Profiles profiles;
  double least = INFINITY;
  Repeat([&](Session& session) {
    std::vector<StepProfile> steps = session.Profile();
    const double seconds = steps.empty() ? 0 : steps.back().start_seconds + steps.back().seconds;
    if (seconds < least) profiles.quickest_run = steps;
    least = std::min(least, seconds);
    for (size_t i = 0; i < steps.size() && steps.size() == profiles.best_steps.size(); ++i) {
      steps[i].seconds = std::min(steps[i].seconds, profiles.best_steps[i].seconds);
    }
    profiles.best_steps = std::move(steps);
  });
  return profiles;
}

Json Trial::Describe() const {
  Json inputs = Json::Array();
  for (const auto& [name, value] : inputs_)
    inputs.Add(ToJson(ValueInfo(name, ValueType::Of(value))));
  return Json::Object({{"inputs", inputs},
                       {"threads", threads()},
                       {"instruction_set", Program::InstructionSet()},
                       {"load_seconds", load_seconds_},
                       {"first_run_seconds", first_run_seconds_}});
}

Metadata Trial::Conditions() const {
  Metadata lines;
  for (const auto& [name, value] : inputs_)
    lines.emplace_back("input", Format("{}: {}", name, ToString(ValueType::Of(value))));
  lines.emplace_back("threads", Format("{} ({})", threads(), Program::InstructionSet()));
  lines.emplace_back("load", SecondsText(load_seconds_));
  lines.emplace_back("first run", SecondsText(first_run_seconds_));
  return lines;
}

}  // namespace sard::cli
