#include "passes/simplify.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/reshape.h"
#include "passes/rules.h"

namespace sard::passes {

std::vector<std::vector<Rule>> SimplifyStages(const SimplifyOptions& options) {
  Rules cleaning;
  AddNoOpRules(cleaning);
  AddFoldingRules(cleaning, options);
  AddShapeRules(cleaning);
  AddDuplicateRules(cleaning, options);
  AddMovementRules(cleaning);
  // Formulas are recognised before a part of one can vanish into the weights of a Conv or Gemm.
  Rules recognising;
  AddActivationRules(recognising, options);
  AddNormalizationRules(recognising, options);
  Rules absorbing = cleaning;
  AddLinearRules(absorbing, options);
  return {std::move(cleaning), std::move(recognising), std::move(absorbing)};
}

Patch Bypass(std::string label, const Node& root, const std::string& value) {
  Patch patch(std::move(label));
  patch.Replace(root.outputs[0], value);
  return patch;
}

Patch WithInputs(std::string label, const Node& root, std::vector<std::string> inputs) {
  Patch patch(std::move(label));
  Node copy = root;
  copy.inputs = std::move(inputs);
  patch.Replace(root.outputs[0], patch.AddNode(std::move(copy))[0]);
  return patch;
}

std::string AddWithAxes(Patch& patch, const GraphView& graph, std::string op_type,
                        const std::string& input, std::vector<int64_t> axes) {
  if (graph.opset() >= 13) return patch.Add(std::move(op_type), {input, patch.Ints(axes)});
  return patch.Add(std::move(op_type), {input}, {Attribute("axes", std::move(axes))});
}

std::optional<std::string> DomainFor(int64_t since, const GraphView& graph,
                                     const SimplifyOptions& options) {
  if (options.for_engine) return std::string(ops::kNewestDomain);
  return graph.opset() >= since ? std::optional<std::string>("") : std::nullopt;
}

bool IsOperator(const GraphView& graph, const Node* node, std::string_view name) {
  const ops::Operator* op = node && node->op_type == name ? graph.OperatorOf(*node) : nullptr;
  return op && op->schema().domain().empty();
}

bool IsView(const GraphView& graph, const Node* node) {
  const ops::Operator* op = node ? graph.OperatorOf(*node) : nullptr;
  return op && op->IsView() && !op->As<ops::Identity>();
}

Matched<ops::Unary> AsUnary(const GraphView& graph, const Node* node, ops::Unary::Fn fn) {
  const auto unary = graph.Match<ops::Unary>(node);
  return unary && unary->fn == fn ? unary : Matched<ops::Unary>();
}

Matched<ops::Binary> AsBinary(const GraphView& graph, const Node* node, ops::Binary::Fn fn) {
  const auto binary = graph.Match<ops::Binary>(node);
  return binary && binary->fn == fn && !binary->legacy_axis ? binary : Matched<ops::Binary>();
}

bool Commutes(const ops::Operator& op) {
  using enum ops::Binary::Fn;
  constexpr std::array kCommuting = {kAdd,        kMul,       kAnd,        kOr,   kXor,
                                     kBitwiseAnd, kBitwiseOr, kBitwiseXor, kEqual};
  const auto* binary = op.As<ops::Binary>();
  if (!binary) return op.As<ops::Variadic>() != nullptr;
  return !binary->legacy_axis && std::ranges::count(kCommuting, binary->fn) > 0;
}

OperandOrders OperandsOf(const GraphView& graph, const Node* node) {
  const ops::Operator* op = node && node->inputs.size() == 2 ? graph.OperatorOf(*node) : nullptr;
  if (!op || !(op->As<ops::Binary>() || op->As<ops::Variadic>())) return {};
  return {*node, Commutes(*op)};
}

OperandOrders OperandsOf(const GraphView& graph, const Node* node, ops::Binary::Fn fn) {
  return AsBinary(graph, node, fn) ? OperandsOf(graph, node) : OperandOrders();
}

const Node* SoleProducer(const GraphView& graph, std::string_view value) {
  return graph.OnlyReader(value) ? graph.Producer(value) : nullptr;
}

bool SameDims(const ValueType& a, const ValueType& b) {
  return a.has_rank() && b.has_rank() && a.dims() == b.dims();
}

std::optional<double> UniformValue(const GraphView& graph, std::string_view value) {
  constexpr size_t kMaxBytes = 1 << 16;
  const StoredTensor* constant = graph.Constant(value);
  if (!constant || constant->data.empty() || constant->data.size() > kMaxBytes ||
      !(IsFloat(constant->type) || IsInteger(constant->type) || constant->type == kBool)) {
    return std::nullopt;
  }
  // The bytes repeat if they equal themselves shifted by one element.
  const Bytes loaded = constant->data.Loaded();
  const std::string_view bytes = loaded.view();
  const size_t step = ElementSize(constant->type);
  if (BitWidth(constant->type) < 8 || bytes.size() < step ||
      !bytes.starts_with(bytes.substr(step))) {
    return std::nullopt;
  }
  return constant->ToTensor().At<double>(0);
}

std::optional<std::vector<int64_t>> ListOf(const GraphView& graph, const Node& node, size_t input,
                                           const std::optional<std::vector<int64_t>>& attribute,
                                           std::vector<int64_t> absent) {
  if (attribute) return attribute;
  if (node.HasInput(input)) return graph.Ints(node.inputs[input]);
  return absent;
}

}  // namespace sard::passes
