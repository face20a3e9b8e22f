// Operators that run subgraphs. Their shape rules serve static inference alone: in a run, the
// kernel checks the inputs and makes the outputs.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

// The types that a subgraph declares, which may be unknown in any part.
struct Signature {
  std::vector<ValueType> inputs;
  std::vector<ValueType> outputs;
};

struct If {
  static Schema Describe();
  static If Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

// The body takes the iteration's number, the condition and the carried values. It gives the
// condition, the carried values and an element of each scan output.
struct Loop {
  Signature body;
  int num_carried;
  bool keeps_condition;  // Whether the body surely gives true when it is given true.

  static Schema Describe();
  static Loop Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // The shape of the body's input 0 or 1. Some exporters declare them as lists of one.
  Shape CounterShape(int input) const {
    return body.inputs[input].rank() == 1 ? Shape{1} : Shape{};
  }
};

// The body takes the states and an element of each scan input. It gives the states and an element
// of each scan output.
struct Scan {
  struct Walk {
    int64_t axis;
    bool backward;
  };

  Signature body;
  int num_states;
  // In opset 8, input 0 has the lengths, and all else has a batch axis in front. The walks and the
  // body do not see that axis.
  bool batched;
  std::vector<Walk> inputs;
  std::vector<Walk> outputs;

  static Schema Describe();
  static Scan Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct SequenceMap {
  Signature body;

  static Schema Describe();
  static SequenceMap Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using ControlFlowOps = OpList<If, Loop, Scan, SequenceMap>;

}  // namespace sard::ops
