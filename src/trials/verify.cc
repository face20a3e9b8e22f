#include "sard/verify.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "ir/graph_walk.h"
#include "passes/edit/editing.h"
#include "trials/batch_comparison.h"
#include "trials/comparison.h"
#include "trials/trial_inputs.h"

namespace sard {
namespace {

using Names = std::vector<std::string>;
using Values = std::vector<Value>;

// A model on a back end.
struct Runner {
  const Model& model;
  Backend backend;
  std::string place;
  const VerifyOptions& options;
  std::optional<Program> program = {};  // For the outputs that were last asked for.
  Names program_outputs = {};

  // Takes from `feeds` the inputs that the model has.
  Values Run(const Feeds& feeds, const Names& outputs) {
    try {
      if (!program || program_outputs != outputs) {
        program.emplace(model, ProgramOptions{.backend = backend,
                                              .threads = options.threads,
                                              .outputs = outputs,
                                              .seed = options.seed,
                                              .limits = options.limits,
                                              .registry = options.registry});
        program_outputs = outputs;
      }
      Feeds inputs;
      for (const ValueInfo& input : model.graph.inputs) {
        if (const auto fed = feeds.find(input.name); fed != feeds.end()) inputs.insert(*fed);
      }
      return Session(*program).Run(inputs);
    } catch (Error& error) {
      error.AddPlace(place);
      throw;
    }
  }
};

StringMap<const Node*> ProducersOf(const Graph& graph) {
  StringMap<const Node*> producers;
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) producers[output] = &node;
  }
  return producers;
}

// The outputs of nodes that lead to these values, in the order in which they are computed.
Names AncestorsOf(const Graph& graph, const Names& values) {
  StringSet needed(values.begin(), values.end());
  const std::vector<size_t> order = ir::TopologicalOrder(graph.nodes).order;
  Names ancestors;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    const Node& node = graph.nodes[*index];
    const size_t before = ancestors.size();
    std::copy_if(node.outputs.rbegin(), node.outputs.rend(), std::back_inserter(ancestors),
                 [&](const std::string& name) { return needed.contains(name); });
    if (ancestors.size() == before) continue;
    ir::ForEachRead(node, [&](const std::string& name) { needed.insert(name); });
  }
  std::reverse(ancestors.begin(), ancestors.end());
  return ancestors;
}

// Makes both 0 at each element that does not count. Only floats are judged in part.
void KeepOnly(Value& a, Value& b, FunctionRef<bool(int64_t index, double x, double y)> counts) {
  if (ValueType::Of(a) != ValueType::Of(b) || !a.is_tensor() || !IsFloat(a.tensor().type())) {
    b = a;
    return;
  }
  std::vector<double> x = a.tensor().ToVector<double>(), y = b.tensor().ToVector<double>();
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (!counts(i, x[i], y[i])) x[i] = y[i] = 0;
  }
  a = Tensor::Of(b.tensor().shape(), x, b.tensor().type());
  b = Tensor::Of(a.tensor().shape(), y, a.tensor().type());
}

class Verifier {
 public:
  // `computed` are the inputs of the second model that are inner values of the first.
  Verifier(Runner first, Runner second, Names outputs, Names computed = {})
      : first_(std::move(first)),
        second_(std::move(second)),
        outputs_(std::move(outputs)),
        computed_(std::move(computed)),
        producers_(ProducersOf(first_.model.graph)) {}

  // `model` is the first, with inputs that suit both.
  Verification Run(const Model& model, const Feeds& usual) {
    const Feeds feeds = Completed(usual);
    const Values expected = first_.Run(feeds, outputs_);
    Verification result = Conclude(Compare(expected, second_.Run(feeds, outputs_)), &feeds);
    for (const Comparison& output : result.outputs) scales_.push_back(output.scale);
    if (!result.agrees) return result;
    ForEachTrial(model, second_.model, usual, first_.options,
                 [&](const Trial& trial) { return result.agrees && Try(trial, result); });
    return result;
  }

  std::optional<Verification> RunBatch(const BatchComparison& batch, const Model& model,
                                       const Feeds& usual) {
    auto comparisons = batch.Compare(
        model, usual, [&](const Feeds& feeds) { return first_.Run(feeds, outputs_); },
        [&](const Feeds& feeds) { return second_.Run(feeds, outputs_); }, first_.options);
    return comparisons ? std::optional(Conclude(*std::move(comparisons), nullptr)) : std::nullopt;
  }

 private:
  Feeds Completed(Feeds feeds) {
    if (computed_.empty()) return feeds;
    const Values values = first_.Run(feeds, computed_);
    for (size_t i = 0; i < computed_.size(); ++i) feeds[computed_[i]] = values[i];
    return feeds;
  }

