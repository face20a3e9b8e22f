#include "runtime/profiler.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace sard::runtime {
namespace {

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Name(const Step& step, const Source& source, StepProfile& profile) {
  const std::string& output = *std::find_if(step.node.outputs.begin(), step.node.outputs.end() - 1,
                                            [](const std::string& name) { return !name.empty(); });
  const auto origin = source.origins.find(output);
  profile.name = step.node.name.empty() ? output : step.node.name;
  profile.op_type = step.node.op_type;
  profile.tuned = step.tuned || step.is_view;
  profile.nodes = origin == source.origins.end() ? std::vector{output} : origin->second;
}

}  // namespace

Profiler::Call::Call(Profiler& profiler, const Step& step, std::string_view subgraph)
    : profiler_(profiler),
      entered_(Now()),
      outer_(profiler.open_),
      entry_(profiler.EntryOf(step, subgraph)),
      start_(Now()) {
  profiler_.open_ = entry_;
}

Profiler::Call::~Call() {
  profiler_.open_ = outer_;
  if (outer_ != kNone) profiler_.entries_[outer_].profile.seconds -= Now() - entered_;
}

void Profiler::Call::Stop() { profiler_.entries_[entry_].profile.seconds += Now() - start_; }

void Profiler::Call::Record(const StepWork& work) {
  StepProfile& profile = profiler_.entries_[entry_].profile;
  profile.flops += work.flops;
  profile.bytes += work.bytes;
  if (profile.calls++ == 0) {
    profile.start_seconds = start_ - profiler_.origin_;
    profile.loops = loops_.Take();
  }
  // A cache or a list that grows is empty at first, so the last call says more.
  profile.kernel = work.route;
  profile.output_type = work.output_type;
}

int Profiler::EntryOf(const Step& step, std::string_view subgraph) {
  if (entries_.empty()) origin_ = Now();
  const auto [found, is_new] = index_.try_emplace(&step, static_cast<int>(entries_.size()));
  if (is_new) {
    (open_ == kNone ? outermost_ : entries_[open_].inner).push_back(found->second);
    entries_.push_back({&step, {.subgraph = std::string(subgraph), .calls = 0}});
  }
  return found->second;
}

std::vector<StepProfile> Profiler::Take(const Source& source) {
  std::vector<StepProfile> run;
  Append(outermost_, std::nullopt, source, run);
  return run;
}

void Profiler::Append(const std::vector<int>& entries, std::optional<int> parent,
                      const Source& source, std::vector<StepProfile>& run) {
  for (const int index : entries) {
    Entry& entry = entries_[index];
    Name(*entry.step, source, entry.profile);
    entry.profile.parent = parent;
    run.push_back(std::move(entry.profile));
    Append(entry.inner, static_cast<int>(run.size()) - 1, source, run);
  }
}

}  // namespace sard::runtime
