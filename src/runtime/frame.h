#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernel/streaming_route.h"
#include "kernel/subgraph_types.h"
#include "runtime/arena.h"
#include "runtime/plan.h"
#include "runtime/profiler.h"
#include "runtime/source.h"
#include "runtime/wave.h"
#include "runtime/workspace.h"

namespace sard::runtime {

// One session's values for one plan, and the loop that computes them. A step's shape rule is run
// again only when the shape of an input, or an element that the rule read, has changed.
class Frame final : public StepContext, public kernel::SubgraphTypes {
 public:
  // `outer` is the frame of the graph around a subgraph.
  Frame(const Plan& plan, const Source& source, Workspace& workspace, const Frame* outer = nullptr);
  ~Frame() override;

  // The value must stay alive and unchanged during the run.
  void SetInput(int index, const Value& value) { Feed(plan_.inputs[index], value); }
  const Value& InputAt(int index) const { return values_[plan_.inputs[index]]; }
  // If the output fits `buffer` exactly, it is computed there. Null takes that back.
  void Attach(int output, Tensor* buffer) { attached_[output] = buffer; }
  void Run(Profiler* profiler = nullptr);

  // After a run. The result may share memory with an input or a constant, unless IsFresh.
  const Value& Result(int output) const { return ValueAt(plan_.outputs[output]); }
  bool IsFresh(int output) const;
  // Lets go of the inputs and the results, once those have been taken.
  void EndRun();

 private:
  struct StepState {
    bool stale = true;
    std::shared_ptr<const kernel::Route> route;         // Null if there is nothing to compute.
    const kernel::StreamingRoute* streaming = nullptr;  // The route, if it is one.
    size_t first_input = 0;                             // In `input_values_`.
    size_t first_output = 0;                            // In `output_values_`.
    Wave::Habits habits;
    std::vector<int> inputs_read;                       // By the shape rule, for their elements.
    std::vector<std::pair<int, Tensor>> elements_read;  // Of those that are not constant.
    std::vector<std::unique_ptr<Frame>> subframes;
  };
  struct SlotState {
    ElementType type = kUndefined;
    bool sized_by_rule = false;
    bool written = false;
    bool has_new_text = false;
  };

  const Value& ValueAt(int slot) const;
  void Feed(int slot, const Value& value);
  void Drop(int slot);
  bool IsInOwnMemory(int slot) const;
  void MarkReadersStale(int slot);
  void Select(int index);
  bool ElementsChanged() const;
  void InferShapes();
  bool SuitsTwinsShapes() const;
  void CopyTwinsShapes();
  void ApplyShapeRule();
  void SetShape(int slot, const Shape& shape);
  void GiveMemory(int slot);
  void RunStep();
  void FetchWeightsAfter(int index);
  // From the main graph to this one. The facts are gathered only if `with_facts`.
  std::vector<Position> Positions(bool with_facts) const;
  StringMap<analysis::Fact> FactsSoFar() const;
  std::string PlaceOfStep() const;
  // Adds the place to the step's error, or throws one that is in the user's terms.
  void Blame(Error& error) const;
  StepWork WorkOfStep() const;

  Tensor& AllocateOutput(int index, const Shape& shape) override;
  void SetOutput(int index, const Value& value) override;
  std::vector<Value> RunSubgraph(std::string_view attribute,
                                 std::span<const Value> inputs) override;
  std::vector<ValueType> InferSubgraph(std::string_view attribute,
                                       const std::vector<ValueType>& inputs) const override;
  void CheckMemory(int64_t bytes) const override { workspace_.CheckMemory(bytes); }
  uint64_t Seed() override { return workspace_.NextSeed(); }
  std::byte* Scratch(size_t bytes) override {
    return workspace_.Scratch(static_cast<int64_t>(bytes));
  }
  ThreadPool& pool() override { return workspace_.pool(); }

  const Plan& plan_;
  const Source& source_;
  Workspace& workspace_;
  const Frame* outer_;
  Arena arena_;
  std::vector<Value> values_;
  std::vector<SlotState> slots_;
  std::vector<StepState> steps_;
  std::vector<const Value*> input_values_;
  std::vector<Value*> output_values_;
  std::vector<Tensor*> attached_;
  Wave wave_;
  bool inputs_changed_ = true;
  Profiler* profiler_ = nullptr;  // That of the current run, if any.
  // The step that is running.
  const Step* step_ = nullptr;
  StepState* state_ = nullptr;
  const Subplan* subplan_ = nullptr;  // The one that it has entered last.
};

// Ends the frame's run when it goes out of scope, by an exception too.
struct RunScope {
  Frame& frame;
  ~RunScope() { frame.EndRun(); }
};

}  // namespace sard::runtime
