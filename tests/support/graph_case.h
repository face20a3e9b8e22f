// A small model written in ONNX's text syntax, with random inputs and weights.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "sard/session.h"
#include "support/tensors.h"

namespace sard::test {

using Shapes = std::map<std::string, Shape>;

struct GraphCase {
  // `nodes` make the output y, at opset 23.
  GraphCase(const std::string& nodes, const Shapes& input_shapes, const Shapes& weight_shapes = {});

  std::vector<Value> Run(const ProgramOptions& options) const;
  // The model as a file gives it, with its weights not yet read.
  Model FromFile() const;
  // The op_type of each step on the cpu back end that is no view. A reference kernel's ends in "*".
  std::vector<std::string> Steps() const;
  // Holds cpu to the reference on each instruction set, and to the same bits on more threads.
  void ExpectMatchesReference(double tolerance = 2e-5) const;
  // The same, and that no step falls back to a reference kernel.
  void ExpectTunedMatchesReference(double tolerance = 2e-5) const;

  std::string text;
  Model model;
  std::map<std::string, Value> inputs;
};

void ExpectSameBits(const std::vector<Value>& a, const std::vector<Value>& b);

// Calls `test` with each instruction set that this processor has, or the one that SARD_ISA names.
void ForEachTarget(FunctionRef<void()> test);

}  // namespace sard::test
