#include "ops/conv.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/type_lists.h"

namespace sard::ops {
namespace {

Schema WithWindow(Schema schema) {
  return schema.Attr("dilations", AttrType::kInts)
      .Attr("group", 1)
      .Attr("kernel_shape", AttrType::kInts)
      .Attr("pads", AttrType::kInts)
      .Attr("strides", AttrType::kInts);
}

Schema FloatConvSchema(Schema schema) {
  return WithWindow(std::move(schema))
      .Input("X", "T")
      .Input("W", "T")
      .Input("B", "T", kOptional)
      .Output("Y", "T")
      .Mark({"X", "W", "B", "Y"}, kDiff, Since(11))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .Attr("auto_pad", "NOTSET");
}

// The dims of the weights, with what kernel_shape says of them.
Dims WeightDims(const Window& window, const ShapeContext& ctx, int weights, int rank) {
  Dims dims = ctx.InputDims(weights, rank + 2);
  for (size_t axis = 0; axis < window.kernel_shape.size(); ++axis) {
    dims[axis + 2] =
        ctx.Unify(window.kernel_shape[axis], dims[axis + 2], "kernel_shape and the weights' size");
  }
  return dims;
}

// Sizes the output, and gives the dims of the weights if their rank can be told.
std::optional<Dims> InferConv(const Conv& conv, ShapeContext& ctx, int weights) {
  const std::optional<int> rank = conv.window.SpatialRank(ctx, {0, weights});
  if (!rank) return std::nullopt;
  const Dims x = ctx.InputDims(0, *rank + 2);
  Dims w = WeightDims(conv.window, ctx, weights, *rank);
  DivideEvenly(x[1], conv.group, "input channels", "groups");
  if (!RequireEqual(ctx, x[1], w[1] * conv.group)) {
    Fail<ShapeError>("{} has {} channels, but {} with group {} takes {}. Make the counts equal.",
                     ctx.DescribeInput(0), x[1], ctx.DescribeInput(weights), conv.group,
                     w[1] * conv.group);
  }
  DivideEvenly(w[0], conv.group, "output channels", "groups");
  Dims y = {x[0], w[0]};
  for (int axis = 0; axis < *rank; ++axis) {
    y.push_back(conv.window.OutputSize(axis, x[axis + 2], w[axis + 2]));
  }
  ctx.SetDims(0, std::move(y));
  return w;
}

// A scale or zero point of the weights is one number, or one for each output channel.
void CheckPerChannel(const ShapeContext& ctx, int index, const Dim& channels) {
  if (ctx.HasRank(index) && SurelyDifferent(Product(ctx.Input(index).dims()), 1)) {
    CheckDims(ctx, index, {channels});
  }
}

// What the windows cover, with the output padding.
Dim FullSize(const ConvTranspose& op, int axis, const Dim& input, const Dim& kernel) {
  return op.window.Coverage(axis, input, kernel) +
         (op.output_padding.empty() ? 0 : op.output_padding[axis]);
}

Dim TransposedSize(const ConvTranspose& op, int rank, int axis, const Dim& input,
                   const Dim& kernel) {
  const Dim full = FullSize(op, axis, input, kernel);
  if (!op.output_shape.empty()) return op.output_shape[op.output_shape.size() - rank + axis];
  if (op.window.pads_to_same()) return input * op.window.stride(axis);
  return full - op.window.pad_begin(axis) - op.window.pad_end(axis);
}

}  // namespace

Schema Conv::Describe() {
  return FloatConvSchema(Schema("Conv", {1, 11, 22}, "Slides filters over an image."));
}

Conv Conv::Parse(const OpNode& node) {
  return {.window = Window::Parse(node), .group = PositiveInt(node, "group")};
}

void Conv::Infer(ShapeContext& ctx) const {
  if (const std::optional<Dims> w = InferConv(*this, ctx, 1)) CheckDims(ctx, 2, {w->front()});
}

Dim Conv::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * ElementsFrom(ctx.Input(1), 1);
}

Schema ConvTranspose::Describe() {
  return FloatConvSchema(Schema("ConvTranspose", {1, 11, 22},
                                "Spreads each pixel through filters: the adjoint of Conv."))
      .Attr("output_padding", AttrType::kInts)
      .Attr("output_shape", AttrType::kInts);
}

ConvTranspose ConvTranspose::Parse(const OpNode& node) {
  return {.window = Window::Parse(node),
          .group = PositiveInt(node, "group"),
          .output_padding = Window::ParseSizes(node, "output_padding", 0),
          .output_shape = Window::ParseSizes(node, "output_shape", 0)};
}