  // Nothing if the first model refuses the inputs.
  std::optional<Values> Expected(Feeds& feeds) {
    try {
      feeds = Completed(std::move(feeds));
      return first_.Run(feeds, outputs_);
    } catch (const CancelledError&) {
      throw;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Returns whether the first model took the inputs. A difference replaces `result`.
  bool Try(const Trial& trial, Verification& result) {
    Feeds feeds = trial.feeds;
    std::optional<Values> a = Expected(feeds);
    if (!a) return false;
    Values b;
    try {
      b = second_.Run(feeds, outputs_);
    } catch (Error& error) {
      error.AddPlace(trial.description);
      throw;
    }
    Feeds calm = trial.calm;
    const Values before = trial.judge == Trial::Judge::kUnread ? Expected(calm).value_or(*a) : *a;
    const bool is_partial =
        trial.judge == Trial::Judge::kUnread || trial.judge == Trial::Judge::kFinite;
    for (size_t i = 0; is_partial && i < b.size(); ++i) {
      const bool is_comparable = ValueType::Of(before[i]) == ValueType::Of(b[i]);
      KeepOnly((*a)[i], b[i], [&](int64_t index, double x, double y) {
        if (trial.judge == Trial::Judge::kFinite) return std::isfinite(x) && !std::isfinite(y);
        return is_comparable && x == before[i].tensor().At<double>(index);
      });
    }
    std::vector<Comparison> comparisons = Compare(*a, b);
    const auto agrees = [](const Comparison& each) { return each.agrees; };
    if (trial.judge == Trial::Judge::kStable &&
        !std::all_of(comparisons.begin(), comparisons.end(), agrees)) {
      ExcuseRounding(trial.feeds, *a, comparisons);
    }
    if (std::all_of(comparisons.begin(), comparisons.end(), agrees)) return true;
    result = Conclude(std::move(comparisons), is_partial ? nullptr : &feeds);
    result.first_difference->detail += ", " + trial.description;
    for (Comparison& output : result.outputs) {
      if (!output.agrees) output.detail += ", " + trial.description;
    }
    return true;
  }

  // Flat data makes ties, which any rounding may break either way.
  void ExcuseRounding(const Feeds& feeds, const Values& expected,
                      std::vector<Comparison>& comparisons) {
    constexpr double kMargin = 8;
    Feeds nudged = Nudged(feeds, first_.options.seed);
    const std::optional<Values> moved = Expected(nudged);
    for (size_t i = 0; moved && i < comparisons.size(); ++i) {
      comparisons[i].agrees |=
          comparisons[i].error <= kMargin * CompareValues(expected[i], (*moved)[i], 0).error;
    }
  }

  std::vector<Comparison> Compare(const Values& a, const Values& b) const {
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < a.size(); ++i) {
      comparisons.push_back(
          CompareValues(a[i], b[i], first_.options.tolerance, i < scales_.size() ? scales_[i] : 0));
    }
    return comparisons;
  }

  Comparison Named(Comparison comparison, const std::string& name) const {
    comparison.name = name;
    const auto producer = producers_.find(name);
    if (producer != producers_.end()) comparison.node = ir::DescribeNode(*producer->second);
    return comparison;
  }

  // With `feeds`, it looks for the first value that differs.
  Verification Conclude(std::vector<Comparison> comparisons, const Feeds* feeds) {
    Verification result;
    Names failed;
    for (size_t i = 0; i < comparisons.size(); ++i) {
      const Comparison& output =
          result.outputs.emplace_back(Named(std::move(comparisons[i]), outputs_[i]));
      if (output.agrees) continue;
      if (failed.empty()) result.first_difference = output;
      failed.push_back(output.name);
    }
    result.agrees = failed.empty();
    if (result.agrees || !feeds) return result;
    if (std::optional<Comparison> earlier = Trace(*feeds, failed))
      result.first_difference = earlier;
    return result;
  }

  std::optional<Comparison> FirstDifference(const Feeds& feeds, const Names& names) {
    const Values a = first_.Run(feeds, names), b = second_.Run(feeds, names);
    for (size_t i = 0; i < names.size(); ++i) {
      Comparison comparison = CompareValues(a[i], b[i], first_.options.tolerance);
      if (!comparison.agrees) return Named(std::move(comparison), names[i]);
    }
    return std::nullopt;
  }

  std::optional<Comparison> Trace(const Feeds& feeds, const Names& failed) {
    Names suspects = AncestorsOf(first_.model.graph, failed);
    const StringSet shared = ir::DefinedNames(second_.model.graph);
    std::erase_if(suspects, [&](const std::string& name) { return !shared.contains(name); });
    if (suspects.empty()) return std::nullopt;
    std::optional<Comparison> earliest = FirstDifference(feeds, suspects);
    if (earliest) return earliest;
    // Asking for every value kept the cpu back end from fusing, and so hid the fault. A bisection
    // asks for one at a time.
    for (size_t low = 0, high = suspects.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      if (std::optional<Comparison> found = FirstDifference(feeds, {suspects[middle]})) {
        earliest = std::move(found);
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return earliest;
  }

  Runner first_, second_;
  Names outputs_;
  Names computed_;
  StringMap<const Node*> producers_;
  std::vector<double> scales_;  // Of the outputs for the usual inputs. Others may give all zeros.
};

// The first model, with inputs that suit the second too. `computed` gets those inputs of the second
// that are inner values of the first.
Model WithCommonInputs(const Model& first, const Model& second, Names& computed) {
  Model common = first;
  StringMap<size_t> positions;
  for (size_t i = 0; i < first.graph.inputs.size(); ++i) positions[first.graph.inputs[i].name] = i;
  const StringSet defined = ir::DefinedNames(first.graph);
  const StringSet defaults = passes::InitializerNames(second.graph);
  const auto open = [](const Dim& size) { return size.UpperBound() < 0 ? Dim::Unknown() : size; };
  for (const ValueInfo& input : second.graph.inputs) {
    if (defaults.contains(input.name)) continue;
    if (positions.contains(input.name)) {
      ValueType& type = common.graph.inputs[positions[input.name]].type;
      const std::optional<ValueType> both = Merge(type.MapDims(open), input.type.MapDims(open));
      if (!both) {
        Fail<ShapeError>(
            "input {} is {} in the first model and {} in the second, so no value suits both. "
            "Compare models that take the same inputs.",
            Quoted(input.name), type, input.type);
      }
      type = *both;
    } else if (defined.contains(input.name)) {
      computed.push_back(input.name);
    } else {
      Fail<InputError>(
          "the second model has an input {}, but the first has no value of that name. Rename it "
          "with `sard edit`.",
          Quoted(input.name));
    }
  }
  return common;
}

Names Distinct(Names names) {
  StringSet seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

}  // namespace

Verification Verify(const Model& first, const Model& second, const VerifyOptions& options) {
  const StringSet defined = ir::DefinedNames(first.graph);
  Names outputs = Distinct(passes::NamesOf(second.graph.outputs));
  std::erase_if(outputs, [&](const std::string& name) { return !defined.contains(name); });
  if (outputs.empty()) {
    Fail<InputError>(
        "no output of the second model has the name of a value in the first, so there is nothing "
        "to compare. Rename the outputs with `sard edit`.");
  }
  const std::optional<BatchComparison> batch = BatchComparison::Find(first, second, options);
  Names computed;
  const Model common = WithCommonInputs(first, batch ? batch->AtOldSize(second) : second, computed);
  const Feeds usual = DrawInputs(common, options);
  Verifier verifier({first, options.backend, "running the first model", options},
                    {second, options.backend, "running the second model", options}, outputs,
                    computed);
  const std::optional<Verification> of_batch =
      batch && computed.empty() ? verifier.RunBatch(*batch, common, usual) : std::nullopt;
  if (of_batch && (!of_batch->agrees || batch->is_fixed())) return *of_batch;
  if (batch && batch->is_fixed()) WithCommonInputs(first, second, computed);  // Which refuses.
  return verifier.Run(common, usual);
}

Verification Verify(const Model& model, const VerifyOptions& options) {
  return Verifier({model, Backend::kReference, "on the reference back end", options},
                  {model, Backend::kCpu, "on the cpu back end", options},
                  Distinct(passes::NamesOf(model.graph.outputs)))
      .Run(model, DrawInputs(model, options));
}

std::optional<NanSource> FindFirstNan(const Model& model, const VerifyOptions& options) {
  const Feeds feeds = DrawInputs(model, options);
  for (const auto& [name, value] : feeds) {
    if (const auto text = DescribeNans(value)) return NanSource{name, "", *text};
  }
  for (const StoredTensor& weight : model.graph.initializers) {
    if (feeds.contains(weight.name)) continue;
    if (const auto text = DescribeNans(weight.ToTensor())) return NanSource{weight.name, "", *text};
  }
  const Names names = AncestorsOf(model.graph, passes::NamesOf(model.graph.outputs));
  const Values values =
      Runner{model, options.backend, "running the model", options}.Run(feeds, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto text = DescribeNans(values[i])) {
      return NanSource{names[i], ir::DescribeNode(*ProducersOf(model.graph)[names[i]]), *text};
    }
  }
  return std::nullopt;
}

}  // namespace sard
