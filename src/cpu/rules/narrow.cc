// The spellings of narrow weights all become one Coding.
#include "cpu/rules/narrow.h"

#include <algorithm>

#include "ops/block_quantized.h"
#include "ops/cast.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "tensor/index.h"

namespace sard::cpu {
namespace {

const StoredTensor* ConstantMatrix(const GraphView& graph, const std::string& value) {
  const StoredTensor* constant = graph.Constant(value);
  return constant && constant->dims.size() == 2 && !constant->data.empty() ? constant : nullptr;
}

bool HasConstantScales(const GraphView& graph, const CodedWeights& weights) {
  const StoredTensor* zeros = graph.Constant(weights.zero_points);
  return Weights(graph, weights.scales) &&
         (weights.zero_points.empty() || (zeros && !IsHalf(zeros->type)));
}

std::optional<CodedWeights> FromDequantize(const GraphView& graph, const std::string& value) {
  const auto dequantize = graph.ProducerAs<ops::DequantizeLinear>(value);
  const StoredTensor* codes = dequantize ? ConstantMatrix(graph, dequantize.input(0)) : nullptr;
  if (!codes || !IsInteger(codes->type) || BitWidth(codes->type) > 8 || !IsFloat32(graph, value)) {
    return std::nullopt;
  }
  CodedWeights weights = {{BitWidth(codes->type), codes->dims[0], codes->dims[1]},
                          dequantize.input(0),
                          dequantize.input(1),
                          InputOrNone(*dequantize.node, 2)};
  if (!HasConstantScales(graph, weights)) return std::nullopt;
  if (graph.Scalar(weights.scales)) return weights;
  const auto [axis, block_size] = dequantize->granularity;
  int64_t *along = &weights.coding.block_rows, *across = &weights.coding.block_columns;
  if (NormalizeAxis(axis, 2) == 1) std::swap(along, across);
  *along = std::max<int64_t>(block_size, 1);
  if (block_size > 0) *across = 1;
  return weights;
}

std::optional<Patch> LowerMatMulNBits(const GraphView& graph, const Node& root) {
  using Op = ops::MatMulNBits;
  const auto op = graph.Match<Op>(&root);
  if (!op) return std::nullopt;
  const CodedWeights weights = {{.bits = op->bits,
                                 .rows = op->columns,
                                 .columns = op->depth,
                                 .stride = op->codes(),
                                 .block_rows = 1,
                                 .block_columns = op->block_size,
                                 .zero_multiple = 8 / op->bits,
                                 .default_zero = 1 << (op->bits - 1)},
                                op.input(Op::kB),
                                op.input(Op::kScales),
                                InputOrNone(root, Op::kZeroPoints)};
  const StoredTensor* codes = graph.Constant(weights.codes);
  if (!codes || codes->data.empty() || !HasConstantScales(graph, weights)) return std::nullopt;
  if (root.HasInput(Op::kGroups)) {
    const StoredTensor* given = graph.Constant(op.input(Op::kGroups));
    if (!given) return std::nullopt;
    const std::vector<int64_t> groups = given->ToTensor().ToVector<int64_t>();
    for (int64_t k = 0; k < op->depth; ++k) {
      if (groups[k] != k / op->block_size) return std::nullopt;
    }
  }
  Patch patch("pack the weights of MatMulNBits");
  const FusedGemm gemm = {.transposed = true, .coding = weights.coding, .may_round = op->may_round};
  std::string y =
      Emit(patch, "Gemm", gemm,
           {op.input(Op::kA), weights.codes, "", "", weights.scales, weights.zero_points});
  if (root.HasInput(Op::kBias)) y = AddNewest(patch, "Add", {y, op.input(Op::kBias)});
  patch.Replace(root.outputs[0], y);
  return patch;
}

Patch Gathering(const Node& root, const CodedWeights& table, bool pads) {
  Patch patch("gather from a quantised table");
  patch.Replace(root.outputs[0],
                Emit(patch, "Gather", GatherRows{table.coding, pads},
                     {table.codes, root.inputs[1], table.scales, table.zero_points}));
  return patch;
}

std::optional<Patch> LowerGatherBlockQuantized(const GraphView& graph, const Node& root) {
  using Op = ops::GatherBlockQuantized;
  const auto op = graph.Match<Op>(&root);
  const StoredTensor* codes = op ? ConstantMatrix(graph, op.input(Op::kData)) : nullptr;
  if (!codes || !IsInteger(codes->type) || NormalizeAxis(op->gather_axis, 2) != 0 ||
      op->block_size == 0) {
    return std::nullopt;
  }
  const int per_element = op->CodesPerElement(codes->type);
  const bool along_rows = NormalizeAxis(op->quantize_axis, 2) == 1;
  const CodedWeights table = {{.bits = BitWidth(codes->type) / per_element,
                               .rows = codes->dims[0],
                               .columns = codes->dims[1] * per_element,
                               .block_rows = along_rows ? 1 : op->block_size,
                               .block_columns = along_rows ? op->block_size : 1,
                               .zero_multiple = per_element,
                               .default_zero = op->DefaultZeroPoint(codes->type)},
                              op.input(Op::kData),
                              op.input(Op::kScales),
                              InputOrNone(root, Op::kZeroPoints)};
  if (!HasConstantScales(graph, table)) return std::nullopt;
  return Gathering(root, table, /*pads=*/true);
}

std::optional<Patch> LowerGather(const GraphView& graph, const Node& root) {
  const auto gather = graph.Match<ops::Gather>(&root);
  const auto table = gather ? FindCodedWeights(graph, gather.input(0)) : std::nullopt;
  if (!table || table->transposed || NormalizeAxis(gather->axis, 2) != 0) return std::nullopt;
  if (!table->scales.empty()) return Gathering(root, *table, /*pads=*/false);
  Patch patch("gather before widening");
  const std::string rows = AddNewest(patch, "Gather", {table->codes, gather.input(1)});
  patch.Replace(gather.output(),
                AddNewest(patch, "Cast", {rows}, {Attribute("to", static_cast<int>(kFloat32))}));
  return patch;
}

// Winograd's method, which needs floats, saves more than bfloat16 does. With few channels, rounding
// the image costs as much as it saves, and with few maps a strip is mostly padding.
bool GainsFromBf16(const FusedConv& fused, const std::vector<int64_t>& dims) {
  constexpr int kFewestChannels = 16, kFewestMaps = 16;
  const bool suits_winograd = fused.conv.group == 1 && HasWinogradWindow(fused.conv, dims);
  return !fused.depthwise && !suits_winograd && dims[1] >= kFewestChannels &&
         dims[0] / fused.conv.group >= kFewestMaps;
}

// The narrow layers of an inverted residual block: the projection after the depthwise convolution,
// and squeeze-and-excite on its one pixel. They have little arithmetic to save, and all that the
// block knows passes through them, so their errors add up.
bool IsBottleneck(const GraphView& graph, const Node& conv, const std::vector<int64_t>& dims) {
  const std::string& x = conv.inputs[FusedConv::kX];
  const auto producer = graph.ProducerAs<FusedConv>(x);
  if (producer && producer->depthwise && dims[0] < dims[1]) return true;
  const ValueType& type = graph.Type(x);
  const auto is_one = [](const Dim& size) { return size.Is(1); };
  return conv.HasInput(FusedConv::kGate) ||
         (type.has_rank() && type.rank() > 2 &&
          std::all_of(type.dims().begin() + 1, type.dims().end() - 1, is_one));
}

template <class Op>
std::optional<Patch> AllowRounding(const GraphView& graph, const Node& root) {
  const auto product = graph.Match<Op>(&root);
  if (!product || product->may_round) return std::nullopt;
  Op fused = *product.op;
  if constexpr (std::is_same_v<Op, FusedConv>) {
    const std::vector<int64_t>& dims = graph.Constant(root.inputs[Op::kWeights])->dims;
    if (!GainsFromBf16(fused, dims) || IsBottleneck(graph, root, dims)) return std::nullopt;
  } else {
    if (root.HasInput(Op::kScales)) return std::nullopt;
  }
  fused.may_round = true;
  Patch patch("compute in bfloat16");
  patch.Replace(root.outputs[0], Emit(patch, root.op_type, std::move(fused), root.inputs));
  return patch;
}

}  // namespace

std::optional<CodedWeights> FindCodedWeights(const GraphView& graph, std::string value) {
  // A smaller matrix stays in the cache either way, and is quicker in float.
  constexpr size_t kLeastHalfBytes = 32 << 10;
  if (!IsFloat32(graph, value) || graph.Type(value).rank() != 2) return std::nullopt;
  bool transposed = false;
  const auto peel_transpose = [&] {
    if (const auto transpose = graph.ProducerAs<ops::Transpose>(value)) {
      transposed ^= transpose->SourceAxis(0, 2) == 1;
      value = transpose.input(0);
    }
  };
  peel_transpose();
  std::optional<CodedWeights> weights = FromDequantize(graph, value);
  if (const auto cast = graph.ProducerAs<ops::Cast>(value)) {
    value = cast.input(0);
    peel_transpose();
    const StoredTensor* halves = ConstantMatrix(graph, value);
    if (halves && IsHalf(halves->type) && halves->data.size() >= kLeastHalfBytes) {
      weights = CodedWeights{{16, halves->dims[0], halves->dims[1]}, value};
    }
  }
  if (weights) weights->transposed = transposed;
  return weights;
}

std::optional<std::string> EmitCodedProduct(Patch& patch, const std::string& x,
                                            const CodedWeights& weights, bool transposes) {
  const Coding& coding = weights.coding;
  const FusedGemm gemm = {.transposed = weights.transposed != transposes, .coding = coding};
  const int64_t depth = gemm.transposed ? coding.columns : coding.rows;
  const int64_t block = gemm.transposed ? coding.block_columns : coding.block_rows;
  if (block < depth && block % simd::NarrowLayout::kDepthUnit != 0) return std::nullopt;
  return Emit(patch, "Gemm", gemm, {x, weights.codes, "", "", weights.scales, weights.zero_points});
}

void AddCodedWeightRules(passes::Rules& rules) {
  rules.insert(rules.end(), {LowerMatMulNBits, LowerGatherBlockQuantized, LowerGather});
}

void AddHalfWeightRules(passes::Rules& rules) {
  passes::Rules all;
  AddProductRules(all);
  for (passes::Rule& rule : all) {
    rules.emplace_back([rule = std::move(rule)](const GraphView& graph, const Node& root) {
      const auto is_half = [&](const std::string& input) {
        const std::optional<CodedWeights> weights = FindCodedWeights(graph, input);
        return weights && weights->scales.empty();
      };
      return std::any_of(root.inputs.begin(), root.inputs.end(), is_half) ? rule(graph, root)
                                                                          : std::nullopt;
    });
  }
}

void AddRoundingRule(passes::Rules& rules) {
  rules.insert(rules.end(), {AllowRounding<FusedGemm>, AllowRounding<FusedConv>});
}

}  // namespace sard::cpu
