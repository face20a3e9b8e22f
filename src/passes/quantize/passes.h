// The passes behind Quantize. They leave unused weights and nodes for the caller to remove.
#pragma once

#include <string>
#include <vector>

#include "passes/quantize/editor.h"
#include "passes/quantize/numerics.h"

namespace sard::passes {

// Which values of the main graph are held in 8 bits, and what calibration must learn.
struct IntegerPlan {
  // Shows the plan a value of a run. Throws if it is not finite.
  void Observe(const std::string& name, const Tensor& value);
  std::vector<std::string> ObservedValues() const;

  // For each value that is held in 8 bits, the one whose range it takes: often itself.
  StringMap<std::string> range_sources;
  StringSet integer_nodes;    // By first output. They read 8-bit values.
  StringSet integer_results;  // Values that exist in 8 bits alone, for every reader.
  StringSet clamps;           // Outputs of Relu and Clip nodes, whose work the range does.

  StringMap<Histogram> histograms;
  StringMap<Moments> conv_inputs;
  StringMap<Moments> product_inputs;
};

IntegerPlan PlanIntegers(Graph& graph, QuantizeJob& job);
// The dynamic, static and 4-bit modes.
void ConvertToIntegers(Graph& graph, const IntegerPlan& plan, QuantizeJob& job);

void ConvertToFloat16(Graph& graph, QuantizeJob& job);

}  // namespace sard::passes
