#include "ops/sampling.h"

#include "ops/checks.h"
#include "ops/window.h"

namespace sard::ops {

Schema GridSample::Describe() {
  return Schema("GridSample", {16, 20, 22}, "Interpolates an image at the points of a grid.")
      .Input("X", "T1", kDiff)
      .Input("grid", "T2", kNoDiff)
      .Output("Y", "T1", kDiff)
      .Allow("T1", kClassicTypes)
      .Allow("T1", kBFloat16, Since(22))
      .Allow("T2", kFloatTypes)
      .Allow("T2", kBFloat16, Since(22))
      .Attr("align_corners", 0)
      .Attr("mode", "bilinear", Before(20))
      .Attr("mode", "linear", Since(20))
      .Attr("padding_mode", "zeros");
}

GridSample GridSample::Parse(const OpNode& node) {
  const int mode = node.version() < 20 ? node.Choice("mode", {"nearest", "bilinear", "bicubic"})
                                       : node.Choice("mode", {"nearest", "linear", "cubic"});
  const int padding = node.Choice("padding_mode", {"zeros", "border", "reflection"});
  return {.mode = static_cast<Mode>(mode),
          .padding = static_cast<Padding>(padding),
          .align_corners = node.Int("align_corners") != 0};
}

void GridSample::Infer(ShapeContext& ctx) const {
  if (mode != Mode::kNearest && ctx.Input(0).element_type() == kString) {
    Fail<ShapeError>("{} cannot be interpolated. Use the mode \"nearest\".", ctx.DescribeInput(0));
  }
  CheckLeastRank(ctx, 0, 3);
  CheckLeastRank(ctx, 1, 3);
  if (!ctx.HasRank(0) && !ctx.HasRank(1)) return;
  const int rank = ctx.Input(ctx.HasRank(0) ? 0 : 1).rank();
  const Dims x = ctx.InputDims(0, rank);
  const Dims grid = ctx.InputDims(1, rank);
  ctx.Unify(grid.back(), rank - 2, "the counts of the grid's coordinates and of the spatial axes");
  Dims y = {ctx.Unify(x[0], grid[0], "the batch sizes"), x[1]};
  y.insert(y.end(), grid.begin() + 1, grid.end() - 1);
  ctx.SetDims(0, std::move(y));
}

Dim GridSample::Flops(const ShapeContext& ctx) const {
  if (mode == Mode::kNearest) return 0;
  Dim flops = 2 * ElementsFrom(ctx.Output(0));
  for (int axis = 2; axis < ctx.Output(0).rank(); ++axis) {
    flops = flops * (mode == Mode::kLinear ? 2 : 4);
  }
  return flops;
}

Schema AffineGrid::Describe() {
  return Schema("AffineGrid", {20}, "The grid with which GridSample applies an affine map.")
      .Input("theta", "T1", kNoDiff)
      .Input("size", "T2", kNoDiff)
      .Output("grid", "T1", kDiff)
      .Allow("T1", kAllFloats)
      .Allow("T2", kInt64)
      .Attr("align_corners", 0);
}

void AffineGrid::Infer(ShapeContext& ctx) const {
  const Dims theta = ctx.InputDims(0, 3);
  const std::optional<Dims> size = ctx.ShapeFromValues(1);
  if (!size) return;
  const int64_t rank = std::ssize(*size) - 2;
  if (rank != 2 && rank != 3) {
    Fail<ShapeError>("size is {}. Give [N, C, H, W] or [N, C, D, H, W].", *size);
  }
  CheckDims(ctx, 0, {size->front(), rank, rank + 1});
  Dims grid = {ctx.Unify(theta[0], size->front(), "the batch sizes")};
  grid.insert(grid.end(), size->begin() + 2, size->end());
  grid.emplace_back(rank);
  ctx.SetDims(0, std::move(grid));
}

Dim AffineGrid::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * SizeOfAxis(ctx.Input(0), 1);
}

Schema RoiAlign::Describe() {
  return Schema("RoiAlign", {10, 16, 22}, "Resamples boxes of an image to one size.")
      .Input("X", "T1")
      .Input("rois", "T1")
      .Input("batch_indices", "T2")
      .Output("Y", "T1")
      .Allow("T1", kFloatTypes)
      .Allow("T1", kBFloat16, Since(22))
      .Allow("T2", kInt64)
      .Attr("coordinate_transformation_mode", "half_pixel", Since(16))
      .Attr("mode", "avg")
      .Attr("output_height", 1)
      .Attr("output_width", 1)
      .Attr("sampling_ratio", 0)
      .Attr("spatial_scale", 1.0);
}

RoiAlign RoiAlign::Parse(const OpNode& node) {
  constexpr int64_t kMostSamples = 1024;
  const int64_t ratio = node.Int("sampling_ratio");
  if (ratio > kMostSamples) {
    Fail<LimitError>("sampling_ratio is {}. Use at most {}.", ratio, kMostSamples);
  }
  return {.takes_maximum = node.Choice("mode", {"avg", "max"}) == 1,
          .half_pixel = node.Choice("coordinate_transformation_mode",
                                    {"output_half_pixel", "half_pixel"}) == 1,
          .height = PositiveInt(node, "output_height"),
          .width = PositiveInt(node, "output_width"),
          .sampling_ratio = ratio < 0 ? 0 : ratio,
          .spatial_scale = node.Float("spatial_scale")};
}

void RoiAlign::Infer(ShapeContext& ctx) const {
  const Dim boxes = ctx.Unify(ctx.InputDims(1, 2)[0], ctx.InputDims(2, 1)[0],
                              "the counts of rois and of batch_indices");
  CheckDims(ctx, 1, {boxes, 4});
  ctx.SetDims(0, {boxes, ctx.InputDims(0, 4)[1], height, width});
}

Schema MaxRoiPool::Describe() {
  return Schema("MaxRoiPool", {1, 22}, "Pools boxes of an image to one size, by their maxima.")
      .Input("X", "T", kDiff)
      .Input("rois", "T", kNoDiff)
      .Output("Y", "T", kDiff)
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .RequiredAttr("pooled_shape", AttrType::kInts)
      .Attr("spatial_scale", 1.0);
}

MaxRoiPool MaxRoiPool::Parse(const OpNode& node) {
  const std::vector<int64_t> shape = Window::ParseSizes(node, "pooled_shape", 1);
  if (shape.size() != 2) Fail<ModelError>("pooled_shape is {}. Give a height and a width.", shape);
  return {.height = shape[0], .width = shape[1], .spatial_scale = node.Float("spatial_scale")};
}

void MaxRoiPool::Infer(ShapeContext& ctx) const {
  const Dim boxes = ctx.InputDims(1, 2)[0];
  CheckDims(ctx, 1, {boxes, 5});
  ctx.SetDims(0, {boxes, ctx.InputDims(0, 4)[1], height, width});
}

SARD_REGISTER_OPS(SamplingOps);

}  // namespace sard::ops
