#include "report/profile.h"

#include <cmath>

#include "base/format.h"
#include "report/escape.h"
#include "report/step_places.h"

namespace sard::report {

void CheckParents(const std::vector<StepProfile>& run) {
  for (int i = 0; i < std::ssize(run); ++i) {
    const std::optional<int> parent = run[i].parent;
    if (!parent || (*parent >= 0 && *parent < i)) continue;
    Fail<InputError>(
        "step {} of the profile, {}, has the parent {}, which does not come before it. Keep the "
        "steps in the order of the run.",
        i, Quoted(run[i].name), *parent);
  }
}

std::string StepMembers(const StepProfile& step) {
  return Format(R"("name":{},"kernel":{},"tuned":{},"output":{},"calls":{},"flops":{},"bytes":{})",
                JsonString(step.name), JsonString(step.tuned ? step.kernel : step.op_type),
                step.tuned, JsonString(ToString(step.output_type)), step.calls,
                JsonNumber(step.flops), JsonNumber(step.bytes));
}

std::string ProfileJson(const Outline& outline, const Model& model, const ReportOptions& options) {
  const std::vector<StepProfile>& run = options.profile;
  if (run.empty()) return "null";
  CheckParents(run);
  const std::optional<Roofs>& roofs = options.roofs;
  const auto share = [&](std::span<const StepProfile> steps) {
    return JsonNumber(roofs ? RoofShare(steps, *roofs) : NAN);
  };
  const std::vector<StepPlace> places = Locate(run, outline, model, options.limits);
  std::vector<std::string> steps;
  for (size_t i = 0; i < run.size(); ++i) {
    steps.push_back(Format(R"({{{},"seconds":{},"roofShare":{},"nodes":{},"host":{}}})",
                           StepMembers(run[i]), JsonNumber(run[i].seconds), share({&run[i], 1}),
                           JsonList(places[i].nodes), places[i].host));
  }
  return Format(
      R"({{"steps":{},"conditions":{},"roofShare":{},"roofs":{}}})", JsonList(steps),
      JsonList(options.profile_conditions), share(run),
      roofs ? Format(R"({{"bytes":{},"flops":{},"int8Flops":{}}})", JsonNumber(roofs->bytes),
                     JsonNumber(roofs->flops), JsonNumber(roofs->int8_flops))
            : "null");
}

}  // namespace sard::report
