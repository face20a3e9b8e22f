// Storing and computing a model in fewer bits, with standard operators alone.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sard/optimize.h"
#include "sard/quantize_options.h"

namespace sard {

// How far an output has moved. The errors are infinite if its shape changed or a NaN appeared.
// Sequences and maps count item by item, and a string that differs counts as an error of 1 in 1.
struct OutputDrift {
  std::string name;
  double relative_error = 0;  // The norm of the difference, over the norm of the original.
  double largest_error = 0;
  double scale = 0;  // The largest finite magnitude in the original.
};

struct QuantizeReport {
  ModelSize before;
  ModelSize after;
  std::map<std::string, int64_t> quantized;  // The nodes whose weights shrank, by operator.
  int64_t calibration_runs = 0;
  int64_t measured_runs = 0;
  std::vector<OutputDrift> outputs;
  std::string unmeasured;  // Why the original did not run on a random input, if so.
};

// Inlines and optimises the model, raises its opset if the mode needs that, and quantises its float
// weights. Inputs and outputs keep their types, but weights that were listed as inputs no longer
// are. Throws if there is nothing to quantise, or if a finite output would no longer be. If it
// throws, the model is unchanged.
SARD_API QuantizeReport Quantize(Model& model, const QuantizeOptions& options = {});

}  // namespace sard
