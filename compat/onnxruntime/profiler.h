#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sard/session.h"

namespace sard::ort {

// Collects the steps of a session's runs into one trace. Any thread may use it.
class Profiler {
 public:
  // Without the start of a file's name, it is off.
  explicit Profiler(const std::optional<std::string>& prefix);

  // Runs the session, and times it if the profiler is on.
  void Run(Session& session);
  // Writes the trace and turns off. Returns the file's name, or nothing if it was off.
  std::string End();
  // Since 1970, or 0 if it was never on.
  uint64_t start_nanoseconds() const { return start_nanoseconds_; }

 private:
  bool IsCollecting();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t start_nanoseconds_ = 0;
  std::mutex mutex_;
  std::string path_;
  std::vector<StepProfile> steps_;
};

}  // namespace sard::ort
