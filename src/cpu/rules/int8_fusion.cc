// Keeping bytes channels-last, and what can be done to a product of bytes on its way out.
#include "cpu/rules/int8.h"
#include "ops/cast.h"
#include "ops/movement.h"
#include "ops/quantize.h"

namespace sard::cpu {
namespace {

using enum Int8Product::Inputs;

std::string TurnBack(Patch& patch, const std::string& channels_last) {
  return Emit(patch, "ChannelsFirst", ChannelsFirst{}, {channels_last});
}

bool IsQuantizer(const GraphView& graph, const Node* node) {
  return QuantizedBy(graph, node) || graph.Match<ops::DynamicQuantizeLinear>(node);
}

// Adds a copy of the node that reads `x`, and takes over all its outputs but the first.
std::string AddReading(Patch& patch, const Node& node, const std::string& x) {
  Node copy = node;
  copy.inputs[0] = x;
  const std::vector<std::string> outputs =
      patch.AddNode(std::move(copy), static_cast<int>(node.outputs.size()));
  for (size_t i = 1; i < outputs.size(); ++i) patch.Replace(node.outputs[i], outputs[i]);
  return outputs[0];
}

std::optional<Patch> PushThroughConversion(const GraphView& graph, const Node& root) {
  const bool casts_sums =
      graph.Match<ops::Cast>(&root) && graph.Type(root.inputs[0]).element_type() == kInt32;
  if (!casts_sums && !ScalesWholeTensor(graph, &root) && !IsQuantizer(graph, &root))
    return std::nullopt;
  const auto turned = graph.ProducerAs<ChannelsFirst>(root.inputs[0]);
  const ElementType type = graph.Type(root.outputs[0]).element_type();
  if (!turned || !(IsByte(type) || type == kFloat32)) return std::nullopt;
  Patch patch("convert channels-last");
  patch.Replace(root.outputs[0], TurnBack(patch, AddReading(patch, root, turned.input(0))));
  return patch;
}

// Bytes that have just been turned back are transposed again, pooled or joined.
std::optional<Patch> PushThroughMovement(const GraphView& graph, const Node& root) {
  if (!root.HasInput(0) || !IsByte(graph.Type(root.inputs[0]).element_type())) return std::nullopt;
  const int rank = graph.Type(root.inputs[0]).rank();
  const auto turned = graph.ProducerAs<ChannelsFirst>(root.inputs[0]);
  const auto channels_last = [&](Patch& patch, const std::string& value) {
    return AddNewest(patch, "Transpose", {value}, {Attribute("perm", ToChannelsLast(rank))});
  };
  Patch patch("keep bytes channels-last");
  if (const auto transpose = graph.Match<ops::Transpose>(&root); transpose && turned) {
    for (int axis = 0; axis < rank; ++axis) {
      if (transpose->SourceAxis(axis, rank) != ToChannelsLast(rank)[axis]) return std::nullopt;
    }
    patch.Replace(root.outputs[0], turned.input(0));
  } else if (const auto pool = graph.Match<ops::Pool>(&root);
             pool && !root.HasOutput(1) && (rank == 3 || rank == 4)) {
    patch.Replace(root.outputs[0], TurnBack(patch, Emit(patch, "Int8Pool", Int8MaxPool{{*pool.op}},
                                                        {channels_last(patch, root.inputs[0])})));
  } else if (const auto concat = graph.Match<ops::Concat>(&root); concat && turned) {
    std::vector<std::string> parts;
    for (const std::string& input : root.inputs) parts.push_back(channels_last(patch, input));
    const int64_t axis = ToChannelsFirst(rank)[NormalizeAxis(concat->axis, rank)];
    patch.Replace(root.outputs[0],
                  TurnBack(patch, AddNewest(patch, "Concat", parts, {Attribute("axis", axis)})));
  } else {
    return std::nullopt;
  }
  return patch;
}

// The input of a residual block has been transposed for its convolution already.
std::optional<Patch> ReuseTransposedBytes(const GraphView& graph, const Node& root) {
  const auto transpose = graph.Match<ops::Transpose>(&root);
  const Node* dequantize = transpose ? graph.Producer(root.inputs[0]) : nullptr;
  if (!DequantizedBy(graph, dequantize)) return std::nullopt;
  for (const Node* reader : graph.Readers(dequantize->inputs[0])) {
    const auto twin = graph.Match<ops::Transpose>(reader);
    if (!twin || twin->perm != transpose->perm) continue;
    Patch patch("reuse transposed bytes");
    patch.Replace(root.outputs[0], AddReading(patch, *dequantize, twin.output()));
    return patch;
  }
  return std::nullopt;
}

// Floats transpose faster than bytes do.
std::optional<Patch> TransposeBeforeQuantizing(const GraphView& graph, const Node& root) {
  if (!graph.Match<ops::Transpose>(&root)) return std::nullopt;
  const Node* quantizer = passes::SoleProducer(graph, root.inputs[0]);
  if (!IsQuantizer(graph, quantizer)) return std::nullopt;
  Patch patch("transpose before quantising");
  Node transpose = root;
  transpose.inputs[0] = quantizer->inputs[0];
  patch.Replace(root.outputs[0],
                AddReading(patch, *quantizer, patch.AddNode(std::move(transpose))[0]));
  return patch;
}

// A product that only one node reads, and that is about to take that node in.
struct Draft {
  static std::optional<Draft> Of(const GraphView& graph, const std::string& value) {
    const auto product = graph.SoleProducerAs<Int8Product>(value);
    if (!product) return std::nullopt;
    Draft draft = {*product.op, product.node->inputs, &graph.Type(value)};
    draft.inputs.resize(kNumInputs);
    return draft;
  }

