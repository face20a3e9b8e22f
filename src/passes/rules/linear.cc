// Folding the neighbours of Conv, ConvTranspose, MatMul and Gemm into them.
#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "passes/hand_made.h"
#include "passes/rules.h"
#include "tensor/convert.h"

namespace sard::passes {
namespace {

using Fn = ops::Binary::Fn;
using Reals = std::vector<double>;

// A node whose output is linear in its weights, input 1, with channels on axis 1 and an optional
// bias as input 2.
struct Layer {
  const Node* node;
  const StoredTensor* weights;
  int64_t channels;
  // The channel of weights[i, j, ...] is i, or else j within the group that i belongs to.
  bool channels_first;
  int64_t groups = 1;
  double bias_factor = 1;
};

std::optional<Layer> LayerOf(const GraphView& graph, const Node* node) {
  const auto transposed = graph.Match<ops::ConvTranspose>(node);
  const auto gemm = graph.Match<ops::Gemm>(node);
  if (!transposed && !(gemm && gemm->broadcasts) && !graph.Match<ops::Conv>(node)) {
    return std::nullopt;
  }
  if (gemm && gemm->any_rank && graph.Type(gemm.input(0)).rank() != 2) return std::nullopt;
  const StoredTensor* weights = graph.Constant(node->inputs[1]);
  if (!weights || !IsFloat(weights->type) || weights->data.empty()) return std::nullopt;
  const std::vector<int64_t>& dims = weights->dims;
  if (transposed) {
    return Layer{node, weights, dims[1] * transposed->group, false, transposed->group};
  }
  const bool first = !gemm || gemm->transpose_b;
  return Layer{node, weights, dims[first ? 0 : 1], first, 1, gemm ? gemm->beta : 1};
}

// A constant's elements, if broadcasting it to `rank` axes gives one number for each channel.
std::optional<Reals> PerChannel(const GraphView& graph, const std::string& value, int rank,
                                int64_t channels) {
  const StoredTensor* constant = graph.Constant(value);
  if (!constant || std::ssize(constant->dims) > rank) return std::nullopt;
  int axis = rank - static_cast<int>(constant->dims.size());
  for (const int64_t size : constant->dims) {
    if (size != 1 && (axis != 1 || size != channels)) return std::nullopt;
    ++axis;
  }
  Reals values = constant->ToTensor().ToVector<double>();
  values.resize(channels, values[0]);
  return values;
}

// x * scale + shift. An empty list does nothing.
struct ChannelAffine {
  Reals scale = {};
  Reals shift = {};
  // A normalisation switches a channel off with a scale near 0, whose weights may then underflow.
  bool may_underflow = false;
};

std::optional<ChannelAffine> AffineOfNorm(const GraphView& graph,
                                          const Matched<ops::BatchNormalization>& norm,
                                          int64_t channels) {
  using Op = ops::BatchNormalization;
  if (norm->training || !norm->per_channel || norm.node->outputs.size() != 1) return std::nullopt;
  Reals lists[Op::kVariance + 1];
  for (const int input : {Op::kScale, Op::kBias, Op::kMean, Op::kVariance}) {
    std::optional<Reals> list = PerChannel(graph, norm.input(input), 2, channels);
    if (!list) return std::nullopt;
    lists[input] = std::move(*list);
  }
  ChannelAffine affine{lists[Op::kScale], lists[Op::kBias], true};
  for (int64_t c = 0; c < channels; ++c) {
    affine.scale[c] /= std::sqrt(lists[Op::kVariance][c] + norm->epsilon);
    affine.shift[c] -= lists[Op::kMean][c] * affine.scale[c];
  }
  return affine;
}

// What the node does to the layer's output, which is its first operand.
std::optional<ChannelAffine> AffineOf(const GraphView& graph, const Matched<ops::Binary>& binary,
                                      const std::string& operand, const Layer& layer) {
  const int rank = static_cast<int>(layer.weights->dims.size());
  std::optional<Reals> values = PerChannel(graph, operand, rank, layer.channels);
  if (!values || binary->legacy_axis) return std::nullopt;
  if (binary->fn == Fn::kMul) return ChannelAffine{.scale = *values};
  if (binary->fn == Fn::kAdd) return ChannelAffine{.shift = *values};
  for (double& value : *values) value = binary->fn == Fn::kDiv ? 1 / value : -value;
  if (binary->fn == Fn::kDiv) return ChannelAffine{.scale = *values};
  if (binary->fn == Fn::kSub) return ChannelAffine{.shift = *values};
  return std::nullopt;
}

// Tells whether a type keeps numbers to its full precision.
class Range {
 public:
  Range(ElementType type, bool may_underflow)
      : least_(type == kFloat16 ? 0x1p-14
               : may_underflow  ? 0
                                : 0x1p-126),
        largest_(type == kFloat16   ? 65504
                 : type == kFloat64 ? 1e308
                                    : 3e38) {}

  // A number that was already subnormal may grow.
  bool Holds(double number, double before) const {
    const double size = std::abs(number);
    return size <= largest_ && (size >= least_ || size == 0 || size >= std::abs(before));
  }

