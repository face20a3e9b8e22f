#include "cli/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/terminal.h"

namespace sard::cli {
namespace {

constexpr int64_t kMostRuns = 10'000'000;

bool DoesTheSame(const StepProfile& a, const StepProfile& b) {
  return a.name == b.name && a.subgraph == b.subgraph && a.calls == b.calls;
}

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
      session_(Compile(ReadModel(arguments))),
      load_seconds_(Now() - start_) {
  const OpenSizes sizes(arguments, session_.program().model(), declared_inputs_);
  try {
    RunFirst(sizes, sizes.usual_size());
  } catch (const CancelledError&) {
    throw;
  } catch (const Error& error) {
    const std::string note = NoteOnSizes();
    if (RunsSmaller(sizes)) return;
    if (note.empty()) throw;
    Throw(error.kind(), Format("{}\n{}", error.what(), note));
  }
}

Program Trial::Compile(Model model) {
  declared_inputs_ = model.graph.inputs;
  return Program(std::move(model), options_);
}

// A model may refuse the usual size, as one with a short table of positions does.
bool Trial::RunsSmaller(const OpenSizes& sizes) {
  for (int64_t size = sizes.usual_size() / 2; size > 0; size /= 2) {
    try {
      RunFirst(sizes, size);
      return true;
    } catch (const CancelledError&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
  return false;
}

void Trial::RunFirst(const OpenSizes& sizes, int64_t size) {
  inputs_ = sizes.MakeInputs(size);
  chosen_ = sizes.ChosenIn(inputs_);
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
    double seconds = 0;
    for (const StepProfile& step : steps) seconds += step.seconds;
    const bool is_quickest = seconds < least;
    if (is_quickest) profiles.quickest_run = steps;
    least = std::min(least, seconds);
    // A run that took other branches, or other numbers of turns, does not compare step by step.
    if (std::ranges::equal(steps, profiles.best_steps, DoesTheSame)) {
      for (size_t i = 0; i < steps.size(); ++i) {
        profiles.best_steps[i].seconds = std::min(steps[i].seconds, profiles.best_steps[i].seconds);
      }
    } else if (is_quickest) {
      profiles.best_steps = std::move(steps);
    }
  });
  return profiles;
}

std::optional<Roofs> Trial::MeasureRoofs(const std::vector<StepProfile>& run) const {
  try {
    return sard::MeasureRoofs(run, options_);
  } catch (const LimitError&) {
    PrintWarning(
        Format("the roofs are left out, as measuring them takes more than the {} of memory "
               "that are allowed. Raise --max-memory.",
               BytesText(static_cast<double>(options_.limits.max_memory))));
    return std::nullopt;
  }
}

Json Trial::Describe() const {
  Json inputs = Json::Array();
  for (const auto& [name, value] : inputs_)
    inputs.Add(ToJson(ValueInfo(name, ValueType::Of(value))));
  Json chosen = Json::Object();
  for (const auto& [name, size] : chosen_) chosen.Set(name, size);
  return Json::Object({{"inputs", inputs},
                       {"chosen_sizes", chosen},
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

void Trial::PrintConditions() const {
  Table table;
  for (const auto& [name, value] : Conditions()) table.Add({name, value});
  table.Print();
  if (!chosen_.empty()) PrintLine(NoteOnSizes(), Style::kYellow);
  PrintLine();
}

std::string Trial::NoteOnSizes() const {
  constexpr size_t kMostShown = 6;
  if (chosen_.empty()) return "";
  std::vector<std::string> sizes;
  for (const auto& [name, size] : chosen_) {
    if (sizes.size() < kMostShown) sizes.push_back(Format("{} = {}", name, size));
  }
  if (chosen_.size() > kMostShown)
    sizes.push_back(Format("and {} more", chosen_.size() - kMostShown));
  return Format("The model leaves sizes open, so sard chose {}. Give yours with --dim or -i.",
                Join(sizes));
}

std::map<std::string, Shape> Trial::InputShapes() const {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, value] : inputs_) {
    if (value.is_tensor()) shapes.emplace(name, value.tensor().shape());
  }
  return shapes;
}

}  // namespace sard::cli