  // Whether it gives floats, which so far are only scaled and shifted.
  bool IsAffine() const {
    return op.OutputType() == kFloat32 && inputs[kAddend].empty() &&
           op.activation.kind == simd::Activation::kIdentity;
  }
  // A constant that changes no shape, and is the same down each column.
  std::optional<std::vector<double>> Columns(const GraphView& graph,
                                             const std::string& value) const {
    if (graph.Type(value).rank() > type->rank()) return std::nullopt;
    return ForEachColumn(Weights(graph, value), op.columns());
  }

  bool TakeConstantFactor(const GraphView& graph, const std::string& factor) {
    const auto factors = Columns(graph, factor);
    if (!factors) return false;
    for (size_t c = 0; c < op.scales.size(); ++c) op.scales[c] *= (*factors)[c];
    return true;
  }

  bool TakeFactor(const GraphView& graph, const std::string& factor) {
    if (!op.bias.empty()) return false;  // Scaled apart, a sum and its bias would cancel inexactly.
    if (TakeConstantFactor(graph, factor)) return true;
    if (!inputs[kXScale].empty()) return false;
    // The scale of dynamically quantised bytes comes multiplied by that of the weights.
    std::string varying = factor;
    for (const auto [constant, rest] :
         OperandsOf(graph, graph.Producer(factor), ops::Binary::Fn::kMul)) {
      if (!TakeConstantFactor(graph, constant)) continue;
      varying = rest;
      break;
    }
    inputs[kXScale] = varying;
    return HasOneElement(graph, varying) && graph.Type(varying).rank() <= type->rank();
  }

  bool TakeTerm(const GraphView& graph, const std::string& term) {
    if (const auto terms = Columns(graph, term)) {
      op.bias.resize(terms->size());
      for (size_t c = 0; c < terms->size(); ++c) op.bias[c] += (*terms)[c];
      return true;
    }
    inputs[kAddend] = term;
    return passes::SameDims(*type, graph.Type(term));
  }

  Patch Replacing(const Node& root) const {
    Patch patch("fuse into the epilogue of a product");
    patch.Replace(root.outputs[0], EmitProduct(patch, op, inputs));
    return patch;
  }

