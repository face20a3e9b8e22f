// What a plan takes for granted about the sizes of its inputs, and each run's check of that.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/inference.h"
#include "sard/value.h"

namespace sard::runtime {

class Assumptions {
 public:
  // The sizes for which a session last asked, and the answer.
  struct Memo {
    std::vector<int64_t> sizes;
    bool held = true;
  };

  // Lets bounds mention this axis of an input of the model.
  void AddAxis(const Dim& symbol, int input, int axis);
  // Takes the bound on, if a run can check it and will usually find that it holds.
  bool Assume(const ops::Bound& bound);
  bool empty() const { return bounds_.empty(); }
  // It allocates nothing while the sizes stay the same.
  bool HoldFor(std::span<const Value> inputs, Memo& memo) const;

 private:
  struct Axis {
    int input;
    int axis;
  };

  std::unordered_map<Dim, Axis, analysis::DimHash> axes_;
  std::unordered_map<Dim, size_t, analysis::DimHash> places_;  // In `read_`, of a symbol.
  std::vector<Axis> read_;
  std::unordered_map<Dim, ops::Bound, analysis::DimHash> bounds_;
};

}  // namespace sard::runtime
