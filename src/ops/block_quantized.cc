#include "ops/block_quantized.h"

#include <bit>

#include "ops/contrib.h"

namespace sard::ops {
namespace {

int ParseBits(const OpNode& node) {
  const int64_t bits = node.Int("bits");
  if (bits != 2 && bits != 4 && bits != 8) Fail<ModelError>("bits is {}. Use 2, 4 or 8.", bits);
  return static_cast<int>(bits);
}

int64_t ParseBlockSize(const OpNode& node) {
  const int64_t size = node.Int("block_size");
  if (size < 16 || !std::has_single_bit(static_cast<uint64_t>(size))) {
    Fail<ModelError>("block_size is {}. Use a power of 2, from 16 up.", size);
  }
  return size;
}

// Older files hold these inputs flat, so only the number of elements counts.
void CheckCount(const ShapeContext& ctx, int input, const Shape& wanted) {
  if (SurelyDifferent(ElementsFrom(ctx.Input(input)), wanted.NumElements())) {
    Fail<ShapeError>("{} does not fit K, N, bits and block_size. Give it the shape {}.",
                     ctx.DescribeInput(input), wanted);
  }
}

}  // namespace

Schema MatMulNBits::Describe() {
  return ContribSchema("MatMulNBits", "A matrix product with weights that are quantised in blocks.")
      .Input("A", "T1")
      .Input("B", "T2")
      .Input("scales", "T1")
      .Input("zero_points", "T3", kOptional)
      .Input("g_idx", "T4", kOptional)
      .Input("bias", "T1", kOptional)
      .Output("Y", "T1")
      .RequiredAttr("K", AttrType::kInt)
      .RequiredAttr("N", AttrType::kInt)
      .RequiredAttr("block_size", AttrType::kInt)
      .Attr("accuracy_level", 0)
      .Attr("bits", 4)
      .Attr("weight_prepacked", 0)
      .Allow("T1", kContribFloats)
      .Allow("T2", kUInt8)
      .Allow("T3", kContribFloats | kUInt8)
      .Allow("T4", kInt32);
}

MatMulNBits MatMulNBits::Parse(const OpNode& node) {
  RefuseFeatures(node, {"weight_prepacked"});
  constexpr int64_t kInt8Accuracy = 4;
  const MatMulNBits op = {.depth = PositiveInt(node, "K"),
                          .columns = PositiveInt(node, "N"),
                          .bits = ParseBits(node),
                          .block_size = ParseBlockSize(node),
                          .may_round = node.Int("accuracy_level") == kInt8Accuracy};
  CheckedMul(CheckedMul(op.blocks(), op.block_size), op.columns);
  return op;
}

void MatMulNBits::Infer(ShapeContext& ctx) const {
  // A B with no elements stands for zeros, and then what would decode it does not matter.
  if (SurelyDifferent(ElementsFrom(ctx.Input(kB)), 0)) {
    CheckCount(ctx, kB, {columns, blocks(), block_size / 8 * bits});
    CheckCount(ctx, kScales, {columns, blocks()});
    if (const ElementType type = ctx.Input(kZeroPoints).element_type(); type != kUndefined) {
      CheckCount(ctx, kZeroPoints,
                 {columns, type == kUInt8 ? packed_zero_points() * bits / 8 : blocks()});
    }
    if (SurelyDifferent(ElementsFrom(ctx.Input(kGroups)), codes())) {
      CheckCount(ctx, kGroups, {depth});
    }
  }
  CheckDims(ctx, kBias, {columns});
  if (!ctx.HasRank(kA)) return;
  CheckLeastRank(ctx, kA, 1);
  Dims dims = ctx.Input(kA).dims();
  ctx.Unify(dims.back(), depth, "the last size of A, and K");
  dims.back() = columns;
  ctx.SetDims(0, std::move(dims));
}

Dim MatMulNBits::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * depth;
}

Schema GatherBlockQuantized::Describe() {
  return ContribSchema("GatherBlockQuantized", "Gather from a table that is quantised in blocks.")
      .Input("data", "T1")
      .Input("indices", "Tind")
      .Input("scales", "T2")
      .Input("zero_points", "T1", kOptional)
      .Output("output", "T2")
      .Attr("bits", 4)
      .Attr("block_size", 128)
      .Attr("gather_axis", 0)
      .Attr("quantize_axis", 1)
      .Allow("T1", kFloat8Types | kFloat4E2M1 | kInt4 | kUInt4 | kUInt8)
      .Allow("T2", kContribFloats)
      .Allow("Tind", {kInt32, kInt64});
}

GatherBlockQuantized GatherBlockQuantized::Parse(const OpNode& node) {
  return {.gather_axis = node.Int("gather_axis"),
          .quantize_axis = node.Int("quantize_axis"),
          .block_size = node.Int("block_size") == 0 ? 0 : ParseBlockSize(node),
          .bits = ParseBits(node)};
}

void GatherBlockQuantized::Infer(ShapeContext& ctx) const {
  const ElementType type = ctx.Input(kData).element_type();
  if (!ctx.HasRank(kData) || type == kUndefined) return;
  Dims dims = ctx.Input(kData).dims();
  const int rank = ctx.Input(kData).rank();
  const int gathered = ctx.Axis("gather_axis", gather_axis, rank);
  const int blocked = ctx.Axis("quantize_axis", quantize_axis, rank);
  if (type == kUInt8 && (gathered != 0 || blocked != rank - 1 || rank == 1)) {
    Fail<ShapeError>(
        "gather_axis is {} and quantize_axis is {}, for {}. With uint8, gather along the first "
        "axis and quantise along another, the last.",
        gather_axis, quantize_axis, ctx.DescribeInput(kData));
  }
  dims.back() = dims.back() * CodesPerElement(type);

  Dims scales = dims;
  scales[blocked] = block_size == 0 ? Dim(1) : CeilDiv(dims[blocked], block_size);
  if (IsFloat(type)) {
    if (ctx.HasInput(kZeroPoints)) {
      Fail<ShapeError>("{} takes no zero points. Leave them out.", ctx.DescribeInput(kData));
    }
    // Such a table may share its scales along the other axes.
    const Dims given = ctx.InputDims(kScales, rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != blocked && !SurelyDifferent(given[axis], 1)) scales[axis] = given[axis];
    }
  }
  CheckDims(ctx, kScales, scales);
  scales.back() = CeilDiv(scales.back(), CodesPerElement(type));
  CheckDims(ctx, kZeroPoints, scales);

  if (!ctx.HasRank(kIndices)) return;
  const Dims& indices = ctx.Input(kIndices).dims();
  dims.insert(dims.erase(dims.begin() + gathered), indices.begin(), indices.end());
  ctx.SetDims(0, std::move(dims));
}

SARD_REGISTER_OPS(BlockQuantizedOps);

}  // namespace sard::ops
