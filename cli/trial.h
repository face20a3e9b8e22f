// Repeated runs of a model, for the commands that time it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cli/common_options.h"
#include "cli/inputs.h"
#include "cli/open_sizes.h"
#include "sard/report.h"

namespace sard::cli {

double Now();  // In seconds.

Options RepeatFlags();  // --runs, --seconds and --warmup

struct Profiles {
  // Each step at its best, which leaves out what else the machine was doing.
  std::vector<StepProfile> best_steps;
  std::vector<StepProfile> quickest_run;
};

// A session that has its inputs, and has run once.
class Trial {
 public:
  explicit Trial(const Arguments& arguments);

  void Repeat(const std::function<void(Session&)>& run);
  Profiles Profile();
  // Warns, and gives nothing, if that would pass --max-memory.
  std::optional<Roofs> MeasureRoofs(const std::vector<StepProfile>& run) const;

  int threads() const { return session_.program().threads(); }
  Json Describe() const;
  Metadata Conditions() const;  // The same, for people.
  void PrintConditions() const;
  std::string NoteOnSizes() const;  // Which sizes sard chose, if any.
  std::map<std::string, Shape> InputShapes() const;

 private:
  Program Compile(Model model);
  void RunFirst(const OpenSizes& sizes, int64_t size);
  bool RunsSmaller(const OpenSizes& sizes);

  int64_t runs_;  // 0 to go by the time.
  int64_t warmup_;
  double seconds_;
  ProgramOptions options_;
  double start_;
  std::vector<ValueInfo> declared_inputs_;
  Session session_;
  double load_seconds_;
  Inputs inputs_;
  ChosenSizes chosen_;
  double first_run_seconds_ = 0;
};

}  // namespace sard::cli
