// Graphs of float16 or bfloat16 are computed in float. Each node gets Casts around it, and those
// between two nodes cancel. A Cast of ops::kNewestDomain is such a one: it rounds only because its
// reader needs the type. A Cast that the model has always rounds.
#include <algorithm>

#include "cpu/rules/narrow.h"
#include "ir/graph_walk.h"
#include "ops/cast.h"

namespace sard::cpu {
namespace {

bool IsHalfTensor(const GraphView& graph, const std::string& value) {
  return graph.Type(value).is_tensor() && IsHalf(graph.Type(value).element_type());
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::find(op_types.begin(), op_types.end(), node.op_type) != op_types.end();
}

bool MentionsHalves(const Graph& graph) {
  bool found = false;
  for (const ValueInfo& input : graph.inputs) found |= IsHalf(input.type.element_type());
  for (const StoredTensor& tensor : graph.initializers) found |= IsHalf(tensor.type);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      for (const StoredTensor& tensor : attribute.tensors) found |= IsHalf(tensor.type);
      for (const Graph& subgraph : attribute.graphs) found |= MentionsHalves(subgraph);
      if ((attribute.name == "to" || attribute.name.ends_with("dtype")) &&
          !attribute.ints.empty()) {
        found |= IsHalf(static_cast<ElementType>(attribute.ints[0]));
      }
    }
  }
  return found;
}

// It is named after its node, which would otherwise lose its own name to it.
std::string AddCast(Patch& patch, const Node& root, const std::string& value, ElementType to) {
  const std::string result =
      AddNewest(patch, "Cast", {value}, {Attribute("to", static_cast<int>(to))});
  if (!root.name.empty()) patch.nodes().back().name = root.name + "_cast";
  return result;
}

// The float that the value was rounded from for the sake of its type alone.
const std::string* Unrounded(const GraphView& graph, const std::string& value) {
  const auto cast = graph.ProducerAs<ops::Cast>(value);
  const bool is_ours = cast && IsOwnCast(*cast.node) && IsHalfTensor(graph, value) &&
                       IsFloat32(graph, cast.input(0));
  return is_ours ? &cast.input(0) : nullptr;
}

bool GainsFromFloat(const GraphView& graph, const Node& node, const ops::Operator& op) {
  // For these, the type is part of the meaning.
  if (op.IsRandom() || ir::HasSubgraphs(node) || op.As<ops::Cast>() ||
      IsOneOf(node, {"BitCast", "QuantizeLinear", "Range"}) ||
      (node.domain.starts_with("sard.") && node.domain != ops::kNewestDomain)) {
    return false;
  }
  const auto is_tensor = [&](const std::string& value) {
    return value.empty() || graph.Type(value).is_tensor();
  };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_tensor) ||
      !std::all_of(node.outputs.begin(), node.outputs.end(), is_tensor)) {
    return false;
  }
  const auto is_constant = [&](const std::string& value) {
    return graph.Constant(value) != nullptr;
  };
  // These leave the elements as they come, so a table is widened after Gather. But a Transpose of
  // an input follows its Cast, where a fused operator can take it in.
  const bool leaves = IsOneOf(node, {"Gather", "Shape", "Size", "Slice"}) ||
                      ((op.IsView() || IsOneOf(node, {"Concat", "Split", "Transpose"})) &&
                       (graph.Readers(node.outputs[0]).empty() ||
                        std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)));
  return std::any_of(node.inputs.begin(), node.inputs.end(), [&](const std::string& input) {
    return leaves ? Unrounded(graph, input) != nullptr : IsHalfTensor(graph, input);
  });
}

std::optional<Patch> Widen(const GraphView& graph, const Node& root) {
  const ops::Operator* op = graph.OperatorOf(root);
  if (!op) return std::nullopt;
  if (op->As<ops::Cast>() && IsFloat32(graph, root.outputs[0])) {
    const std::string* wide = Unrounded(graph, root.inputs[0]);
    if (wide) return passes::Bypass("stay in float", root, *wide);
  }
  if (!GainsFromFloat(graph, root, *op)) return std::nullopt;
  Patch patch("compute in float");
  Node wide = root;
  for (std::string& input : wide.inputs) {
    if (!IsHalfTensor(graph, input)) continue;
    const std::string* unrounded = Unrounded(graph, input);
    input = unrounded ? *unrounded : AddCast(patch, root, input, kFloat32);
  }
  // With float scales, the output follows them.
  if (const Attribute* type = wide.FindAttribute("output_dtype");
      type && !type->ints.empty() && IsHalf(static_cast<ElementType>(type->ints[0]))) {
    wide.RemoveAttribute("output_dtype");
  }
  const size_t index = patch.nodes().size();
  const std::vector<std::string> results =
      patch.AddNode(std::move(wide), static_cast<int>(root.outputs.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& output = root.outputs[i];
    if (output.empty()) {
      patch.nodes()[index].outputs[i].clear();
    } else if (IsHalfTensor(graph, output)) {
      patch.Replace(output, AddCast(patch, root, results[i], graph.Type(output).element_type()));
    } else {
      patch.Replace(output, results[i]);
    }
  }
  return patch;
}

// Folding would do the same, with the reference kernel and far more slowly.
std::optional<Patch> WidenConstant(const GraphView& graph, const Node& root) {
  const auto cast = graph.Match<ops::Cast>(&root);
  const StoredTensor* constant = cast ? graph.Constant(cast.input(0)) : nullptr;
  if (!constant || !IsHalf(constant->type) || !IsFloat32(graph, cast.output())) return std::nullopt;
  const Tensor halves = constant->ToTensor();
  Tensor floats(kFloat32, halves.shape());
  simd::WidenHalves(HalfFormat(halves.type()), halves.bytes(), floats.data<float>(), halves.size());
  Patch patch("widen weights");
  patch.Replace(cast.output(), patch.Constant(floats));
  return patch;
}

}  // namespace

std::vector<passes::Rules> WideningStages(const Model& model,
                                          const passes::SimplifyOptions& options) {
  std::vector<passes::Rules> stages;
  if (!MentionsHalves(model.graph)) return stages;
  AddHalfWeightRules(stages.emplace_back());
  // Formulas are recognised while their constants are known to have only 16 bits. The last stage
  // waits, as it would round the weights that it scales.
  const std::vector<passes::Rules> simplifying = passes::SimplifyStages(options);
  stages.insert(stages.end(), simplifying.begin(), simplifying.end() - 1);
  stages.push_back({Widen});
  passes::AddDuplicateRules(stages.back(), options);
  AddHalfWeightRules(stages.emplace_back());
  stages.push_back({WidenConstant});
  return stages;
}

}  // namespace sard::cpu
