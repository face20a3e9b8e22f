// The passes behind Quantize. They leave unused weights and nodes for the caller to remove.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "passes/quantize/layers.h"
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

// These two bring layers into the form that the integer modes take, and keep the answers.
void WidenLayers(Graph& graph, QuantizeJob& job);
void SplitGemms(Graph& graph, QuantizeJob& job);

// The first inputs, which the node would read in 8 bits. None if engines have no such form of it.
std::span<const std::string> CarriedInputs(const Node& node);
IntegerPlan PlanIntegers(Graph& graph, QuantizeJob& job);
// The dynamic, static and 4-bit modes.
void ConvertToIntegers(Graph& graph, const IntegerPlan& plan, QuantizeJob& job);
bool IsRecurrent(const Node& node);
// If the node is a recurrent layer, this adds what it is to read in place of its weights.
void QuantizeRecurrentWeights(LayerEditor& editor, QuantizeJob& job, Node& node);

// The values of the main graph that could be held in float16, and how large the data makes them.
struct HalfPlan {
  void Observe(const std::string& probe, const Tensor& magnitude);
  std::vector<std::string> ObservedValues() const;
  // False for a value that was not observed.
  bool Fits(const std::string& name) const;

  StringMap<std::string> probed;  // By the value that gives its largest magnitude.
  StringMap<float> largest;
};

// Adds the probes to the graph. A run then need not keep every value until its end.
HalfPlan PlanHalves(Graph& graph, QuantizeJob& job);
void ConvertToFloat16(Graph& graph, const HalfPlan& plan, QuantizeJob& job);

}  // namespace sard::passes
