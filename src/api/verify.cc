#include "sard/verify.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "ir/graph_walk.h"
#include "passes/edit/editing.h"
#include "sard/random_inputs.h"

namespace sard {
namespace {

using Values = std::map<std::string, Value>;
using Names = std::vector<std::string>;

// At size 1, broadcasting and reshaping hide many mistakes.
constexpr int64_t kDefaultSize = 2;

double ToleranceFor(ElementType type, double wanted) {
  if (!IsFloat(type)) return 0;
  if (type == kFloat16) return std::max(wanted, 0x4p-10);
  return type == kBFloat16 ? std::max(wanted, 0x4p-7) : wanted;
}

// A complex number is seen as its two parts, on one more axis.
Tensor RealParts(Tensor tensor) {
  if (tensor.type() != kComplex64 && tensor.type() != kComplex128) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return Tensor::View(tensor.type() == kComplex64 ? kFloat32 : kFloat64, shape, tensor.bytes(),
                      tensor.owner());
}

std::string Position(const Shape& shape, int64_t flat) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; flat /= shape[axis--]) {
    index[axis] = flat % shape[axis];
  }
  return ToString(index);
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  if (tensor.type() == kString) return Quoted(tensor.At<std::string>(index));
  if (tensor.type() == kUInt64) return Format("{}", tensor.At<uint64_t>(index));
  if (!IsFloat(tensor.type())) return Format("{}", tensor.At<int64_t>(index));
  return Format("{:.9g}", tensor.At<double>(index));
}

Comparison Unlike(const std::string& first, const std::string& second) {
  return {.name = {},
          .node = {},
          .agrees = false,
          .error = INFINITY,
          .scale = 0,
          .detail = Format("{} against {}", first, second)};
}

double Gap(const Tensor& a, const Tensor& b, int64_t i) {
  if (a.type() == kString) return a.At<std::string>(i) == b.At<std::string>(i) ? 0 : INFINITY;
  const double x = a.At<double>(i), y = b.At<double>(i);
  if (!IsFloat(a.type())) {  // Doubles cannot tell all large integers apart.
    return a.At<int64_t>(i) == b.At<int64_t>(i) ? 0 : std::max(std::abs(x - y), 1.0);
  }
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isnan(x - y) ? INFINITY : std::abs(x - y);
}

Comparison CompareTensors(const Tensor& first, const Tensor& second, double tolerance) {
  if (first.type() != second.type() || first.shape() != second.shape()) {
    return Unlike(ToString(ValueType::Of(first)), ToString(ValueType::Of(second)));
  }
  const Tensor a = RealParts(first), b = RealParts(second);
  Comparison result;
  int64_t worst = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double size = a.type() == kString ? 0 : std::abs(a.At<double>(i));
    if (std::isfinite(size)) result.scale = std::max(result.scale, size);
    if (const double gap = Gap(a, b, i); gap > result.error) {
      result.error = gap;
      worst = i;
    }
  }
  result.agrees = result.error <= ToleranceFor(a.type(), tolerance) * result.scale;
  if (result.error > 0) {
    result.detail = Format("at {}, {} against {}", Position(a.shape(), worst),
                           ElementText(a, worst), ElementText(b, worst));
  }
  return result;
}

Comparison CompareValues(const Value& a, const Value& b, double tolerance) {
  if (a.kind() != b.kind()) return Unlike("a " + ToString(a.kind()), "a " + ToString(b.kind()));
  if (a.is_tensor()) return CompareTensors(a.tensor(), b.tensor(), tolerance);
  if (a.items().size() != b.items().size()) {
    return Unlike(Format("{} items", a.items().size()), Format("{}", b.items().size()));
  }
  if (a.kind() == ValueKind::kMap && !Identical(a.keys(), b.keys())) {
    return Unlike("one set of keys", "another");
  }
  Comparison worst;
  for (size_t i = 0; i < a.items().size() && worst.agrees; ++i) {
    Comparison item = CompareValues(a.items()[i], b.items()[i], tolerance);
    if (!item.detail.empty()) item.detail = Format("in item {}, {}", i, item.detail);
    if (!item.agrees || item.error >= worst.error) worst = std::move(item);
  }
  return worst;
}

// A model on a back end.
struct Runner {
  const Model& model;
  Backend backend;
  std::string place;
  const VerifyOptions& options;

  // Takes from `feeds` the inputs that the model has.
  std::vector<Value> Run(const Values& feeds, const Names& outputs) const {
    try {
      Session session(Program(model, {.backend = backend,
                                      .threads = options.threads,
                                      .outputs = outputs,
                                      .seed = options.seed,
                                      .limits = options.limits,
                                      .registry = options.registry}));
      Values inputs;
      for (const ValueInfo& input : model.graph.inputs) {
        if (const auto fed = feeds.find(input.name); fed != feeds.end()) inputs.insert(*fed);
      }
      return session.Run(inputs);
    } catch (Error& error) {
      error.AddPlace(place);
      throw;
    }
  }
};

Values DrawInputs(const Model& model, const VerifyOptions& options) {
  if (!(options.tolerance >= 0)) {
    Fail<InputError>("the tolerance is {}. Use 0 or more, such as 1e-4.", options.tolerance);
  }
  return RandomInputs(model, {.seed = options.seed,
                              .dims = options.dims,
                              .default_size = kDefaultSize,
                              .given = options.inputs,
                              .limits = options.limits});
}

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

