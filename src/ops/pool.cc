#include "ops/pool.h"

#include "ops/checks.h"

namespace sard::ops {
namespace {

Schema WithPorts(Schema schema, int differentiable_since) {
  return schema.Input("X", "T")
      .Output("Y", "T")
      .Mark({"X", "Y"}, kDiff, Since(differentiable_since))
      .Allow("T", kFloatTypes)
      .Allow("T", kBFloat16, Since(22));
}

Schema WithWindow(Schema schema, int differentiable_since) {
  return WithPorts(std::move(schema), differentiable_since)
      .Attr("auto_pad", "NOTSET")
      .Attr("pads", AttrType::kInts)
      .Attr("strides", AttrType::kInts);
}

Pool::Kind KindOf(const OpNode& node) {
  if (node.op_type().ends_with("MaxPool")) return Pool::Kind::kMax;
  return node.op_type().ends_with("AveragePool") ? Pool::Kind::kAverage : Pool::Kind::kLp;
}

double ParseP(const OpNode& node) {
  const double p = node.version() == 1 ? node.Float("p", 2) : static_cast<double>(node.Int("p", 2));
  if (!(p > 0)) Fail<ModelError>("p is {}. Use a value above 0.", p);
  return p;
}

Window ParsePoolWindow(const OpNode& node) {
  Window window = Window::Parse(node);
  if (window.kernel_shape.empty()) {
    Fail<ModelError>("kernel_shape is missing or empty. Give a size for each spatial axis.");
  }
  return window;
}

}  // namespace

std::vector<Schema> Pool::Describe() {
  return {WithWindow(
              Schema("MaxPool", {1, 8, 10, 11, 12, 22}, "The largest element of each window."), 12)
              .Output("Indices", "I", kOptional, Since(8))
              .Mark({"Indices"}, kNoDiff, Since(12))
              .Allow("T", {kInt8, kUInt8}, Since(12))
              .Allow("I", kInt64, Since(8))
              .RequiredAttr("kernel_shape", AttrType::kInts)
              .Attr("storage_order", 0, Since(8))
              .Attr("ceil_mode", 0, Since(10))
              .Attr("dilations", AttrType::kInts, Since(10)),
          WithWindow(Schema("AveragePool", {1, 7, 10, 11, 19, 22}, "The mean of each window."), 11)
              .RequiredAttr("kernel_shape", AttrType::kInts)
              .Attr("count_include_pad", 0, Since(7))
              .Attr("ceil_mode", 0, Since(10))
              .Attr("dilations", AttrType::kInts, Since(19)),
          WithWindow(Schema("LpPool", {1, 2, 11, 18, 22}, "The p-norm of each window."), 11)
              .Attr("kernel_shape", AttrType::kInts, Before(2))
              .RequiredAttr("kernel_shape", AttrType::kInts, Since(2))
              .Attr("p", 2.0, Before(2))
              .Attr("p", 2, Since(2))
              .Attr("ceil_mode", 0, Since(18))
              .Attr("dilations", AttrType::kInts, Since(18))};
}

Pool Pool::Parse(const OpNode& node) {
  return {.kind = KindOf(node),
          .window = ParsePoolWindow(node),
          .count_include_pad = node.Int("count_include_pad", 0) != 0,
          .column_major = node.Int("storage_order", 0) != 0,
          .p = ParseP(node)};
}

void Pool::Infer(ShapeContext& ctx) const {
  const int rank = window.SpatialRank(ctx, {0}).value_or(0);
  Dims dims = ctx.InputDims(0, rank + 2);
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis + 2] =
        window.OutputSize(axis, dims[axis + 2], window.kernel_shape[axis], /*least=*/0);
  }
  ctx.SetDims(1, dims);
  ctx.SetDims(0, std::move(dims));
}

Dim Pool::Flops(const ShapeContext& ctx) const {
  return ElementsFrom(ctx.Output(0)) * Product(ToDims(window.kernel_shape));
}

std::vector<Schema> GlobalPool::Describe() {
  return {WithPorts(Schema("GlobalMaxPool", {1, 22}, "The largest element of each channel."), 1),
          WithPorts(Schema("GlobalAveragePool", {1, 22}, "The mean of each channel."), 1),
          WithPorts(Schema("GlobalLpPool", {1, 2, 22}, "The p-norm of each channel."), 2)
              .Attr("p", 2.0, Before(2))
              .Attr("p", 2, Since(2))};
}

GlobalPool GlobalPool::Parse(const OpNode& node) {
  return {.kind = KindOf(node), .p = ParseP(node)};
}

void GlobalPool::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  CheckLeastRank(ctx, 0, 2);
  Dims dims = ctx.Input(0).dims();
  std::fill(dims.begin() + 2, dims.end(), 1);
  ctx.SetDims(0, std::move(dims));
}

Dim GlobalPool::Flops(const ShapeContext& ctx) const { return ElementsFrom(ctx.Input(0)); }

Schema MaxUnpool::Describe() {
  return Schema("MaxUnpool", {9, 11, 22}, "Puts maxima back where MaxPool found them, among zeros.")
      .Input("X", "T1")
      .Input("I", "T2")
      .Input("output_shape", "T2", kOptional)
      .Output("output", "T1")
      .Mark({"X", "output"}, kDiff, Since(11))
      .Mark({"I", "output_shape"}, kNoDiff, Since(11))
      .Allow("T1", kFloatTypes)
      .Allow("T1", kBFloat16, Since(22))
      .Allow("T2", kInt64)
      .RequiredAttr("kernel_shape", AttrType::kInts)
      .Attr("pads", AttrType::kInts)
      .Attr("strides", AttrType::kInts);
}

MaxUnpool MaxUnpool::Parse(const OpNode& node) { return {ParsePoolWindow(node)}; }

Dims MaxUnpool::DefaultDims(Dims x) const {
  for (int axis = 0; axis < std::ssize(window.kernel_shape); ++axis) {
    x[axis + 2] = window.Coverage(axis, x[axis + 2], window.kernel_shape[axis]) -
                  window.pad_begin(axis) - window.pad_end(axis);
  }
  return x;
}

void MaxUnpool::Infer(ShapeContext& ctx) const {
  const int rank = window.SpatialRank(ctx, {0, 1}).value_or(0) + 2;
  const Dims x = ctx.InputDims(0, rank);
  CheckDims(ctx, 1, x);
  Dims y = DefaultDims(x);
  if (ctx.HasInput(2)) {
    CheckDims(ctx, 2, {rank});
    const std::optional<Dims> given = ctx.ShapeFromValues(2);
    for (int axis = 0; axis < rank; ++axis) {
      const Dim size = given ? (*given)[axis] : Dim::Unknown();
      y[axis] =
          axis >= 2 ? size : ctx.Unify(x[axis], size, "the leading sizes of X and of output_shape");
    }
  }
  for (const Dim& size : y) CheckNotNegative(size, ctx.HasInput(2) ? "output_shape" : "pads");
  ctx.SetDims(0, std::move(y));
}

SARD_REGISTER_OPS(PoolOps);

}  // namespace sard::ops