  Int8Product op;
  std::vector<std::string> inputs;
  const ValueType* type;
};

std::optional<Patch> FuseArithmetic(const GraphView& graph, const Node& root) {
  const bool adds = static_cast<bool>(passes::AsBinary(graph, &root, ops::Binary::Fn::kAdd));
  if (!adds && !passes::AsBinary(graph, &root, ops::Binary::Fn::kMul)) return std::nullopt;
  for (const auto [x, other] : OperandsOf(graph, &root)) {
    std::optional<Draft> draft = Draft::Of(graph, x);
    if (draft && draft->IsAffine() &&
        (adds ? draft->TakeTerm(graph, other) : draft->TakeFactor(graph, other))) {
      return draft->Replacing(root);
    }
  }
  return std::nullopt;
}

// A Cast to float, an activation or a QuantizeLinear.
std::optional<Patch> FuseUnary(const GraphView& graph, const Node& root) {
  std::optional<Draft> draft = root.HasInput(0) ? Draft::Of(graph, root.inputs[0]) : std::nullopt;
  if (!draft || draft->op.output) return std::nullopt;
  Int8Product& op = draft->op;
  if (op.scales.empty()) {
    if (!graph.Match<ops::Cast>(&root) || !IsFloat32(graph, root.outputs[0])) return std::nullopt;
    op.scales.assign(op.columns(), 1);
  } else if (const auto activation = AsActivation(graph, root)) {
    if (op.activation.kind != simd::Activation::kIdentity) return std::nullopt;
    op.activation = *activation;
  } else {
    op.output = QuantizedBy(graph, &root);
    if (!op.output || !op.activation.IsClamp() || !draft->inputs[kAddend].empty())
      return std::nullopt;
  }
  return draft->Replacing(root);
}

// The product whose bytes the node dequantises, on their own scale, if it has no residual yet.
std::optional<Draft> DequantizedProduct(const GraphView& graph, const Node* node) {
  const std::optional<ByteScale> scale = DequantizedBy(graph, node);
  std::optional<Draft> draft = scale ? Draft::Of(graph, node->inputs[0]) : std::nullopt;
  return draft && !draft->op.residual && draft->op.output == scale ? draft : std::nullopt;
}

// QuantizeLinear(clamp(DequantizeLinear(product) + DequantizeLinear(addend))), or without either
// the clamp or the addend.
std::optional<Patch> FuseResidual(const GraphView& graph, const Node& root) {
  const std::optional<ByteScale> output = QuantizedBy(graph, &root);
  const Node* node = output ? passes::SoleProducer(graph, root.inputs[0]) : nullptr;
  if (!node) return std::nullopt;
  Int8Product::Residual residual = {.output = *output};
  if (const auto activation = AsActivation(graph, *node); activation && activation->IsClamp()) {
    residual.clamp = *activation;
    node = passes::SoleProducer(graph, node->inputs[0]);
  }
  if (std::optional<Draft> draft = DequantizedProduct(graph, node)) {
    draft->op.residual = residual;
    return draft->Replacing(root);
  }
  for (const auto [x, addend] : OperandsOf(graph, node, ops::Binary::Fn::kAdd)) {
    std::optional<Draft> draft = DequantizedProduct(graph, passes::SoleProducer(graph, x));
    const Node* other = graph.Producer(addend);
    residual.addend = draft ? DequantizedBy(graph, other) : std::nullopt;
    if (!draft || !residual.addend || !passes::SameDims(*draft->type, graph.Type(other->inputs[0])))
      continue;
    draft->inputs[kAddend] = other->inputs[0];
    draft->op.residual = residual;
    return draft->Replacing(root);
  }
  return std::nullopt;
}

}  // namespace

void AddInt8LayoutRules(passes::Rules& rules) {
  rules.insert(rules.end(), {PushThroughConversion, PushThroughMovement, ReuseTransposedBytes});
}

void AddInt8EpilogueRules(passes::Rules& rules) {
  rules.insert(rules.end(), {TransposeBeforeQuantizing, FuseArithmetic, FuseUnary, FuseResidual});
}

}  // namespace sard::cpu