class Verifier {
 public:
  Verifier(Runner first, Runner second, Values feeds)
      : first_(std::move(first)),
        second_(std::move(second)),
        feeds_(std::move(feeds)),
        producers_(ProducersOf(first_.model.graph)) {}

  Verification Run(const Names& outputs) const {
    Verification result{.outputs = Compare(outputs)};
    Names failed;
    for (const Comparison& output : result.outputs) {
      if (output.agrees) continue;
      if (failed.empty()) result.first_difference = output;
      failed.push_back(output.name);
    }
    result.agrees = failed.empty();
    if (result.agrees) return result;
    if (std::optional<Comparison> earlier = Trace(failed)) result.first_difference = earlier;
    return result;
  }

 private:
  std::vector<Comparison> Compare(const Names& names) const {
    const std::vector<Value> a = first_.Run(feeds_, names), b = second_.Run(feeds_, names);
    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < names.size(); ++i) {
      Comparison& made =
          comparisons.emplace_back(CompareValues(a[i], b[i], first_.options.tolerance));
      made.name = names[i];
      const auto producer = producers_.find(names[i]);
      if (producer != producers_.end()) made.node = ir::DescribeNode(*producer->second);
    }
    return comparisons;
  }

  std::optional<Comparison> Trace(const Names& failed) const {
    Names suspects = AncestorsOf(first_.model.graph, failed);
    const StringSet shared = passes::DefinedNames(second_.model.graph);
    std::erase_if(suspects, [&](const std::string& name) { return !shared.contains(name); });
    if (suspects.empty()) return std::nullopt;
    for (const Comparison& comparison : Compare(suspects)) {
      if (!comparison.agrees) return comparison;
    }
    // Asking for every value kept the cpu back end from fusing, and so hid the fault. A bisection
    // asks for one at a time.
    std::optional<Comparison> earliest;
    for (size_t low = 0, high = suspects.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      if (Comparison comparison = Compare({suspects[middle]})[0]; comparison.agrees) {
        low = middle + 1;
      } else {
        earliest = std::move(comparison);
        high = middle;
      }
    }
    return earliest;
  }

  Runner first_, second_;
  Values feeds_;
  StringMap<const Node*> producers_;
};

// The first model, with inputs that suit the second too. `computed` gets those inputs of the second
// that are inner values of the first.
Model WithCommonInputs(const Model& first, const Model& second, Names& computed) {
  Model common = first;
  StringMap<size_t> positions;
  for (size_t i = 0; i < first.graph.inputs.size(); ++i) positions[first.graph.inputs[i].name] = i;
  const StringSet defined = passes::DefinedNames(first.graph);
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

std::optional<std::string> DescribeNans(const Value& value) {
  if (!value.is_tensor()) {
    for (size_t i = 0; i < value.items().size(); ++i) {
      if (const auto text = DescribeNans(value.items()[i]))
        return Format("in item {}, {}", i, *text);
    }
    return std::nullopt;
  }
  const Tensor tensor = RealParts(value.tensor());
  int64_t count = 0, first = 0;
  for (int64_t i = 0; IsFloat(tensor.type()) && i < tensor.size(); ++i) {
    if (std::isnan(tensor.At<double>(i)) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  return Format("{} of {} elements are NaN, the first at {}", count, tensor.size(),
                Position(tensor.shape(), first));
}

Names Distinct(Names names) {
  StringSet seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

}  // namespace

Verification Verify(const Model& first, const Model& second, const VerifyOptions& options) {
  const StringSet defined = passes::DefinedNames(first.graph);
  Names outputs = Distinct(passes::NamesOf(second.graph.outputs));
  std::erase_if(outputs, [&](const std::string& name) { return !defined.contains(name); });
  if (outputs.empty()) {
    Fail<InputError>(
        "no output of the second model has the name of a value in the first, so there is nothing "
        "to compare. Rename the outputs with `sard edit`.");
  }
  Names computed;
  Values feeds = DrawInputs(WithCommonInputs(first, second, computed), options);
  const Runner runner{first, options.backend, "running the first model", options};
  if (!computed.empty()) {
    const std::vector<Value> values = runner.Run(feeds, computed);
    for (size_t i = 0; i < computed.size(); ++i) feeds[computed[i]] = values[i];
  }
  return Verifier(runner, {second, options.backend, "running the second model", options},
                  std::move(feeds))
      .Run(outputs);
}

Verification Verify(const Model& model, const VerifyOptions& options) {
  return Verifier({model, Backend::kReference, "on the reference back end", options},
                  {model, Backend::kCpu, "on the cpu back end", options},
                  DrawInputs(model, options))
      .Run(Distinct(passes::NamesOf(model.graph.outputs)));
}

std::optional<NanSource> FindFirstNan(const Model& model, const VerifyOptions& options) {
  const Values feeds = DrawInputs(model, options);
  for (const auto& [name, value] : feeds) {
    if (const auto text = DescribeNans(value)) return NanSource{name, "", *text};
  }
  for (const StoredTensor& weight : model.graph.initializers) {
    if (feeds.contains(weight.name)) continue;
    if (const auto text = DescribeNans(weight.ToTensor())) return NanSource{weight.name, "", *text};
  }
  const Names names = AncestorsOf(model.graph, passes::NamesOf(model.graph.outputs));
  const std::vector<Value> values =
      Runner{model, options.backend, "running the model", options}.Run(feeds, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto text = DescribeNans(values[i])) {
      return NanSource{names[i], ir::DescribeNode(*ProducersOf(model.graph)[names[i]]), *text};
    }
  }
  return std::nullopt;
}

}  // namespace sard
