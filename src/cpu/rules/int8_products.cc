// Finding the products of bytes in a quantised graph, however it spells them.
#include <cmath>

#include "cpu/rules/int8.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ref/evaluate.h"

namespace sard::cpu {
namespace {

// Bytes and the names of their parameters. A name that is empty stands for 1, or for 0.
struct Quantized {
  std::string bytes, scale, zero;
};

struct Found {
  Int8Product op;
  Quantized x, weights;
};

Quantized InputsOf(const Node& node, size_t first) {
  return {node.inputs[first], node.inputs[first + 1], InputOrNone(node, first + 2)};
}

std::optional<ByteScale> ScaleOf(const GraphView& graph, const Quantized& value) {
  const ElementType type = graph.Type(value.bytes).element_type();
  const std::optional<double> scale = graph.Scalar(value.scale);
  const std::optional<double> zero = value.zero.empty() ? 0 : graph.Scalar(value.zero);
  if (!IsByte(type) || !IsFloat32(graph, value.scale) || !scale || !zero ||
      !(*scale > 0x1p-60 && *scale < 0x1p60)) {  // Their ratios must be floats too.
    return std::nullopt;
  }
  return ByteScale{type, static_cast<float>(*scale), static_cast<int>(*zero)};
}

// Fills in the zero points and the scales, if the operands are of a kind that the kernels take.
bool Complete(const GraphView& graph, Found& found) {
  auto& [op, x, w] = found;
  const StoredTensor* weights = graph.Constant(w.bytes);
  const ValueType& type = graph.Type(x.bytes);
  if (!weights || !IsByte(weights->type) || weights->data.empty() || !IsByte(type.element_type()) ||
      (!x.zero.empty() && !HasOneElement(graph, x.zero))) {
    return false;
  }
  const auto rank = std::ssize(weights->dims);
  if (op.conv ? rank < 3 || rank > 4 || type.rank() != rank : rank != 2) return false;
  const int64_t columns = weights->dims[op.conv || op.transposed ? 0 : 1];
  op.weight_zeros.resize(columns);
  if (!w.zero.empty()) {
    const auto zeros = ForEachColumn(graph.Constant(w.zero), columns);
    if (!zeros) return false;
    op.weight_zeros.assign(zeros->begin(), zeros->end());
  }
  if (w.scale.empty()) return true;
  const auto scales = ForEachColumn(Weights(graph, w.scale), columns);
  if (!scales || !IsFloat32(graph, x.scale) || !HasOneElement(graph, x.scale)) return false;
  op.scales = *scales;
  if (const std::optional<double> known = graph.Scalar(x.scale)) {
    for (double& scale : op.scales) scale *= *known;
    x.scale.clear();
  }
  return true;
}

std::string AddProduct(Patch& patch, const GraphView& graph, const Found& found) {
  std::vector<std::string> inputs = {found.x.bytes, found.weights.bytes};
  inputs.resize(Int8Product::kNumInputs);
  inputs[Int8Product::kXZero] = found.x.zero;
  inputs[Int8Product::kXScale] = found.x.scale;
  if (!found.op.conv) return EmitProduct(patch, found.op, std::move(inputs));
  inputs[0] = AddNewest(patch, "Transpose", {inputs[0]},
                        {Attribute("perm", ToChannelsLast(graph.Type(inputs[0]).rank()))});
  return Emit(patch, "ChannelsFirst", ChannelsFirst{},
              {EmitProduct(patch, found.op, std::move(inputs))});
}

Patch Replacing(const GraphView& graph, const Node& root, const Found& found) {
  Patch patch("multiply bytes");
  patch.Replace(root.outputs[0], AddProduct(patch, graph, found));
  return patch;
}

// A float constant, or what a DequantizeLinear makes of constants.
std::optional<StoredTensor> FloatConstant(const GraphView& graph, const std::string& value,
                                          MemoryAccount& account) {
  if (const StoredTensor* constant = Weights(graph, value)) return *constant;
  const Node* node = graph.ProducerAs<ops::DequantizeLinear>(value).node;
  if (!node) return std::nullopt;
  Value values[3];
  std::vector<const Value*> inputs(node->inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!node->HasInput(i)) continue;
    const StoredTensor* constant = graph.Constant(node->inputs[i]);
    if (!constant) return std::nullopt;
    inputs[i] = &(values[i] = constant->ToTensor());
  }
  try {
    const auto results = ref::Evaluate(*node, *graph.OperatorOf(*node), inputs, INT64_MAX, account);
    if (!results) return std::nullopt;
    return results->front().tensor();
  } catch (const LimitError&) {
    return std::nullopt;  // The node stays, so a run that reaches it reports the fault.
  }
}

// Conv, Gemm or MatMul between two DequantizeLinear nodes.
std::optional<Patch> LowerDequantizedProduct(const GraphView& graph, const Node& root,
                                             MemoryAccount& account) {
  const auto conv = graph.Match<ops::Conv>(&root);
  const auto gemm = graph.Match<ops::Gemm>(&root);
  if (!conv && !(gemm && !gemm->transpose_a) && !graph.Match<ops::MatMul>(&root))
    return std::nullopt;
  const auto turn =
      conv ? passes::Matched<ops::Transpose>() : graph.ProducerAs<ops::Transpose>(root.inputs[1]);
  const auto x = graph.ProducerAs<ops::DequantizeLinear>(root.inputs[0]);
  const auto w = graph.ProducerAs<ops::DequantizeLinear>(turn ? turn.input(0) : root.inputs[1]);
  if (!x || !w || !IsFloat32(graph, root.outputs[0])) return std::nullopt;
  Found found = {{}, InputsOf(*x.node, 0), InputsOf(*w.node, 0)};
  Int8Product& op = found.op;
  if (conv) op.conv = *conv.op;
  if (turn && graph.Type(turn.input(0)).rank() != 2) return std::nullopt;
  op.transposed = (gemm && gemm->transpose_b) != (turn && turn->SourceAxis(0, 2) == 1);
  if (!Complete(graph, found)) return std::nullopt;
  // These sums stand for floats, so they may not wrap as those of the integer operators do.
  const int64_t depth = std::ssize(graph.Constant(w.input(0))->data) / op.columns();
  if (depth > INT32_MAX / (255 * 255)) return std::nullopt;
  // Scales must run along the columns, since only then do they come out of the sums.
  const auto [axis, block_size] = w->granularity;
  if (!HasOneElement(graph, w.input(1)) &&
      (block_size != 0 ||
       NormalizeAxis(axis, graph.Type(w.input(0)).rank()) != (conv || op.transposed ? 0 : 1))) {
    return std::nullopt;
  }
  for (double& scale : op.scales) scale *= gemm ? gemm->alpha : 1;
  if (root.HasInput(2) && !(gemm && gemm->beta == 0)) {
    const std::optional<StoredTensor> constant = FloatConstant(graph, root.inputs[2], account);
    const auto bias = ForEachColumn(constant ? &*constant : nullptr, op.columns());
    if (!bias) return std::nullopt;
    for (const double term : *bias) op.bias.push_back(term * (gemm ? gemm->beta : 1));
  }
  return Replacing(graph, root, found);
}

std::optional<Patch> LowerIntegerProduct(const GraphView& graph, const Node& root) {
  const auto conv = graph.Match<ops::ConvInteger>(&root);
  if (!conv && !graph.Match<ops::MatMulInteger>(&root)) return std::nullopt;
  Found found = {
      {}, {root.inputs[0], "", InputOrNone(root, 2)}, {root.inputs[1], "", InputOrNone(root, 3)}};
  if (conv) found.op.conv = conv->conv;
  if (!Complete(graph, found)) return std::nullopt;
  return Replacing(graph, root, found);
}

std::string AddDequantized(Patch& patch, const Quantized& value) {
  return AddNewest(patch, "DequantizeLinear", {value.bytes, value.scale, value.zero});
}

std::optional<Patch> LowerQLinearProduct(const GraphView& graph, const Node& root) {
  using enum ops::QLinearConv::Inputs;
  const auto conv = graph.Match<ops::QLinearConv>(&root);
  if (!conv && !graph.Match<ops::QLinearMatMul>(&root)) return std::nullopt;
  const Quantized x = InputsOf(root, kX), w = InputsOf(root, kW);
  if (!ScaleOf(graph, x) ||
      !ScaleOf(graph, {root.outputs[0], root.inputs[kYScale], root.inputs[kYZero]}))
    return std::nullopt;
  Found found = {{}, x, w};
  if (conv) found.op.conv = conv->conv;
  Patch patch("multiply bytes");
  std::string y;
  if (Complete(graph, found)) {
    if (root.HasInput(kBias)) {
      const auto bias = ForEachColumn(graph.Constant(root.inputs[kBias]), found.op.columns());
      if (!bias) return std::nullopt;
      for (size_t c = 0; c < bias->size(); ++c)
        found.op.bias.push_back((*bias)[c] * found.op.scales[c]);
    }
    y = AddProduct(patch, graph, found);
  } else if (!conv && ScaleOf(graph, w)) {  // Two activations, as in attention, go as floats.
    y = AddNewest(patch, "MatMul", {AddDequantized(patch, x), AddDequantized(patch, w)});
  } else {
    return std::nullopt;
  }
  patch.Replace(root.outputs[0],
                AddNewest(patch, "QuantizeLinear", {y, root.inputs[kYScale], root.inputs[kYZero]}));
  return patch;
}

// What only moves or picks elements can do so on bytes, if its result gets their scale back.
std::optional<Patch> MoveBytes(const GraphView& graph, const Node& root) {
  const std::optional<ByteScale> scale = QuantizedBy(graph, &root);
  const Node* mover = scale ? graph.Producer(root.inputs[0]) : nullptr;
  if (!mover || !graph.OperatorOf(*mover)) return std::nullopt;
  if (DequantizedBy(graph, mover) == scale)
    return passes::Bypass("keep bytes", root, mover->inputs[0]);
  const auto pool = graph.Match<ops::Pool>(mover);
  const int rank = graph.Type(root.inputs[0]).rank();
  const bool pools = pool && pool->kind == ops::Pool::Kind::kMax && !mover->HasOutput(1) &&
                     (rank == 3 || rank == 4);
  const bool joins = static_cast<bool>(graph.Match<ops::Concat>(mover));
  if (!graph.OnlyReader(root.inputs[0]) || !(pools || joins || graph.OperatorOf(*mover)->IsView()))
    return std::nullopt;
  Node moved = *mover;
  for (size_t i = 0; i < (joins ? moved.inputs.size() : 1); ++i) {
    const Node* source = graph.Producer(moved.inputs[i]);
    if (DequantizedBy(graph, source) != scale) return std::nullopt;
    moved.inputs[i] = source->inputs[0];
  }
  Patch patch("move bytes");
  // Old versions of MaxPool take no bytes.
  if (pools) moved.domain = ops::kNewestDomain;
  patch.Replace(root.outputs[0], patch.AddNode(std::move(moved))[0]);
  return patch;
}

// Matrices and tables stay packed for their readers. Other constants become floats now.
std::optional<Patch> FoldDequantized(const GraphView& graph, const Node& root,
                                     MemoryAccount& account) {
  if (!graph.Match<ops::DequantizeLinear>(&root)) return std::nullopt;
  const std::string& value = root.outputs[0];
  for (const Node* reader : graph.Readers(value)) {
    if (graph.Type(value).rank() == 2 &&
        (graph.Match<ops::MatMul>(reader) || graph.Match<ops::Gemm>(reader) ||
         graph.Match<ops::Transpose>(reader) || graph.Match<ops::Gather>(reader))) {
      return std::nullopt;
    }
  }
  std::optional<StoredTensor> constant = FloatConstant(graph, value, account);
  if (!constant) return std::nullopt;
  Patch patch("dequantise a constant");
  patch.Replace(value, patch.Constant(*std::move(constant)));
  return patch;
}

}  // namespace

