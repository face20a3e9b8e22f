#include "ops/rearrange.h"

#include <numeric>

#include "ops/type_lists.h"

namespace sard::ops {
namespace {

Schema WithBlocks(Schema schema) {
  return AllowAllTypes(schema, "T", 13)
      .Input("input", "T")
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(13))
      .RequiredAttr("blocksize", AttrType::kInt);
}

int64_t ParseBlock(const OpNode& node) {
  const int64_t block = node.Int("blocksize");
  if (block < 1 || block > INT32_MAX) {
    Fail<ModelError>("blocksize is {}. Use a size from 1 to {}.", block, INT32_MAX);
  }
  return block;
}

Dim DividedSize(const ShapeContext& ctx, const Dims& dims, int axis, int64_t divisor) {
  if (SurelyDifferent(Mod(dims[axis], divisor), 0)) {
    Fail<ShapeError>("axis {} of {} has size {}. For this blocksize, make it a multiple of {}.",
                     axis, ctx.DescribeInput(0), dims[axis], divisor);
  }
  return FloorDiv(dims[axis], divisor);
}

}  // namespace

Schema DepthToSpace::Describe() {
  return WithBlocks(
             {"DepthToSpace", {1, 11, 13, 28}, "Spreads channels out into blocks of pixels."})
      .Attr("mode", "DCR", Since(11));
}

DepthToSpace DepthToSpace::Parse(const OpNode& node) {
  return {.block = ParseBlock(node), .channel_first = node.Choice("mode", {"DCR", "CRD"}) == 1};
}

void DepthToSpace::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(0, 4);
  ctx.SetDims(0, {x[0], DividedSize(ctx, x, 1, block * block), x[2] * block, x[3] * block});
}

StridedView DepthToSpace::View(const Shape& input) const {
  const Shape strides = input.Strides();
  const int64_t channels = input[1] / (block * block);
  const int64_t channel = strides[1] * (channel_first ? block * block : 1);
  const int64_t column = strides[1] * (channel_first ? 1 : channels);
  return {.extent = {input[0], channels, input[2], block, input[3], block},
          .strides = {strides[0], channel, strides[2], column * block, 1, column}};
}

Schema SpaceToDepth::Describe() {
  return WithBlocks({"SpaceToDepth", {1, 13, 28}, "Folds blocks of pixels into channels."})
      .Attr("mode", "DCR", Since(28));
}

SpaceToDepth SpaceToDepth::Parse(const OpNode& node) {
  return {.block = ParseBlock(node), .channel_first = node.Choice("mode", {"DCR", "CRD"}) == 1};
}

void SpaceToDepth::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(0, 4);
  ctx.SetDims(0, {x[0], x[1] * (block * block), DividedSize(ctx, x, 2, block),
                  DividedSize(ctx, x, 3, block)});
}

StridedView SpaceToDepth::View(const Shape& input) const {
  const Shape strides = input.Strides();
  if (channel_first) {
    return {.extent = {input[0], input[1], block, block, input[2] / block, input[3] / block},
            .strides = {strides[0], strides[1], strides[2], 1, strides[2] * block, block}};
  }
  return {.extent = {input[0], block, block, input[1], input[2] / block, input[3] / block},
          .strides = {strides[0], strides[2], 1, strides[1], strides[2] * block, block}};
}

Schema Trilu::Describe() {
  Schema schema("Trilu", {14},
                "Keeps the upper or lower triangle of each matrix, and zeroes the rest.");
  return AllowAllTypes(schema, "T")
      .Input("input", "T", kDiff)
      .Input("k", "tensor(int64)", kOptional | kNoDiff)
      .Output("output", "T", kDiff)
      .Attr("upper", 1);
}

void Trilu::Infer(ShapeContext& ctx) const {
  CheckMinRank(ctx, 0, 2);
  ctx.CheckSingleElement(1);
  ctx.CopyDims(0, 0);
}

Schema ReverseSequence::Describe() {
  return Schema("ReverseSequence", {10, 28},
                "Reverses the first steps of each sequence in a batch.")
      .Allow("T", kClassicTypes)
      .Allow("T", kBFloat16, Since(28))
      .Input("input", "T")
      .Input("sequence_lens", "tensor(int64)")
      .Output("Y", "T")
      .Attr("batch_axis", 1)
      .Attr("time_axis", 0);
}

ReverseSequence ReverseSequence::Parse(const OpNode& node) {
  const int64_t batch = node.Int("batch_axis"), time = node.Int("time_axis");
  if ((batch != 0 && batch != 1) || time != 1 - batch) {
    Fail<ModelError>("batch_axis is {} and time_axis is {}. Make one 0 and the other 1.", batch,
                     time);
  }
  return {static_cast<int>(batch)};
}

void ReverseSequence::Infer(ShapeContext& ctx) const {
  CheckMinRank(ctx, 0, 2);
  const Dim lengths = ctx.InputDims(1, 1)[0];
  if (ctx.HasRank(0)) {
    ctx.Unify(ctx.Input(0).dim(batch_axis), lengths, "the batch sizes of input and sequence_lens");
  }
  ctx.CopyDims(0, 0);
}

Schema CenterCropPad::Describe() {
  Schema schema("CenterCropPad", {18},
                "Crops or pads with zeros, evenly on both sides, to a shape.");
  return AllowAllTypes(schema, "T")
      .Allow("Tind", kIndexTypes)
      .Input("input_data", "T", kDiff)
      .Input("shape", "Tind", kNoDiff)
      .Output("output_data", "T", kDiff)
      .Attr("axes", AttrType::kInts);
}

void CenterCropPad::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  std::vector<int> changed(dims.size());
  std::iota(changed.begin(), changed.end(), 0);
  if (axes) changed = ctx.Axes("axes", *axes, ctx.Input(0).rank());
  const Dims sizes = ReadList(ctx, 1).value_or(UnknownDims(std::ssize(changed)));
  if (sizes.size() != changed.size()) {
    Fail<ShapeError>("shape is {}, for {} axes of {}. Give one size for each.", sizes,
                     changed.size(), ctx.DescribeInput(0));
  }
  for (size_t i = 0; i < sizes.size(); ++i)
    dims[changed[i]] = AsSize(sizes[i], "a size in \"shape\"");
  ctx.SetDims(0, std::move(dims));
}

SARD_REGISTER_OPS(RearrangeOps);

}  // namespace sard::ops
