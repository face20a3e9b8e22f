#include <exception>
#include <mutex>

#include "base/machine.h"
#include "runtime/own_weights.h"
#include "runtime/program_state.h"

namespace sard {
namespace {

int ThreadCount(const ProgramOptions& options) {
  constexpr int kMostThreads = 1024;
  if (options.threads < 0 || options.threads > kMostThreads) {
    Fail<InputError>("threads is {}. Use 1 to {}, or 0 for one on each core.", options.threads,
                     kMostThreads);
  }
  return options.threads > 0 ? options.threads : AvailableCores();
}

}  // namespace

Program::State::State(Model source, ProgramOptions given)
    : options(std::move(given)),
      model(runtime::Prepare(std::move(source), options, written)),
      pool(ThreadCount(options)) {
  if (options.precision == Precision::kBf16 && !cpu::HasBf16()) {
    Fail<UnsupportedError>(
        "the precision bf16 needs a processor with AVX512_BF16, but the instruction set in use is "
        "{}, without it. Use the precision fp32.",
        InstructionSet());
  }
  runtime::AdoptWeights(model);
  if (written) runtime::KeepOnlySmallWeights(*written);
  try {
    usual = runtime::Compile(model, written, options, most_trust, pool);
  } catch (const ShapeError&) {
    const std::exception_ptr first = std::current_exception();
    // The graph may work only where two sizes of one name differ.
    try {
      most_trust = runtime::Trust::kNumbersOnly;
      usual = runtime::Compile(model, written, options, most_trust, pool);
    } catch (const ShapeError&) {
      std::rethrow_exception(first);
    }
  }
  runtime::SettleWeights(model, runtime::TrustCanFail(model.graph, usual), pool);

  const Graph& graph = model.graph;
  one_branch_inputs = runtime::OneBranchInputs(graph);
  defaults.resize(graph.inputs.size());
  for (int i = 0; i < std::ssize(graph.inputs); ++i) input_index[graph.inputs[i].name] = i;
  for (const StoredTensor& tensor : graph.initializers) {
    if (const auto found = input_index.find(tensor.name); found != input_index.end()) {
      defaults[found->second] = &tensor;
    }
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!defaults[i] && !options.state.contains(graph.inputs[i].name))
      inputs.push_back(graph.inputs[i]);
  }
  outputs.assign(graph.outputs.begin(), graph.outputs.end() - std::ssize(options.state));
  for (size_t i = 0; i < outputs.size(); ++i) {
    // The declared type may be stale, so it only fills in what inference could not tell.
    const ValueType& inferred = InferredOutput(i);
    outputs[i].type =
        inferred.has_rank() ? inferred : Merge(inferred, outputs[i].type).value_or(inferred);
  }
}

const runtime::Compiled& Program::State::PlanFor(runtime::Trust trust) {
  if (trust == most_trust) return usual;
  mutex.LockUnlessCancelled();
  const std::lock_guard lock(mutex, std::adopt_lock);
  runtime::Compiled& compiled = others[static_cast<int>(trust)];
  if (!compiled.plan)
    compiled = runtime::Compile(model, written, options, trust, pool, usual.forms);
  return compiled;
}

Program::Program(Model model, ProgramOptions options)
    : state_(std::make_shared<State>(std::move(model), std::move(options))) {}

const std::vector<ValueInfo>& Program::inputs() const { return state_->inputs; }
const std::vector<ValueInfo>& Program::outputs() const { return state_->outputs; }
const Model& Program::model() const { return state_->model; }
int Program::threads() const { return state_->pool.threads(); }
std::string Program::InstructionSet() { return cpu::InstructionSet(); }

ValueType Program::TypeOf(std::string_view name) const {
  const std::lock_guard lock(state_->mutex);
  StringMap<ValueType>& types = state_->types;
  if (types.empty()) types = runtime::InferTypes(state_->model, state_->options);
  if (const auto found = types.find(name); found != types.end()) return found->second;
  std::vector<std::string> known;
  for (const auto& [other, type] : types) known.push_back(other);
  Fail<InputError>("the model has no value {}.{} `sard print` shows them all.", Quoted(name),
                   DidYouMean(name, known));
}

}  // namespace sard
