// A run in the Trace Event Format.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "io/output_file.h"
#include "report/escape.h"
#include "report/profile.h"

namespace sard {
namespace {

// In whole nanoseconds, as a viewer drops a slice that rounding has pushed out of its parent.
struct Slice {
  int64_t start = 0;
  int64_t length = 0;
};

int64_t Nanoseconds(double seconds) { return std::llround(std::max(seconds, 0.0) * 1e9); }

// All calls of a step make one slice, so the steps of a subgraph lie end to end in their parent.
std::vector<Slice> Slices(const std::vector<StepProfile>& run) {
  std::vector<Slice> slices(run.size());
  for (size_t i = run.size(); i-- > 0;) {
    slices[i].length += Nanoseconds(run[i].seconds);
    if (const auto parent = run[i].parent) slices[*parent].length += slices[i].length;
  }
  std::vector<int64_t> next_inside(run.size());
  int64_t next = 0;
  for (size_t i = 0; i < run.size(); ++i) {
    const std::optional<int> parent = run[i].parent;
    if (!parent) next = std::max(next, Nanoseconds(run[i].start_seconds));
    int64_t& cursor = parent ? next_inside[*parent] : next;
    slices[i].start = next_inside[i] = cursor;
    cursor += slices[i].length;
  }
  return slices;
}

}  // namespace

void SaveTrace(const std::vector<StepProfile>& run, const std::string& path) {
  using report::JsonString;
  report::CheckParents(run);
  const std::vector<Slice> slices = Slices(run);
  io::OutputFile file(path);
  file.Write(R"({"displayTimeUnit":"ns","traceEvents":[)"
             "\n"
             R"({"ph":"M","pid":1,"tid":1,"name":"process_name","args":{"name":"sard"}})");
  for (size_t i = 0; i < run.size(); ++i) {
    const StepProfile& step = run[i];
    std::vector<std::string> nodes;
    for (const std::string& name : step.nodes) nodes.push_back(JsonString(name));
    // Viewers colour and sum the events by name, so that is the operator's. Times are in µs.
    file.Write(",\n");
    file.Write(Format(R"({{"ph":"X","pid":1,"tid":1,"name":{},"cat":"{}","ts":{:.3f},"dur":{:.3f},)"
                      R"("args":{{{},"subgraph":{},"nodes":{}}}}})",
                      JsonString(step.op_type), step.tuned ? "tuned" : "reference",
                      slices[i].start / 1e3, slices[i].length / 1e3, report::StepMembers(step),
                      JsonString(step.subgraph), report::JsonList(nodes)));
  }
  file.Write("\n]}\n");
  file.Commit();
}

}  // namespace sard
