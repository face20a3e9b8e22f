// How far one output has moved, over several runs.
#pragma once

#include <string>

#include "sard/quantize.h"

namespace sard {

class DriftMeter {
 public:
  // Sequences and maps count item by item. A string counts as 1, and as an error of 1 if it
  // differs.
  void Add(const Value& original, const Value& changed);

  OutputDrift Result(const std::string& name) const;
  // Whether a tensor that was finite throughout no longer is.
  bool broke() const { return broke_; }

 private:
  void AddNumbers(const Tensor& original, const Tensor& changed);
  void AddError(double error);

  double energy_ = 0, errors_ = 0, largest_ = 0, scale_ = 0;
  bool broke_ = false;
};

}  // namespace sard