void ConvTranspose::Infer(ShapeContext& ctx) const {
  const std::optional<int> rank = window.SpatialRank(ctx, {0, 1});
  if (!rank) return;
  const auto check = [&](std::string_view name, const std::vector<int64_t>& list, int spare) {
    if (list.empty() || std::ssize(list) == *rank || std::ssize(list) == *rank + spare) return;
    Fail<ShapeError>("{} is {}, but there are {} spatial axes. Give one value for each.", name,
                     list, *rank);
  };
  check("output_padding", output_padding, 0);
  check("output_shape", output_shape, 2);  // Old exporters put the batch and channels first.
  const Dims x = ctx.InputDims(0, *rank + 2);
  const Dims w = WeightDims(window, ctx, 1, *rank);
  DivideEvenly(ctx.Unify(x[1], w[0], "the channel counts of the input and the weights"), group,
               "input channels");
  Dims y = {x[0], w[1] * group};
  CheckDims(ctx, 2, {y[1]});
  for (int axis = 0; axis < *rank; ++axis) {
    y.push_back(
        CheckNotNegative(TransposedSize(*this, *rank, axis, x[axis + 2], w[axis + 2]), "pads"));
  }
  ctx.SetDims(0, std::move(y));
}

Dim ConvTranspose::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Input(0)) * ElementsFrom(ctx.Input(1), 1);
}

WindowGeometry ConvTranspose::Resolve(const Shape& x, const Shape& w) const {
  WindowGeometry geometry;
  geometry.input = SpatialSizes(x);
  geometry.kernel = SpatialSizes(w);
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t input = geometry.input[axis];
    const int64_t kernel = geometry.kernel[axis];
    const int64_t output = TransposedSize(*this, geometry.rank(), axis, input, kernel).number();
    int64_t begin = window.pad_begin(axis);
    if (!output_shape.empty() || window.pads_to_same()) {
      const int64_t cut =
          std::max<int64_t>(FullSize(*this, axis, input, kernel).number() - output, 0);
      begin = window.auto_pad == Window::AutoPad::kSameUpper ? cut / 2 : cut - cut / 2;
    }
    geometry.output.push_back(output);
    geometry.strides.push_back(window.stride(axis));
    geometry.dilations.push_back(window.dilation(axis));
    geometry.pads_begin.push_back(begin);
    geometry.pads_end.push_back(window.Coverage(axis, input, kernel).number() - begin - output);
  }
  return geometry;
}

Schema ConvInteger::Describe() {
  return WithWindow(Schema("ConvInteger", {10}, "Conv on 8-bit integers, with 32-bit sums."))
      .Input("x", "T1")
      .Input("w", "T2")
      .Input("x_zero_point", "T1", kOptional)
      .Input("w_zero_point", "T2", kOptional)
      .Output("y", "T3")
      .Allow("T1", kByteTypes)
      .Allow("T2", kByteTypes)
      .Allow("T3", kInt32)
      .Attr("auto_pad", "NOTSET");
}

void ConvInteger::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(2);
  if (const std::optional<Dims> w = InferConv(conv, ctx, 1)) CheckPerChannel(ctx, 3, w->front());
}

Schema QLinearConv::Describe() {
  return WithWindow(Schema("QLinearConv", {10}, "Conv with quantized inputs and output."))
      .Input("x", "T1")
      .Input("x_scale", "tensor(float)")
      .Input("x_zero_point", "T1")
      .Input("w", "T2")
      .Input("w_scale", "tensor(float)")
      .Input("w_zero_point", "T2")
      .Input("y_scale", "tensor(float)")
      .Input("y_zero_point", "T3")
      .Input("B", "T4", kOptional)
      .Output("y", "T3")
      .Allow("T1", kByteTypes)
      .Allow("T2", kByteTypes)
      .Allow("T3", kByteTypes)
      .Allow("T4", kInt32)
      .Attr("auto_pad", "NOTSET");
}

void QLinearConv::Infer(ShapeContext& ctx) const {
  for (const int index : {kXScale, kXZero, kYScale, kYZero}) ctx.CheckSingleElement(index);
  const std::optional<Dims> w = InferConv(conv, ctx, kW);
  if (!w) return;
  CheckPerChannel(ctx, kWScale, w->front());
  CheckPerChannel(ctx, kWZero, w->front());
  CheckDims(ctx, kBias, {w->front()});
}

Dim QLinearConv::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * ElementsFrom(ctx.Input(kW), 1);
}

