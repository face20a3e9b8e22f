#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "profiler.h"
#include "sard/cancel.h"
#include "sard/session.h"
#include "value.h"

namespace sard::ort {

struct NamedValue {
  std::string name;
  OrtValue value;
};

struct RunSettings {
  CancelToken stop = {};
  bool frees_memory = false;  // Afterwards, rather than keep it for the next run.
};

// Runs one program for any number of threads at once, each in a sard::Session that is idle.
class Runner {
 public:
  Runner(Program program, const std::optional<std::string>& profile_prefix);

  // An output that is a tensor is written to, and may share memory with an input. Any other is
  // replaced.
  void Run(const RunSettings& settings, std::span<const NamedValue> inputs,
           std::span<NamedValue> outputs);

  const Program& program() const { return program_; }
  Profiler& profiler() { return profiler_; }

 private:
  class Lease;

  Value ToInput(const NamedValue& input) const;
  void Deliver(const Value& result, NamedValue& output) const;

  Program program_;
  Profiler profiler_;
  std::set<std::string> scalar_inputs_;
  std::map<std::string, ValueType> output_types_;
  std::mutex mutex_;
  std::vector<Session> idle_;
};

}  // namespace sard::ort
