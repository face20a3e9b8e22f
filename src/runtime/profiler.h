// Gathers the times of one run, with one entry for each step however often it ran.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/loop_timer.h"
#include "runtime/plan.h"
#include "runtime/source.h"
#include "sard/session.h"

namespace sard::runtime {

// What one call of a step did.
struct StepWork {
  std::string_view route;
  ValueType output_type = {};
  double flops = 0;
  double bytes = 0;
};

class Profiler {
 public:
  // Times one call of a step. Its whole life, bookkeeping included, is taken off the time of the
  // step around it.
  class Call {
   public:
    // `subgraph` is the attribute that holds the step, in the step whose call is open.
    Call(Profiler& profiler, const Step& step, std::string_view subgraph);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    void Stop();
    void Record(const StepWork& work);

   private:
    Profiler& profiler_;
    double entered_;
    int outer_;
    int entry_;
    LoopTimer loops_;
    double start_;
  };

  // Each step comes before those inside it.
  std::vector<StepProfile> Take(const Source& source);

 private:
  struct Entry {
    const Step* step;
    StepProfile profile;
    std::vector<int> inner = {};
  };

  int EntryOf(const Step& step, std::string_view subgraph);
  void Append(const std::vector<int>& entries, std::optional<int> parent, const Source& source,
              std::vector<StepProfile>& run);

  std::vector<Entry> entries_;
  std::unordered_map<const Step*, int> index_;
  std::vector<int> outermost_;
  int open_ = kNone;
  double origin_ = 0;
};

}  // namespace sard::runtime