 private:
  double least_, largest_;
};

bool IsExactIn(ElementType type, double number) {
  return Tensor::Of({}, Reals{number}, type).At<double>(0) == number;
}

// Calls `visit(channel, weight)`, and then `finish(row index, row)`. It goes row by row, as weights
// may be far too large to hold as doubles.
template <class Visit, class Finish>
void ForEachWeight(const Layer& layer, const Visit& visit, const Finish& finish) {
  const StoredTensor& weights = *layer.weights;
  weights.Validate();
  const Bytes source = weights.data.Loaded();
  const int64_t rows = weights.dims[0], columns = weights.dims[1];
  Reals row(Shape(weights.dims).NumElements() / rows);
  const int64_t length = std::ssize(row), taps = length / columns;
  const size_t row_bytes = length * ElementSize(weights.type);
  for (int64_t i = 0; i < rows; ++i) {
    ConvertElements(weights.type, source.data() + i * row_bytes, kFloat64, row.data(), length);
    const int64_t group_start = i * layer.groups / rows * columns;
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t channel = layer.channels_first ? i : group_start + j;
      for (int64_t k = 0; k < taps; ++k) visit(channel, row[j * taps + k]);
    }
    finish(i, row);
  }
}

// Nothing if a weight would leave the type's range. Adds the old weights to `surveys`.
std::optional<Tensor> ScaleWeights(const Layer& layer, const Reals& scale, const Range& range,
                                   std::vector<WeightSurvey>& surveys) {
  const ElementType type = layer.weights->type;
  Tensor scaled(type, layer.weights->dims);
  bool fits = true;
  ForEachWeight(
      layer,
      [&](int64_t channel, double& weight) {
        surveys[channel].Add(weight);
        fits &= range.Holds(weight * scale[channel], weight);
        weight *= scale[channel];
      },
      [&](int64_t i, const Reals& row) {
        ConvertElements(kFloat64, row.data(), type,
                        scaled.bytes() + i * row.size() * ElementSize(type), std::ssize(row));
      });
  return fits ? std::optional(scaled) : std::nullopt;
}

std::optional<Patch> FoldAffine(const GraphView& graph, const Node& root, const Layer& layer,
                                const ChannelAffine& affine, const SimplifyOptions& options) {
  Node fused = *layer.node;
  const ElementType type = layer.weights->type;
  const bool has_bias = fused.HasInput(2) && layer.bias_factor != 0;
  std::optional<Reals> bias =
      has_bias ? PerChannel(graph, fused.inputs[2], 2, layer.channels) : Reals(layer.channels);
  if (!bias) return std::nullopt;
  const Range range(type, affine.may_underflow);
  for (int64_t c = 0; c < layer.channels; ++c) {
    const double before = (*bias)[c];
    if (has_bias) (*bias)[c] *= layer.bias_factor;
    if (!affine.scale.empty()) (*bias)[c] *= affine.scale[c];
    if (!affine.shift.empty()) (*bias)[c] += affine.shift[c];
    if (!range.Holds((*bias)[c], affine.shift.empty() ? before : 0)) return std::nullopt;
  }

  // A product with 0 keeps the sign of the sum, and a sum of zeros would not.
  if (affine.shift.empty() && std::ranges::count(affine.scale, 0.0) > 0) return std::nullopt;

  Patch patch("fold " + root.op_type + " into " + fused.op_type);
  std::vector<WeightSurvey> surveys(layer.channels);
  if (!affine.scale.empty()) {
    const bool keeps_original = !graph.OnlyReader(fused.inputs[1]);
    if (keeps_original && std::ssize(layer.weights->data) > options.max_growth) {
      return std::nullopt;
    }
    const std::optional<Tensor> weights = ScaleWeights(layer, affine.scale, range, surveys);
    if (!weights) return std::nullopt;
    fused.inputs[1] = patch.Constant(*weights);
  } else if (has_bias) {
    ForEachWeight(
        layer, [&](int64_t channel, double weight) { surveys[channel].Add(weight); },
        [](int64_t, const Reals&) {});
  }
  // Sums that are exact as written must stay so.
  for (int64_t c = 0; c < layer.channels; ++c) {
    if (!surveys[c].LooksHandMade()) continue;
    int exponent = 0;
    const bool scales_exactly =
        affine.scale.empty() || std::abs(std::frexp(affine.scale[c], &exponent)) == 0.5;
    if (!scales_exactly || !IsExactIn(type, (*bias)[c])) return std::nullopt;
  }
  if (has_bias || !affine.shift.empty()) {
    fused.inputs.resize(3);
    fused.inputs[2] = patch.Constant(Tensor::Of({layer.channels}, *bias, type));
    fused.RemoveAttribute("beta");
  }
  patch.Replace(root.outputs[0], patch.AddNode(std::move(fused))[0]);
  return patch;
}

std::optional<Patch> FoldIntoLayer(const GraphView& graph, const Node& root,
                                   const SimplifyOptions& options) {
  if (const auto norm = graph.Match<ops::BatchNormalization>(&root)) {
    const std::optional<Layer> layer = LayerOf(graph, SoleProducer(graph, norm.input(0)));
    const auto affine = layer ? AffineOfNorm(graph, norm, layer->channels) : std::nullopt;
    return affine ? FoldAffine(graph, root, *layer, *affine, options) : std::nullopt;
  }
  const auto binary = graph.Match<ops::Binary>(&root);
  for (const auto [x, operand] : OperandsOf(graph, binary.node)) {
    const std::optional<Layer> layer = LayerOf(graph, SoleProducer(graph, x));
    if (const auto affine = layer ? AffineOf(graph, binary, operand, *layer) : std::nullopt) {
      return FoldAffine(graph, root, *layer, *affine, options);
    }
  }
  return std::nullopt;
}

std::optional<Patch> FoldPadIntoConv(const GraphView& graph, const Node& root) {
  const auto conv = graph.Match<ops::Conv>(&root);
  if (!conv || conv->window.pads_to_same()) return std::nullopt;
  const auto pad = graph.ProducerAs<ops::Pad>(conv.input(0));
  if (!pad || pad->mode != ops::Pad::Mode::kConstant || pad->value != 0 ||
      (pad.node->HasInput(2) && graph.Scalar(pad.input(2)) != 0.0)) {
    return std::nullopt;
  }
  std::optional<Tensor> lists[4];
  for (const size_t input : {1, 3}) {
    if (!pad.node->HasInput(input)) continue;
    const StoredTensor* list = graph.Constant(pad.input(input));
    if (!list) return std::nullopt;
    lists[input] = list->ToTensor();
  }
  const int rank = graph.Type(pad.input(0)).rank();
  if (rank < 3) return std::nullopt;
  const ops::Pad::Amounts amounts =
      pad->AmountsFor(rank, lists[1] ? &*lists[1] : nullptr, lists[3] ? &*lists[3] : nullptr);
  std::vector<int64_t> pads;
  for (const Shape* side : {&amounts.before, &amounts.after}) {
    if ((*side)[0] != 0 || (*side)[1] != 0) return std::nullopt;
    for (int axis = 0; axis < rank - 2; ++axis) {
      const int64_t amount = (*side)[axis + 2];
      if (amount < 0 || amount > INT32_MAX) return std::nullopt;
      pads.push_back(amount + (side == &amounts.before ? conv->window.pad_begin(axis)
                                                       : conv->window.pad_end(axis)));
    }
  }
  Node fused = root;
  fused.inputs[0] = pad.input(0);
  fused.RemoveAttribute("auto_pad");
  fused.SetAttribute({"pads", std::move(pads)});
  Patch patch("fold Pad into Conv");
  patch.Replace(conv.output(), patch.AddNode(std::move(fused))[0]);
  return patch;
}

std::optional<Patch> FuseGemm(const GraphView& graph, const Node& root) {
  if (graph.opset() < 7) return std::nullopt;
  for (const auto [x, bias] : OperandsOf(graph, &root, Fn::kAdd)) {
    const auto product = graph.SoleProducerAs<ops::MatMul>(x);
    if (!product || !graph.Constant(bias) || !IsFloat(graph.Type(bias).element_type()) ||
        graph.Type(product.input(0)).rank() != 2 || graph.Type(product.input(1)).rank() != 2 ||
        !SameDims(graph.Type(product.output()), graph.Type(root.outputs[0]))) {
      continue;
    }
    Patch patch("fuse Gemm");
    Node gemm("Gemm", {product.input(0), product.input(1), bias}, {});
    gemm.name = product.node->name;
    patch.Replace(root.outputs[0], patch.AddNode(std::move(gemm))[0]);
    return patch;
  }
  return std::nullopt;
}

std::optional<Patch> FoldTransposeIntoGemm(const GraphView& graph, const Node& root) {
  const auto gemm = graph.Match<ops::Gemm>(&root);
  for (size_t side = 0; gemm && side < 2; ++side) {
    const auto transpose = graph.ProducerAs<ops::Transpose>(gemm.input(side));
    if (gemm->any_rank && graph.Type(gemm.input(side)).rank() != 2) continue;
    if (!transpose || transpose->SourceAxis(0, 2) != 1) continue;
    Node fused = root;
    fused.inputs[side] = transpose.input(0);
    fused.SetAttribute(side == 0 ? Attribute("transA", gemm->transpose_a ? 0 : 1)
                                 : Attribute("transB", gemm->transpose_b ? 0 : 1));
    Patch patch("fold Transpose into Gemm");
    patch.Replace(gemm.output(), patch.AddNode(std::move(fused))[0]);
    return patch;
  }
  return std::nullopt;
}

}  // namespace

void AddLinearRules(Rules& rules, const SimplifyOptions& options) {
  rules.emplace_back([options](const GraphView& graph, const Node& root) {
    return FoldIntoLayer(graph, root, options);
  });
  rules.insert(rules.end(), {FoldPadIntoConv, FuseGemm, FoldTransposeIntoGemm});
}

}  // namespace sard::passes
