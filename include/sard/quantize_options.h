// The choices that Quantize, in sard/quantize.h, offers.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sard/limits.h"
#include "sard/registry.h"
#include "sard/value.h"

namespace sard {

enum class QuantizeMode {
  kDynamic,  // 8-bit weights. Each run finds the ranges of the activations.
  kStatic,   // 8-bit weights and activations, as QDQ pairs. The data gives the ranges.
  kInt4,     // 4-bit weights of matrix products, in blocks. Activations stay float.
  kFloat16,  // Half-precision weights, and layers where the data shows that the values fit.
};

// How the static mode picks the range of an activation.
enum class Calibration {
  kLeastError,  // The range whose clipping and rounding give the least squared error.
  kRange,       // From the least value to the greatest.
  kPercentile,  // Holds `percentile` percent of the values, and clips the rest from both ends.
};

struct QuantizeOptions {
  QuantizeMode mode = QuantizeMode::kDynamic;
  // Each call gives typical inputs for a run, or a stack of them, and nothing at the end. They are
  // read once. The static mode needs them. The dynamic and 4-bit modes get closer with them.
  std::function<std::optional<std::map<std::string, Value>>()> data = {};
  int64_t data_size = 0;  // How many items `data` has, if that is known. Only for `progress`.
  Calibration calibration = Calibration::kLeastError;
  double percentile = 99.999;
  int64_t block_size = 32;  // The 4-bit weights that share a scale: 16, 32, 64, 128 or 256.
  // Stores 8-bit weights as int8, not uint8. Some engines are then faster, but saturate on AVX2.
  bool signed_weights = false;
  // Nodes that stay float, by name, by the name of an output, or by operator.
  std::vector<std::string> exclude = {};
  // The error is measured on this many of the first runs of `data`, or else on one random input.
  int64_t measured_runs = 8;
  std::map<std::string, int64_t> dims = {};  // For the random input. Sizes left open are 2.
  // `total` is 0 if it is not known. This may throw, to stop the work.
  std::function<void(std::string_view stage, double done, double total)> progress = {};
  int threads = 0;
  Limits limits = {};
  Registry registry = Registry::Global();
};

}  // namespace sard
