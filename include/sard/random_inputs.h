// Made-up inputs, for timing a model or comparing two.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/value.h"

namespace sard {

struct RandomInputOptions {
  uint64_t seed = 0;
  // Sizes by the name of a dimension. Those left open get `default_size`.
  std::map<std::string, int64_t> dims = {};
  int64_t default_size = 1;
  // Inputs to keep. The others are sized to match them.
  std::map<std::string, Value> given = {};
  Limits limits = {};
};

// A value for each input that has no initializer. The same seed gives the same values everywhere.
// Floats lie between -1 and 1. Indices stay within the table that they look up, masks are all
// ones, and positions count up along the last axis.
SARD_API std::map<std::string, Value> RandomInputs(const Model& model,
                                                   const RandomInputOptions& options = {});

}  // namespace sard