bool ScalesWholeTensor(const GraphView& graph, const Node* node) {
  return (graph.Match<ops::QuantizeLinear>(node) || graph.Match<ops::DequantizeLinear>(node)) &&
         HasOneElement(graph, node->inputs[1]);
}

std::optional<ByteScale> QuantizedBy(const GraphView& graph, const Node* node) {
  const auto quantize = graph.Match<ops::QuantizeLinear>(node);
  if (!quantize || !IsFloat32(graph, node->inputs[0]) ||
      (quantize->precision != kUndefined && quantize->precision != kFloat32)) {
    return std::nullopt;
  }
  return ScaleOf(graph, {node->outputs[0], node->inputs[1], InputOrNone(*node, 2)});
}

std::optional<ByteScale> DequantizedBy(const GraphView& graph, const Node* node) {
  if (!graph.Match<ops::DequantizeLinear>(node) || !IsFloat32(graph, node->outputs[0]))
    return std::nullopt;
  return ScaleOf(graph, InputsOf(*node, 0));
}

std::optional<std::vector<double>> ForEachColumn(const StoredTensor* constant, int64_t columns) {
  if (!constant) return std::nullopt;
  const int64_t count = Shape(constant->dims).NumElements();
  if (count != 1 && (count != columns || constant->dims.back() != columns)) return std::nullopt;
  std::vector<double> values = constant->ToTensor().ToVector<double>();
  values.resize(columns, values[0]);
  return values;
}

void AddInt8ProductRules(passes::Rules& rules, const passes::SimplifyOptions& options) {
  rules.emplace_back([account = options.folded](const GraphView& graph, const Node& root) {
    return LowerDequantizedProduct(graph, root, *account);
  });
  rules.insert(rules.end(), {LowerIntegerProduct, LowerQLinearProduct, MoveBytes});
}

void AddDequantizedConstantRule(passes::Rules& rules, const passes::SimplifyOptions& options) {
  rules.emplace_back([account = options.folded](const GraphView& graph, const Node& root) {
    return FoldDequantized(graph, root, *account);
  });
}

}  // namespace sard::cpu
