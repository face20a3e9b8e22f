#include "report/profile.h"

#include <algorithm>

#include "base/format.h"
#include "base/string_map.h"
#include "io/output_file.h"
#include "report/escape.h"
#include "sard/text.h"

namespace sard {
namespace report {
namespace {

// The best time of one operator on two square matrices.
double BestSeconds(std::string_view op, int64_t side, int threads) {
  constexpr int kRuns = 6;
  const std::string text = Format(
      "<ir_version: 8, opset_import: [\"\": 17]> roof (float[{0},{0}] a, float[{0},{0}] b) => "
      "(float[{0},{0}] c) {{ c = {1}(a, b) }}",
      side, op);
  Session session(Program(ParseText<Model>(text), {.threads = threads}));
  for (const char* name : {"a", "b"}) {
    Tensor input(kFloat32, {side, side});
    std::fill_n(input.data<float>(), input.size(), 1.0f);  // Untouched pages would share one.
    session.SetInput(name, input);
  }
  double best = 0;
  for (int run = 0; run < kRuns; ++run) {
    double seconds = 0;
    for (const StepProfile& step : session.Profile()) seconds += step.seconds;
    best = run == 0 ? seconds : std::min(best, seconds);
  }
  return best;
}

std::string RoofsJson(int threads) {
  // The sum moves 200 MB, which is more than most caches hold.
  constexpr double kProductSide = 1024, kSumSide = 4096;
  const double flops = 2 * kProductSide * kProductSide * kProductSide;
  const double bytes = 3 * sizeof(float) * kSumSide * kSumSide;
  return Format(R"({{"flops":{},"bytes":{},"productSide":{},"sumBytes":{}}})",
                JsonNumber(flops / BestSeconds("MatMul", kProductSide, threads)),
                JsonNumber(bytes / BestSeconds("Add", kSumSide, threads)), kProductSide, bytes);
}

// The members that the page and a trace share.
std::string StepMembers(const StepProfile& step) {
  return Format(R"("name":{},"kernel":{},"tuned":{},"output":{},"flops":{},"bytes":{})",
                JsonString(step.name), JsonString(step.tuned ? step.kernel : step.op_type),
                step.tuned, JsonString(ToString(step.output_type)), JsonNumber(step.flops),
                JsonNumber(step.bytes));
}

}  // namespace

std::string ProfileJson(const Outline& outline, const ReportOptions& options) {
  if (options.profile.empty()) return "null";
  StringMap<int> maker;
  for (const int node : outline.graphs[0].nodes) {
    for (const int value : outline.nodes[node].outputs) maker[outline.values[value].name] = node;
  }
  std::vector<std::string> steps;
  for (const StepProfile& step : options.profile) {
    std::vector<int> nodes;
    for (const std::string& name : step.nodes) {
      if (const auto found = maker.find(name); found != maker.end()) nodes.push_back(found->second);
    }
    steps.push_back(Format(R"({{{},"seconds":{},"nodes":{}}})", StepMembers(step),
                           JsonNumber(step.seconds), JsonList(nodes)));
  }
  return Format(R"({{"steps":{},"conditions":{},"roofs":{}}})", JsonList(steps),
                JsonList(options.profile_conditions),
                options.roof_threads > 0 ? RoofsJson(options.roof_threads) : "null");
}

}  // namespace report

void SaveTrace(const std::vector<StepProfile>& run, const std::string& path) {
  using report::JsonString;
  io::OutputFile file(path);
  file.Write(R"({"displayTimeUnit":"ns","traceEvents":[)"
             "\n"
             R"({"ph":"M","pid":1,"tid":1,"name":"process_name","args":{"name":"sard"}})");
  for (const StepProfile& step : run) {
    std::vector<std::string> nodes;
    for (const std::string& name : step.nodes) nodes.push_back(JsonString(name));
    // Viewers colour and sum the events by name, so that is the operator's. Times are in µs.
    file.Write(",\n");
    file.Write(Format(R"({{"ph":"X","pid":1,"tid":1,"name":{},"cat":"{}","ts":{:.3f},"dur":{:.3f},)"
                      R"("args":{{{},"nodes":{}}}}})",
                      JsonString(step.op_type), step.tuned ? "tuned" : "reference",
                      step.start_seconds * 1e6, step.seconds * 1e6, report::StepMembers(step),
                      report::JsonList(nodes)));
  }
  file.Write("\n]}\n");
  file.Commit();
}

}  // namespace sard
