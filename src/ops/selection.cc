#include "ops/selection.h"

#include "ops/type_lists.h"

namespace sard::ops {
namespace {

std::optional<int64_t> FindAxis(const OpNode& node) {
  if (!node.Has("axis")) return std::nullopt;
  return node.Int("axis");
}

// Gives output 0 `count` slices of input 0, and returns how many there are to choose from.
Dim SelectSlices(ShapeContext& ctx, std::optional<int64_t> axis, const Dim& count) {
  if (!axis) ctx.SetDims(0, {count});
  if (!ctx.HasRank(0)) return Dim::Unknown();
  Dims dims = ctx.Input(0).dims();
  if (!axis) return Product(dims);
  Dim length = std::exchange(dims[ctx.Axis("axis", *axis, ctx.Input(0).rank())], count);
  ctx.SetDims(0, std::move(dims));
  return length;
}

}  // namespace

Schema NonZero::Describe() {
  Schema schema("NonZero", {9, 13}, "The coordinates of the elements that are not zero.");
  return AllowAllTypes(schema, "T")
      .Input("X", "T")
      .Output("Y", "tensor(int64)")
      .Mark({"X", "Y"}, kNoDiff, Since(13));
}

void NonZero::Infer(ShapeContext& ctx) const {
  ctx.SetDims(0, {ctx.HasRank(0) ? Dim(ctx.Input(0).rank()) : Dim::Unknown(), Dim::Unknown()});
}

Schema Compress::Describe() {
  return Schema("Compress", {9, 11, 28}, "The slices, or elements, for which a condition is true.")
      .Allow("T", kClassicTypes)
      .Allow("T", kBFloat16, Since(28))
      .Allow("T1", kBool)
      .Input("input", "T")
      .Input("condition", "T1")
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(11))
      .Mark({"condition"}, kNoDiff, Since(11))
      .Attr("axis", AttrType::kInt);
}

Compress Compress::Parse(const OpNode& node) { return {FindAxis(node)}; }

void Compress::Infer(ShapeContext& ctx) const {
  ctx.InputDims(1, 1);
  SelectSlices(ctx, axis, Dim::Unknown());
}

Schema Unique::Describe() {
  return Schema("Unique", {11, 28},
                "The distinct elements or slices, with their places and counts.")
      .Allow("T", kClassicTypes)
      .Allow("T", kBFloat16, Since(28))
      .Input("X", "T", kNoDiff)
      .Output("Y", "T", kNoDiff)
      .Output("indices", "tensor(int64)", kOptional | kNoDiff)
      .Output("inverse_indices", "tensor(int64)", kOptional | kNoDiff)
      .Output("counts", "tensor(int64)", kOptional | kNoDiff)
      .Attr("axis", AttrType::kInt)
      .Attr("sorted", 1);
}

Unique Unique::Parse(const OpNode& node) { return {FindAxis(node), node.Int("sorted") != 0}; }

void Unique::Infer(ShapeContext& ctx) const {
  const Dim count = Dim::Unknown();
  const Dim length = SelectSlices(ctx, axis, count);
  ctx.SetDims(1, {count});
  ctx.SetDims(2, {length});
  ctx.SetDims(3, {count});
}

Schema NonMaxSuppression::Describe() {
  return Schema("NonMaxSuppression", {10, 11},
                "Picks boxes by falling score, skipping those that overlap an earlier pick.")
      .Input("boxes", "tensor(float)")
      .Input("scores", "tensor(float)")
      .Input("max_output_boxes_per_class", "tensor(int64)", kOptional)
      .Input("iou_threshold", "tensor(float)", kOptional)
      .Input("score_threshold", "tensor(float)", kOptional)
      .Output("selected_indices", "tensor(int64)")
      .Attr("center_point_box", 0);
}

NonMaxSuppression NonMaxSuppression::Parse(const OpNode& node) {
  const int64_t format = node.Int("center_point_box");
  if (format != 0 && format != 1) Fail<ModelError>("center_point_box is {}. Use 0 or 1.", format);
  return {format == 1};
}

void NonMaxSuppression::Infer(ShapeContext& ctx) const {
  const Dims boxes = ctx.InputDims(0, 3), scores = ctx.InputDims(1, 3);
  ctx.Unify(boxes[0], scores[0], "the batch sizes of boxes and scores");
  ctx.Unify(boxes[1], scores[2], "the numbers of boxes in boxes and scores");
  if (SurelyDifferent(boxes[2], 4)) {
    Fail<ShapeError>("{} has {} numbers for each box. Give 4.", ctx.DescribeInput(0), boxes[2]);
  }
  for (const int input : {2, 3, 4}) ctx.CheckSingleElement(input);
  ctx.SetDims(0, {Dim::Unknown(), 3});
}

SARD_REGISTER_OPS(SelectionOps);

}  // namespace sard::ops
