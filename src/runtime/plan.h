// A graph made ready to run: its steps in order, each with its kernel, and the lives of its
// buffers. A plan never changes, so sessions share it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/inference.h"
#include "kernel/kernel.h"

namespace sard::runtime {

inline constexpr int kNone = -1;

// The place of one value.
struct Slot {
  std::string name;
  ValueType type;      // As far as it is known before a run.
  Value constant;      // Of unknown kind unless the value is a constant.
  int buffer = kNone;  // None for an input, a constant, or a view of one.
  std::vector<int> readers;
  // The output of a Concat inside which it is computed, and how many bytes from the start.
  int whole = kNone;
  int64_t offset = 0;

  bool is_constant() const { return constant.is_tensor(); }
};

// Memory for a computed tensor, for its views, and for the results that are written over it.
struct Buffer {
  int first_step;
  int last_step;
  Dim bytes;           // In terms of the inputs' dimensions. Only a forecast.
  int output = kNone;  // The graph output that leaves in it. Such a buffer is not in the arena.
  // Of a cache that grows in place: the axis that is the outermost in memory.
  int cache_axis = kNone;
  bool private_memory;  // Whether nothing outside the frame can come to share it.
};

struct Plan;
struct Source;

struct Subplan {
  std::string attribute;
  std::unique_ptr<const Plan> plan;
  std::vector<int> captures;  // Slots of the outer plan, one for each of `plan->captures`.
};

struct Step {
  const Subplan& SubplanOf(std::string_view attribute) const;

  Node node;
  std::shared_ptr<const ops::Operator> op;
  std::unique_ptr<const kernel::Kernel> kernel;
  bool tuned = false;
  bool is_view = false;
  bool is_cut = false;      // A view whose outputs are parts of its input.
  bool is_joined = false;   // A Concat whose inputs are computed inside its output.
  std::vector<int> inputs;  // Slots, or kNone where the node leaves one out.
  std::vector<int> outputs;
  std::vector<Subplan> subplans;
  int wave_end = kNone;  // The last step of its wave, if it is in one.
  // An earlier step with the same shape rule, whose result may serve this one too.
  int twin = kNone;
  // What is no longer needed after this step.
  std::vector<int> ended_slots;
  std::vector<int> ended_buffers;
};

struct Plan {
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;  // In order of their first steps.
  std::vector<int> inputs;
  std::vector<int> captures;  // Values of outer graphs.
  std::vector<int> outputs;
  // For each output, the one of `inputs` whose memory it may be computed in, or kNone.
  std::vector<int> updated_inputs;
};

// The graph is sorted, and calls no functions. With `tuned`, a tuned kernel is chosen where there
// is one.
std::unique_ptr<const Plan> BuildPlan(Graph graph, const analysis::Environment& environment,
                                      const Source& source, bool tuned, ThreadPool& pool,
                                      kernel::PackedForms& forms);

}  // namespace sard::runtime