Schema DeformConv::Describe() {
  return WithWindow(Schema("DeformConv", {19, 22}, "Conv whose taps are moved by given offsets."))
      .Input("X", "T")
      .Input("W", "T")
      .Input("offset", "T")
      .Input("B", "T", kOptional)
      .Input("mask", "T", kOptional)
      .Output("Y", "T")
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22))
      .Attr("offset_group", 1);
}

DeformConv DeformConv::Parse(const OpNode& node) {
  return {.conv = Conv::Parse(node), .offset_group = PositiveInt(node, "offset_group")};
}

void DeformConv::Infer(ShapeContext& ctx) const {
  const std::optional<Dims> w = InferConv(conv, ctx, kW);
  if (!w || !ctx.Output(0).has_rank()) return;
  const int rank = static_cast<int>(w->size());
  DivideEvenly(ctx.InputDims(kX, rank)[1], offset_group, "input channels", "groups");
  CheckDims(ctx, kBias, {w->front()});
  Dims dims = ctx.Output(0).dims();
  dims[1] = Product(*w, 2, rank) * offset_group;
  CheckDims(ctx, kMask, dims);
  dims[1] = dims[1] * (rank - 2);
  CheckDims(ctx, kOffset, dims);
}

Schema CausalConvWithState::Describe() {
  return Schema("CausalConvWithState", {27, 29},
                "Filters each channel over its past, which is carried from call to call.")
      .Input("input", "T", kDiff)
      .Input("weight", "T", kDiff)
      .Input("bias", "T", kOptional | kDiff)
      .Input("past_state", "T", kOptional | kNoDiff)
      .Output("output", "T", kDiff)
      .Output("present_state", "T", kNoDiff)
      .Allow("T", {kFloat32, kFloat16, kBFloat16})
      .Attr("activation", "none")
      .Attr("dilation", 1, Since(29));
}

CausalConvWithState CausalConvWithState::Parse(const OpNode& node) {
  return {.silu = node.Choice("activation", {"none", "silu", "swish"}) != 0,
          .dilation = node.Has("dilation") ? PositiveInt(node, "dilation") : 1};
}

void CausalConvWithState::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(0, 3);
  const Dim taps = ctx.InputDims(1, 3)[2];
  const Dims state = {x[0], x[1],
                      CheckNotNegative(taps - 1, "the weights, which are empty") * dilation};
  CheckDims(ctx, 1, {x[1], 1, taps});
  CheckDims(ctx, 2, {x[1]});
  CheckDims(ctx, 3, state);
  ctx.SetDims(0, x);
  ctx.SetDims(1, state);
}

Dim CausalConvWithState::Flops(const ShapeContext& ctx) const {
  return 2 * ElementsFrom(ctx.Output(0)) * SizeOfAxis(ctx.Input(1), 2);
}

Schema Col2Im::Describe() {
  return Schema("Col2Im", {18}, "Adds up columns of patches into the image that they cover.")
      .Input("input", "T", kDiff)
      .Input("image_shape", "tensor(int64)", kNoDiff)
      .Input("block_shape", "tensor(int64)", kNoDiff)
      .Output("output", "T", kDiff)
      .Allow("T", AllTypesAt(18))
      .Attr("dilations", AttrType::kInts)
      .Attr("pads", AttrType::kInts)
      .Attr("strides", AttrType::kInts);
}

void Col2Im::Infer(ShapeContext& ctx) const {
  const Dims x = ctx.InputDims(0, 3);
  Dim rank = ctx.Unify(ctx.InputDims(1, 1)[0], ctx.InputDims(2, 1)[0],
                       "the lengths of image_shape and block_shape");
  if (const std::optional<int> known = window.rank()) {
    rank = ctx.Unify(*known, rank, "the spatial ranks of the attributes and of image_shape");
  }
  if (rank.Is(0)) Fail<ShapeError>("image_shape is empty. Give at least one size.");
  const std::optional<Dims> image = ctx.ShapeFromValues(1);
  if (!image) return;
  const std::optional<Dims> block = ctx.ShapeFromValues(2);
  Dims y = {x[0], Dim::Unknown()};
  for (const Dim& size : *image) y.push_back(CheckNotNegative(size, "image_shape"));
  if (block) {
    Dim blocks = 1;
    for (int axis = 0; axis < std::ssize(*image); ++axis) {
      blocks = blocks * window.OutputSize(axis, (*image)[axis], (*block)[axis]);
    }
    ctx.Unify(x[2], blocks, "the counts of the input's columns and of the blocks in the image");
    y[1] = DivideEvenly(x[1], Product(*block), "rows of the input");
  }
  ctx.SetDims(0, std::move(y));
}

SARD_REGISTER_OPS(ConvOps);

}  // namespace sard::ops
