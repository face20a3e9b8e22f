// Choosing the activations to quantise. A convolution runs in integers only if its result is
// quantised, so 8 bits are carried from one to the next. A matrix product can give floats, so the
// rest of a transformer, which 8 bits would ruin, stays as it is.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "passes/quantize/passes.h"

namespace sard::passes {
namespace {

using Kind = WeightedLayer::Kind;

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::any_of(op_types.begin(), op_types.end(),
                     [&](std::string_view op_type) { return IsStandard(node, op_type); });
}

// Its result has only elements of its first input, and so keeps that one's range.
bool OnlyMoves(const Node& node) {
  if (IsStandard(node, "Resize")) {
    const Attribute* mode = node.FindAttribute("mode");
    return (!mode || mode->strings == std::vector<std::string>{"nearest"}) &&
           !node.FindAttribute("extrapolation_value");
  }
  return node.outputs.size() == 1 &&
         IsOneOf(node, {"MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"});
}

// Whether quantising to a range within its results does all that the node does.
bool IsClamp(const LayerEditor& editor, const Node& node) {
  if (!IsStandard(node, "Clip")) return IsStandard(node, "Relu");
  const auto bound = [&](size_t input) {
    const StoredTensor* constant =
        node.HasInput(input) ? editor.Constant(node.inputs[input]) : nullptr;
    return constant ? constant->ToTensor().At<float>(0) : NAN;
  };
  return bound(1) == 0 && (!node.HasInput(2) || bound(2) >= 1);
}

// The values from which a layer's input can be reached without leaving 8 bits.
StringSet ValuesOnTheWay(const LayerEditor& editor, const IntegerPlan& plan) {
  StringSet values;
  for (const auto& [value, source] : plan.range_sources) values.insert(value);
  const auto& nodes = editor.index().nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!node->HasOutput(0) || !values.contains(node->outputs[0])) continue;
    if (IsClamp(editor, *node)) values.insert(node->inputs[0]);
    for (const std::string& input : CarriedInputs(*node)) values.insert(input);
  }
  return values;
}

void QuantizeResult(const LayerEditor& editor, const QuantizeJob& job, const Node& node,
                    IntegerPlan& plan) {
  std::string result = node.outputs[0];
  plan.integer_nodes.insert(result);
  const Node* reader = OnlyMoves(node) ? nullptr : editor.Find(result).OnlyReader();
  if (reader && IsClamp(editor, *reader) && !job.Excludes(*reader)) {
    result = reader->outputs[0];
    if (!editor.Find(result).is_output) plan.clamps.insert(result);
  }
  if (editor.Find(result).is_output) return;
  plan.integer_results.insert(result);
  std::string source = OnlyMoves(node) ? plan.range_sources.at(node.inputs[0]) : result;
  plan.range_sources[result] = std::move(source);
}

void PlanActivations(const LayerEditor& editor, const QuantizeJob& job, IntegerPlan& plan) {
  const StringSet on_the_way = ValuesOnTheWay(editor, plan);
  const auto is_quantized = [&](const std::string& value) {
    return plan.range_sources.contains(value);
  };
  const auto is_result = [&](const std::string& value) {
    return plan.integer_results.contains(value);
  };
  for (const Node& node : editor.index().nodes()) {
    const std::span<const std::string> inputs = CarriedInputs(node);
    const bool is_conv = IsStandard(node, "Conv") && plan.integer_nodes.contains(node.outputs[0]);
    const bool carries = std::any_of(inputs.begin(), inputs.end(), is_result) &&
                         std::all_of(inputs.begin(), inputs.end(), is_quantized) &&
                         on_the_way.contains(node.outputs[0]) && !job.Excludes(node);
    if (is_conv || carries) QuantizeResult(editor, job, node, plan);
  }
  for (const auto& [value, source] : plan.range_sources) plan.histograms[source];
}

}  // namespace

std::span<const std::string> CarriedInputs(const Node& node) {
  if (OnlyMoves(node)) return std::span(node.inputs).first(1);
  if (!IsOneOf(node, {"Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "Sigmoid",
                      "LeakyRelu"})) {
    return {};
  }
  return node.inputs;
}

void IntegerPlan::Observe(const std::string& name, const Tensor& value) {
  const auto histogram = histograms.find(name);
  const bool is_finite = histogram == histograms.end()
                             ? std::isfinite(LargestMagnitude(FloatsOf(value)))
                             : histogram->second.Add(FloatsOf(value));
  if (!is_finite) {
    Fail<RunError>(
        "value {} holds an infinity or a NaN, so it has no range. Check the data, or exclude the "
        "nodes that read the value.",
        Quoted(name));
  }
  if (conv_inputs.contains(name)) conv_inputs[name].Add(value, 1);
  if (product_inputs.contains(name)) product_inputs[name].Add(value, value.rank() - 1);
}

std::vector<std::string> IntegerPlan::ObservedValues() const {
  StringSet names;
  for (const auto& entry : histograms) names.insert(entry.first);
  for (const auto& entry : conv_inputs) names.insert(entry.first);
  for (const auto& entry : product_inputs) names.insert(entry.first);
  return {names.begin(), names.end()};
}

IntegerPlan PlanIntegers(Graph& graph, QuantizeJob& job) {
  const QuantizeMode mode = job.options.mode;
  LayerEditor editor(graph, job);
  IntegerPlan plan;
  for (const Node& node : editor.index().nodes()) {
    const std::optional<WeightedLayer> layer = editor.LayerOf(node);
    if (!layer || layer->kind == Kind::kTable) continue;
    if (layer->kind == Kind::kConv && mode == QuantizeMode::kInt4) continue;
    const std::string& input = node.inputs[0];
    (layer->kind == Kind::kConv ? plan.conv_inputs : plan.product_inputs)[input];
    if (mode != QuantizeMode::kStatic) continue;
    plan.range_sources[input] = input;
    plan.integer_nodes.insert(node.outputs[0]);
  }
  PlanActivations(editor, job, plan);
  editor.Finish();
  return plan;
}

}  // namespace sard::passes
