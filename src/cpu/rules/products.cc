// Matrix products with constant weights, and what can be done to a product on its way out.

#include "cpu/rules/narrow.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace sard::cpu {
namespace {

std::string Transposed(Patch& patch, const std::string& matrix) {
  return Emit(patch, "Transpose", ops::Transpose{{1, 0}}, {matrix});
}

bool IsWeightMatrix(const GraphView& graph, const std::string& value) {
  return Weights(graph, value) && graph.Type(value).rank() == 2;
}

// Adds x * b, or x * b' if `transposed`, provided that b can be packed.
std::optional<std::string> EmitProduct(Patch& patch, const GraphView& graph, const std::string& x,
                                       const std::string& b, bool transposed) {
  if (const std::optional<CodedWeights> weights = FindCodedWeights(graph, b)) {
    return EmitCodedProduct(patch, x, *weights, transposed);
  }
  // Tied weights come through a Transpose, which packing does for nothing.
  const auto transpose = graph.ProducerAs<ops::Transpose>(b);
  const std::string& weights = transpose ? transpose.input(0) : b;
  if (!IsWeightMatrix(graph, weights)) return std::nullopt;
  transposed ^= transpose && transpose->SourceAxis(0, 2) == 1;
  return Emit(patch, "Gemm", FusedGemm{.transposed = transposed}, {x, weights});
}

std::optional<Patch> LowerMatMul(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::MatMul>(&root)) return std::nullopt;
  Patch patch("pack the weights of MatMul");
  const std::optional<std::string> y =
      EmitProduct(patch, graph, root.inputs[0], root.inputs[1], false);
  if (!y) return std::nullopt;
  patch.Replace(root.outputs[0], *y);
  return patch;
}

// The parts are spelled out, and the rules below take back what they can.
std::optional<Patch> LowerGemm(const GraphView& graph, const Node& root) {
  const auto gemm = graph.Match<ops::Gemm>(&root);
  if (!gemm || !IsFloat32(graph, root.inputs[0]) || !graph.Type(root.inputs[0]).has_rank()) {
    return std::nullopt;
  }
  if (gemm->transpose_a && graph.Type(root.inputs[0]).rank() != 2) return std::nullopt;
  Patch patch("pack the weights of Gemm");
  const auto scaled = [&](const std::string& value, float factor) {
    return factor == 1 ? value : AddNewest(patch, "Mul", {value, patch.Scalar(factor, kFloat32)});
  };
  const std::string a = gemm->transpose_a ? Transposed(patch, root.inputs[0]) : root.inputs[0];
  const std::string& b = root.inputs[1];
  const std::optional<std::string> packed = EmitProduct(patch, graph, a, b, gemm->transpose_b);
  std::string y =
      packed ? *packed
             : AddNewest(patch, "MatMul", {a, gemm->transpose_b ? Transposed(patch, b) : b});
  y = scaled(y, gemm->alpha);
  if (root.HasInput(2) && gemm->beta != 0)
    y = AddNewest(patch, "Add", {y, scaled(root.inputs[2], gemm->beta)});
  patch.Replace(root.outputs[0], y);
  return patch;
}

// Whether adding the constant adds one number to each column, and changes no shape.
bool IsBiasFor(const GraphView& graph, const std::string& value, const ValueType& product) {
  const ValueType& type = graph.Type(value);
  return Weights(graph, value) && type.rank() >= 1 && type.rank() <= product.rank() &&
         type.dim(-1) == product.dim(-1) && Product(type.dims()) == type.dim(-1);
}

bool TakesAddend(const FusedGemm&) { return true; }
bool TakesAddend(const FusedConv& conv) { return !conv.depthwise; }

// The product that makes `value` for one reader, if nothing but sums has joined it so far.
template <class Op>
passes::Matched<Op> OpenProduct(const GraphView& graph, const std::string& value) {
  const auto product = graph.SoleProducerAs<Op>(value);
  const bool is_open = product && product->activation.kind == simd::Activation::kIdentity;
  return is_open ? product : passes::Matched<Op>();
}

