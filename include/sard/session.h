// Running a model: compile it once into a Program, then run it in a Session for each caller.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sard/limits.h"
#include "sard/model.h"
#include "sard/registry.h"

namespace sard {

enum class Backend {
  kCpu,        // Tuned kernels, and the reference ones for the rest.
  kReference,  // Plain kernels on the graph as it is written.
};

enum class Precision { kFp32, kBf16 };

struct ProgramOptions {
  Backend backend = Backend::kCpu;
  Precision precision = Precision::kFp32;
  // 0 means one for each core that the affinity mask and the cgroup's quota allow.
  int threads = 0;
  // The values to compute, which may be intermediates. None means the model's outputs.
  std::vector<std::string> outputs = {};
  // These fix sizes that the model leaves open: by input, and by the name of a dimension.
  std::map<std::string, Shape> input_shapes = {};
  std::map<std::string, int64_t> dims = {};
  // Inputs that each run takes from the run before, such as a key-value cache: for each, the output
  // that it comes from. The session keeps them, and they are not among inputs() and outputs().
  // Each starts as zeros. A size that is left open starts as 0, unless another input has its name.
  std::map<std::string, std::string> state = {};
  // For random operators that have no seed attribute.
  uint64_t seed = 0;
  Limits limits = {};
  Registry registry = Registry::Global();
};

// A compiled model. It never changes, and copies share it, so any number of threads may use it.
// It owns its weights, so nothing that happens to the model's files matters to it.
class SARD_API Program {
 public:
  explicit Program(Model model, ProgramOptions options = {});

  // The inputs that every run needs. An initializer that the model lists as an input may be given
  // too.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  // The type of any value in the main graph, in terms of the inputs' dimensions.
  ValueType TypeOf(std::string_view name) const;
  // For its graph. A large weight that is left only in a changed form can no longer be read.
  const Model& model() const;
  int threads() const;
  // The vector instructions in use, such as "avx2".
  static std::string InstructionSet();

 private:
  friend class Session;
  struct State;
  std::shared_ptr<State> state_;
};

// One step of a run. It stands for several nodes if they were fused. Its seconds, FLOPs and bytes
// are sums over its calls, without those of the steps inside it, so a run's steps add up to the
// run.
struct StepProfile {
  std::string name;
  std::string op_type;
  std::string kernel;              // And its method, such as "Winograd 4x4".
  bool tuned = false;              // False for a reference kernel.
  std::vector<std::string> nodes;  // The first outputs of the model's nodes that it stands for.
  ValueType output_type;
  double start_seconds = 0;  // From the start of the run to its first call.
  double seconds = 0;
  double flops = 0;
  double bytes = 0;  // Of its inputs and outputs.
  // For each loop that it offered to several threads in its first call, the seconds of each task.
  std::vector<std::vector<double>> loops;
  // For a step inside an If, a Loop or a Scan: that step's position in the run, which is an earlier
  // one, and the attribute that holds the subgraph, such as "body".
  std::optional<int> parent;
  std::string subgraph;
  int64_t calls = 1;  // How often it ran.
};

// The memory for running a program. One thread may use a session at a time. It stays usable after
// any error. sard/cancel.h tells how to stop a run.
class SARD_API Session {
 public:
  explicit Session(Program program);
  // With a seed in place of the program's, so that it draws other random numbers than its siblings.
  Session(Program program, uint64_t seed);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Program& program() const;

  // The input stays set, and is read in place by each run. Its shape may differ from the last one.
  void SetInput(std::string_view name, const Value& value);
  void ClearInputs();
  // SetInput gives a state a copy of its value, and ClearInputs leaves it. So does a run that
  // fails.
  Value CopyOfState(std::string_view input) const;
  void ResetState();
  // Keeps the first `length` positions of each state, as if the runs that appended the others had
  // not been. Throws UnsupportedError, and changes nothing, unless runs only ever append to them.
  void TruncateState(int64_t length);
  // Runs will write this output into `buffer`, which must have the output's type and shape.
  void AttachOutput(std::string_view name, Tensor buffer);

  // With the shapes of the run before, this allocates nothing for tuned kernels.
  void Run();
  // Sets exactly these inputs, runs, and returns all outputs.
  std::vector<Value> Run(const std::map<std::string, Value>& inputs);
  // Runs, and times each step. A step is followed by those that ran inside it.
  std::vector<StepProfile> Profile();
  // Frees the memory that runs have taken, and the outputs. Inputs and attached buffers stay set.
  void ReleaseMemory();

  // The reference lasts until the next run. A copy of it lasts for good: a later run reuses the
  // memory only if no copy is left.
  const Value& Output(std::string_view name) const;
  const Value& Output(size_t index) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sard
