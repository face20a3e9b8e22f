// The two limits on a step's speed, as sard's own kernels reach them on this machine.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/machine.h"
#include "sard/report.h"
#include "sard/text.h"

namespace sard {
namespace {

// On a busy machine, one of many short runs is undisturbed more often than one of a few long ones.
constexpr int64_t kRowsForEachThread = 192, kProductSide = 512;
constexpr double kLeastSumBytes = 96e3, kMostSumBytes = 200e6;  // The most is past most caches.

bool MultipliesBytes(const StepProfile& step) { return step.op_type.starts_with("Int8"); }

// The best time of a graph. Its input "w" becomes a weight, which kernels pack in advance.
double BestSeconds(const std::string& graph, const ProgramOptions& options) {
  constexpr int kLeastRuns = 5, kMostRuns = 200;
  constexpr double kEnoughSeconds = 0.2;
  auto model = ParseText<Model>("<ir_version: 8, opset_import: [\"\": 17]> roof " + graph);
  std::map<std::string, Value> inputs;
  for (const ValueInfo& input : model.graph.inputs) {
    Tensor tensor(input.type.element_type(), input.type.shape().value_or(Shape()));
    // An ordinary number in each type. Untouched pages would all share one.
    std::fill_n(tensor.bytes(), tensor.byte_size(), std::byte{0x3f});
    inputs[input.name] = tensor;
  }
  if (const auto weight = inputs.extract("w")) {
    model.graph.initializers.emplace_back(weight.mapped().tensor(), "w");
    model.graph.inputs.pop_back();
  }
  Session session(Program(
      std::move(model),
      {.precision = options.precision, .threads = options.threads, .limits = options.limits}));
  for (const auto& [name, value] : inputs) session.SetInput(name, value);
  double best = INFINITY, spent = 0;
  for (int run = 0; run < kLeastRuns || (run < kMostRuns && spent < kEnoughSeconds); ++run) {
    double seconds = 0;
    for (const StepProfile& step : session.Profile()) seconds += step.seconds;
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

// The sum moves as much as the run does, so a model that stays in a cache gets that cache's roof.
double BytesPerSecond(const std::vector<StepProfile>& run, const ProgramOptions& options) {
  constexpr double kBytesForEachElement = 3 * sizeof(float);
  double moved = 0;
  for (const StepProfile& step : run) moved += step.bytes / std::max<double>(step.calls, 1);
  const double size =
      std::floor(std::clamp(moved, kLeastSumBytes, kMostSumBytes) / kBytesForEachElement);
  const std::string sum =
      Format("(float[{0:.0f}] a, float[{0:.0f}] b) => (c) {{ c = Add(a, b) }}", size);
  return size * kBytesForEachElement / BestSeconds(sum, options);
}

double FlopsPerSecond(bool in_int8, const ProgramOptions& options) {
  const int64_t rows =
      kRowsForEachThread * (options.threads > 0 ? options.threads : AvailableCores());
  const std::string product =
      in_int8 ? Format(
                    "(uint8[{0},{1}] a, int8[{1},{1}] w) => (c) "
                    "<float s = {{0.01}}, uint8 za = {{0}}, int8 zw = {{0}}> {{ "
                    "x = DequantizeLinear(a, s, za) y = DequantizeLinear(w, s, zw) "
                    "c = MatMul(x, y) }}",
                    rows, kProductSide)
              : Format("(float[{0},{1}] a, float[{1},{1}] w) => (c) {{ c = MatMul(a, w) }}", rows,
                       kProductSide);
  return 2.0 * rows * kProductSide * kProductSide / BestSeconds(product, options);
}

}  // namespace

Roofs MeasureRoofs(const std::vector<StepProfile>& run, const ProgramOptions& options) {
  Roofs roofs = {.bytes = BytesPerSecond(run, options), .flops = FlopsPerSecond(false, options)};
  if (std::any_of(run.begin(), run.end(), MultipliesBytes)) {
    roofs.int8_flops = FlopsPerSecond(true, options);
  }
  return roofs;
}

double RoofShare(std::span<const StepProfile> steps, const Roofs& roofs) {
  double least = 0, taken = 0;
  for (const StepProfile& step : steps) {
    const double flops = std::max(roofs.flops, MultipliesBytes(step) ? roofs.int8_flops : 0);
    least += std::min(step.seconds, std::max(step.flops / flops, step.bytes / roofs.bytes));
    taken += step.seconds;
  }
  return least > 0 ? least / taken : NAN;
}

}  // namespace sard
