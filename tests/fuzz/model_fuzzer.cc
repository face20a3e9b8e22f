// Whole models, through the toolkit and both back ends.
//
// An input is an ordinary .onnx file, so `sard print` shows a finding. It carries its own feeds, as
// initializers that are inputs too, and its model_version chooses among the ways to treat it.
#include <algorithm>
#include <optional>

#include "base/format.h"
#include "fuzz/fuzz.h"
#include "fuzz/model_mutator.h"
#include "sard/cancel.h"
#include "sard/check.h"
#include "sard/convert.h"
#include "sard/cost.h"
#include "sard/diff.h"
#include "sard/inline.h"
#include "sard/optimize.h"
#include "sard/random_inputs.h"
#include "sard/session.h"
#include "simd/target.h"

namespace sard::fuzz {
namespace {

using Feeds = std::map<std::string, Value>;
using Outputs = std::optional<std::vector<Value>>;

class Trial {
 public:
  explicit Trial(Model model) : model_(std::move(model)), choices_(model_.model_version) {}

  void Go() {
    const std::vector<simd::Target> targets = simd::SupportedTargets();
    simd::SetActiveTarget(targets[targets.size() - 1 - Choose(targets.size())]);
    TakeFeeds();
    // One job for each input keeps the fuzzer quick, and shows it which job reached new code.
    switch (Choose(8)) {
      case 0:
      case 1:
        RequireAlike(Run(model_, Backend::kReference), Run(model_, Backend::kCpu), "the back ends");
        break;
      case 2: Check(model_, {.limits = limits_}); break;
      case 3:
        Rewrite("inference", [&](Model& model) { InferShapes(model, {.limits = limits_}); });
        break;
      case 4: TryOptimizing(); break;
      case 5: TryConverting(1 + Choose(*Registry::Global().NewestOpset())); break;
      case 6:
        Rewrite("inlining",
                [&](Model& model) { Inline(model, {.operators = true, .limits = limits_}); });
        break;
      default: EstimateCost(model_, {.limits = limits_});
    }
  }

 private:
  int64_t Choose(uint64_t count) {
    return static_cast<int64_t>(std::exchange(choices_, choices_ / count) % count);
  }

  void TryOptimizing() {
    const std::optional<Model> optimized =
        Rewrite("optimising", [&](Model& model) { Optimize(model, {.limits = limits_}); });
    if (optimized) Diff(model_, *optimized);
  }

  void TryConverting(int64_t opset) {
    const std::optional<Model> converted =
        Rewrite("converting", [&](Model& model) { Convert(model, opset, {.limits = limits_}); });
    if (converted) Run(*converted, Backend::kReference);
  }

  void TakeFeeds() {
    Graph& graph = model_.graph;
    const bool keeps_defaults = Choose(8) == 7;
    std::erase_if(graph.initializers, [&](const StoredTensor& tensor) {
      const bool is_input = std::any_of(graph.inputs.begin(), graph.inputs.end(),
                                        [&](const ValueInfo& x) { return x.name == tensor.name; });
      return is_input && Accepts([&] { feeds_[tensor.name] = tensor.ToTensor().Clone(); }) &&
             !keeps_defaults;
    });
    const int64_t size = 1 + Choose(3);
    Accepts([&] {
      feeds_ = RandomInputs(model_, {.default_size = size, .given = feeds_, .limits = limits_});
    });
  }

  Outputs Run(const Model& model, Backend backend) const {
    Outputs outputs;
    Accepts([&] {
      Session session(Program(model, {.backend = backend, .threads = 1, .limits = limits_}));
      // The first run learns the sizes, and the second one uses the arena that they give. The
      // session must stay usable if the first fails.
      Accepts([&] { outputs = session.Run(feeds_); });
      if (backend == Backend::kCpu) session.Run(feeds_);
    });
    return outputs;
  }

  // Elements are not compared, as rounding can grow without bound in an arbitrary graph.
  static void RequireAlike(const Outputs& a, const Outputs& b, std::string_view who) {
    for (size_t i = 0; a && b && i < a->size(); ++i) {
      const ValueType first = ValueType::Of(a->at(i)), second = ValueType::Of(b->at(i));
      Require(first.kind() == second.kind() && first.element_type() == second.element_type() &&
                  first.rank() == second.rank(),
              Format("{} agree on types and ranks", who), Format("{} and {}", first, second));
    }
  }

  std::optional<Model> Rewrite(std::string_view what, FunctionRef<void(Model&)> change) const {
    Model model = model_;
    if (Accepts([&] { change(model); })) return model;
    std::string before;
    Require(!Accepts([&] { before = SerializeModel(model_); }) || SerializeModel(model) == before,
            Format("{} leaves the model as it was if it fails", what));
    return std::nullopt;
  }

  const Limits limits_ = SmallLimits();
  Model model_;
  uint64_t choices_;
  Feeds feeds_;
};

std::optional<Model> Load(const uint8_t* data, size_t size) {
  std::optional<Model> model;
  Accepts(
      [&] { model = LoadModel(Bytes(std::string(data, data + size)), {.limits = SmallLimits()}); });
  return model;
}

// Gives 0, which libFuzzer takes for "try again", if the model does not fit.
size_t Store(const Model& model, uint8_t* data, size_t capacity) {
  std::string bytes;
  if (!Accepts([&] { bytes = SerializeModel(model); }) || bytes.size() > capacity) return 0;
  std::copy(bytes.begin(), bytes.end(), data);
  return bytes.size();
}

}  // namespace
}  // namespace sard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::optional<sard::Model> model = sard::fuzz::Load(data, size);
  if (!model) return -1;  // Keeps it out of the corpus.
  // A model may ask for endless work. The finding is work that cannot be stopped.
  const sard::CancelToken deadline(0.1);
  const sard::CancelScope scope(deadline);
  sard::fuzz::Accepts([&] { sard::fuzz::Trial(*std::move(model)).Go(); });
  // Most changes to a slow model are slow too, so a few in the corpus would take all the time.
  return deadline.cancelled() ? -1 : 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  using namespace sard::fuzz;
  if (seed % 32 == 0) return LLVMFuzzerMutate(data, size, capacity);
  sard::Model model = Load(data, size).value_or(sard::Model());
  Accepts([&] { Mutate(model, seed); });
  return Store(model, data, capacity);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t capacity, unsigned seed) {
  using namespace sard::fuzz;
  // Chains of chains would fill the corpus with long models, which are slow and reach little more.
  constexpr size_t kLongestChain = 3000;
  if (first_size + second_size > kLongestChain) return 0;
  std::optional<sard::Model> model = Load(first, first_size), tail = Load(second, second_size);
  if (!model || !tail) return 0;
  Chain(*model, *std::move(tail), seed);
  return Store(*model, out, capacity);
}
