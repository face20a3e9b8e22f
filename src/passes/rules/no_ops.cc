// Nodes whose output is one of their inputs.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/cast.h"
#include "ops/generators.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/random.h"
#include "ops/reshape.h"
#include "passes/rules.h"

namespace sard::passes {
namespace {

using Fn = ops::Binary::Fn;

bool AllAre(const std::optional<std::vector<int64_t>>& list, int64_t number) {
  return list && std::all_of(list->begin(), list->end(), [&](int64_t n) { return n == number; });
}

bool IsInactiveDropout(const GraphView& graph, const Node& node) {
  const auto dropout = graph.Match<ops::Dropout>(&node);
  if (!dropout) return false;
  if (node.HasOutput(1) &&
      (graph.IsOutput(node.outputs[1]) || !graph.Readers(node.outputs[1]).empty())) {
    return false;
  }
  return node.HasInput(2) ? graph.Scalar(node.inputs[2]) == 0.0 : !dropout->IsRandom();
}

// PyTorch exports an adaptive pool that has nothing to do as one with a window of one element.
bool HasUnitWindow(const ops::Pool& pool) {
  const ops::Window& window = pool.window;
  return pool.kind != ops::Pool::Kind::kLp && AllAre(window.kernel_shape, 1) &&
         AllAre(window.strides, 1) && AllAre(window.pads, 0);
}

bool CopiesFirstInput(const GraphView& graph, const Node& node, const ops::Operator& op) {
  const auto keeps_dims = [&] {
    return SameDims(graph.Type(node.inputs[0]), graph.Type(node.outputs[0]));
  };
  if (op.IsView()) return op.As<ops::Identity>() || keeps_dims();
  if (op.As<ops::Expand>() || op.As<ops::Tile>()) return keeps_dims();
  if (op.As<ops::Slice>()) return keeps_dims() && AllAre(ListOf(graph, node, 4, {}), 1);
  if (op.As<ops::Concat>() || op.As<ops::Variadic>()) return node.inputs.size() == 1;
  if (op.As<ops::Split>()) return node.outputs.size() == 1 && keeps_dims();
  if (const auto* pad = op.As<ops::Pad>()) return AllAre(ListOf(graph, node, 1, pad->pads), 0);
  if (const auto* transpose = op.As<ops::Transpose>()) {
    return !transpose->perm.empty() &&
           std::is_sorted(transpose->perm.begin(), transpose->perm.end());
  }
  if (const auto* pool = op.As<ops::Pool>()) return !node.HasOutput(1) && HasUnitWindow(*pool);
  if (op.As<ops::Cast>()) {
    // An 8-bit float's infinity saturates, even on its way to the same type.
    const ElementType type = graph.Type(node.inputs[0]).element_type();
    return IsKnown(type) && type != kFloat8E5M2 &&
           type == graph.Type(node.outputs[0]).element_type();
  }
  if (AsUnary(graph, &node, ops::Unary::Fn::kRelu)) {
    return bool(AsUnary(graph, graph.Producer(node.inputs[0]), ops::Unary::Fn::kRelu));
  }
  return IsInactiveDropout(graph, node);
}

std::optional<Patch> RemoveCopy(const GraphView& graph, const Node& root) {
  const ops::Operator* op = graph.OperatorOf(root);
  if (!op || !root.HasInput(0) || !root.HasOutput(0) || !CopiesFirstInput(graph, root, *op)) {
    return std::nullopt;
  }
  return Bypass("remove a node that changes nothing", root, root.inputs[0]);
}

// The second operand that leaves the first as it is.
std::optional<double> NeutralOperand(Fn fn) {
  if (fn == Fn::kAdd || fn == Fn::kOr || fn == Fn::kSub) return 0;
  if (fn == Fn::kMul || fn == Fn::kAnd || fn == Fn::kDiv || fn == Fn::kPow) return 1;
  return std::nullopt;
}

// The number that fills a value, even one whose shape only a run knows.
std::optional<double> FillOf(const GraphView& graph, const std::string& value) {
  const auto filled = graph.ProducerAs<ops::ConstantOfShape>(value);
  return filled ? filled->value.At<double>(0) : UniformValue(graph, value);
}

// Adding +0, or subtracting -0, turns -0 into +0, and a later division tells those apart.
bool ChangesSignOfZero(const GraphView& graph, const Matched<ops::Binary>& binary,
                       const std::string& x, double zero) {
  if (!IsFloat(graph.Type(binary.output()).element_type()) ||
      binary->fn != (std::signbit(zero) ? Fn::kSub : Fn::kAdd)) {
    return false;
  }
  // These sum from +0, or ignore the sign of a zero.
  const auto is_blind = [&](const Node* node) {
    return std::ranges::any_of(
        std::array{"Conv", "ConvTranspose", "Gemm", "MatMul", "Softmax", "Sigmoid", "Exp", "Shape"},
        [&](const char* name) { return IsOperator(graph, node, name); });
  };
  return !is_blind(graph.Producer(x)) &&
         (graph.IsOutput(binary.output()) ||
          !std::ranges::all_of(graph.Readers(binary.output()), is_blind));
}

std::optional<Patch> RemoveNeutralOperation(const GraphView& graph, const Node& root) {
  const auto binary = graph.Match<ops::Binary>(&root);
  const std::optional<double> neutral = binary ? NeutralOperand(binary->fn) : std::nullopt;
  if (!neutral) return std::nullopt;
  for (const auto [x, operand] : OperandsOf(graph, &root)) {
    const std::optional<double> fill = FillOf(graph, operand);
    if (!fill || fill != neutral || ChangesSignOfZero(graph, binary, x, *fill)) continue;
    const ValueType& type = graph.Type(operand);
    if ((type.has_rank() && type.rank() == 0) ||
        SameDims(graph.Type(x), graph.Type(binary.output()))) {
      return Bypass("remove a node that changes nothing", root, x);
    }
  }
  return std::nullopt;
}

std::optional<Patch> SimplifyWhere(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::Where>(&root)) return std::nullopt;
  if (const std::optional<double> condition = UniformValue(graph, root.inputs[0])) {
    const std::string& chosen = root.inputs[*condition != 0 ? 1 : 2];
    if (!SameDims(graph.Type(chosen), graph.Type(root.outputs[0]))) return std::nullopt;
    return Bypass("resolve a constant Where", root, chosen);
  }
  const auto negation = AsUnary(graph, SoleProducer(graph, root.inputs[0]), ops::Unary::Fn::kNot);
  if (!negation) return std::nullopt;
  return WithInputs("fold Not into Where", root,
                    {negation.input(0), root.inputs[2], root.inputs[1]});
}

bool HoldsEveryValue(ElementType wide, ElementType narrow) {
  if (wide == kFloat64 && narrow == kFloat32) return true;
  if (wide == kFloat64 || wide == kFloat32) {
    return narrow == kFloat16 || narrow == kBFloat16 || narrow == kBool;
  }
  // An integer that wraps on its way out wraps back.
  return IsInteger(wide) &&
         (narrow == kBool || (IsInteger(narrow) && BitWidth(wide) > BitWidth(narrow)));
}

std::optional<Patch> SimplifyCast(const GraphView& graph, const Node& root) {
  const auto cast = graph.Match<ops::Cast>(&root);
  if (!cast) return std::nullopt;
  const ElementType to = graph.Type(cast.output()).element_type();
  if (const auto inner = graph.ProducerAs<ops::Cast>(cast.input(0));
      inner && graph.Type(inner.input(0)).element_type() == to &&
      HoldsEveryValue(graph.Type(inner.output()).element_type(), to)) {
    return Bypass("cancel casts", root, inner.input(0));
  }
  if (cast->to != kUndefined || to == kUndefined) return std::nullopt;
  Patch patch("turn CastLike into Cast");
  Node plain("Cast", {cast.input(0)}, {}, root.attributes, root.domain);
  plain.SetAttribute({"to", static_cast<int64_t>(to)});
  patch.Replace(cast.output(), patch.AddNode(std::move(plain))[0]);
  return patch;
}

}  // namespace

void AddNoOpRules(Rules& rules) {
  rules.insert(rules.end(), {RemoveCopy, RemoveNeutralOperation, SimplifyWhere, SimplifyCast});
}

}  // namespace sard::passes
