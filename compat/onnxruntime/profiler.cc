#include "profiler.h"

#include <utility>

#include "sard/report.h"

namespace sard::ort {

Profiler::Profiler(const std::optional<std::string>& prefix) {
  if (!prefix) return;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  start_nanoseconds_ = std::chrono::nanoseconds(now).count();
  path_ = *prefix + "_" + std::to_string(start_nanoseconds_) + ".json";
}

bool Profiler::IsCollecting() {
  constexpr size_t kMostSteps = 1'000'000;  // ONNX Runtime's limit too.
  const std::lock_guard lock(mutex_);
  return !path_.empty() && steps_.size() < kMostSteps;
}

void Profiler::Run(Session& session) {
  if (!IsCollecting()) return session.Run();
  const std::chrono::duration<double> before = std::chrono::steady_clock::now() - start_;
  std::vector<StepProfile> run = session.Profile();
  const std::lock_guard lock(mutex_);
  const auto earlier_steps = static_cast<int>(steps_.size());
  for (StepProfile& step : run) {
    if (step.parent) *step.parent += earlier_steps;
    step.start_seconds += before.count();
    steps_.push_back(std::move(step));
  }
}

std::string Profiler::End() {
  const std::lock_guard lock(mutex_);
  std::string path = std::exchange(path_, {});
  if (!path.empty()) SaveTrace(std::exchange(steps_, {}), path);
  return path;
}

}  // namespace sard::ort