template <class Op>
std::optional<Patch> FuseEpilogue(const GraphView& graph, const Node& root) {
  const auto replace = [&](const Node& product, Op fused, std::vector<std::string> inputs) {
    Patch patch("fuse into the epilogue of a product");
    patch.Replace(root.outputs[0],
                  Emit(patch, product.op_type, std::move(fused), std::move(inputs)));
    return patch;
  };
  if (const std::optional<simd::Activation> activation = AsActivation(graph, root)) {
    const auto product = OpenProduct<Op>(graph, root.inputs[0]);
    if (!product) return std::nullopt;
    Op fused = *product.op;
    fused.activation = *activation;
    return replace(*product.node, std::move(fused), product.node->inputs);
  }
  for (const auto [x, other] : OperandsOf(graph, &root, ops::Binary::Fn::kAdd)) {
    const auto product = OpenProduct<Op>(graph, x);
    if (!product) continue;
    std::vector<std::string> inputs = product.node->inputs;
    inputs.resize(Op::kNumInputs);
    const ValueType& type = graph.Type(x);
    if (inputs[Op::kBias].empty() && std::is_same_v<Op, FusedGemm> &&
        IsBiasFor(graph, other, type)) {
      inputs[Op::kBias] = other;
    } else if (inputs[Op::kAddend].empty() && TakesAddend(*product.op) &&
               passes::SameDims(type, graph.Type(other))) {
      inputs[Op::kAddend] = other;
    } else {
      continue;
    }
    return replace(*product.node, *product.op, std::move(inputs));
  }
  return std::nullopt;
}

// Whether it is a plain matrix product over the channels.
bool IsPointwise(const GraphView& graph, const passes::Matched<FusedConv>& conv) {
  if (conv->conv.group != 1 || conv.node->HasInput(FusedConv::kGate)) return false;
  const ValueType& weights = graph.Type(conv.input(FusedConv::kWeights));
  const ops::Window& window = conv->conv.window;
  for (int axis = 0; axis < weights.rank() - 2; ++axis) {
    if (!weights.dim(axis + 2).Is(1) || window.stride(axis) != 1 || window.pad_begin(axis) != 0 ||
        window.pad_end(axis) != 0) {
      return false;
    }
  }
  return true;
}

// The multiplication that ends a squeeze-and-excitation block.
std::optional<Patch> FuseGate(const GraphView& graph, const Node& root) {
  const auto conv = graph.Match<FusedConv>(&root);
  if (!conv || !IsPointwise(graph, conv)) return std::nullopt;
  const auto gated = passes::AsBinary(graph, passes::SoleProducer(graph, conv.input(FusedConv::kX)),
                                      ops::Binary::Fn::kMul);
  if (!gated || graph.Type(gated.output()).rank() < 3) return std::nullopt;
  Dims gates = graph.Type(gated.output()).dims();
  std::fill(gates.begin() + 1, gates.end() - 1, 1);
  for (const auto [x, gate] : OperandsOf(graph, gated.node)) {
    if (!passes::SameDims(graph.Type(x), graph.Type(gated.output())) ||
        graph.Type(gate).dims() != gates) {
      continue;
    }
    std::vector<std::string> inputs = root.inputs;
    inputs.resize(FusedConv::kNumInputs);
    inputs[FusedConv::kX] = x;
    inputs[FusedConv::kGate] = gate;
    Patch patch("fuse a gate into a 1x1 convolution");
    patch.Replace(root.outputs[0], Emit(patch, "Conv", *conv.op, std::move(inputs)));
    return patch;
  }
  return std::nullopt;
}

std::optional<Patch> FuseExpansion(const GraphView& graph, const Node& root) {
  const auto depthwise = graph.Match<FusedConv>(&root);
  if (!depthwise || !depthwise->depthwise || depthwise->expansion) return std::nullopt;
  const auto expand = graph.SoleProducerAs<FusedConv>(root.inputs[0]);
  // The kernel for volumes expands nothing.
  if (!expand || !IsPointwise(graph, expand) || expand.node->HasInput(FusedConv::kAddend) ||
      graph.Type(expand.input(FusedConv::kWeights)).rank() > 4) {
    return std::nullopt;
  }
  FusedConv fused = *depthwise.op;
  fused.expansion = expand->activation;
  std::vector<std::string> inputs = root.inputs;
  inputs.resize(FusedConv::kNumInputs);
  inputs[FusedConv::kX] = expand.input(FusedConv::kX);
  inputs[FusedConv::kExpansionWeights] = expand.input(FusedConv::kWeights);
  if (expand.node->HasInput(FusedConv::kBias))
    inputs[FusedConv::kExpansionBias] = expand.input(FusedConv::kBias);
  Patch patch("fuse a 1x1 convolution into a depthwise one");
  patch.Replace(root.outputs[0], Emit(patch, "Conv", std::move(fused), std::move(inputs)));
  return patch;
}

}  // namespace

void AddProductRules(passes::Rules& rules) {
  rules.insert(rules.end(), {LowerMatMul, LowerGemm});
  AddCodedWeightRules(rules);
}

void AddEpilogueRules(passes::Rules& rules) {
  rules.insert(rules.end(), {FuseEpilogue<FusedGemm>, FuseEpilogue<FusedConv>, FuseGate});
}

void AddExpansionRule(passes::Rules& rules) { rules.emplace_back(FuseExpansion); }

}  // namespace sard::cpu
