#include "ops/indexing.h"

#include "ops/int_lists.h"
#include "ops/type_lists.h"
#include "tensor/index.h"

namespace sard::ops {
namespace {

// The ports that the gathers and scatters share. Indices are int64 alone before `int32_since`.
Schema Indexed(Schema schema, int int32_since, bool has_updates, int marked_since = 13) {
  AllowAllTypes(schema, "T", 13)
      .Input("data", "T")
      .Input("indices", "tensor(int64)", kSingle, Before(int32_since))
      .Input("indices", "Tind", kSingle, Since(int32_since))
      .Output("output", "T")
      .Allow("Tind", kIndexTypes, Since(int32_since));
  if (has_updates) schema.Input("updates", "T").Mark({"updates"}, kDiff, Since(marked_since));
  return schema.Mark({"data", "output"}, kDiff, Since(marked_since))
      .Mark({"indices"}, kNoDiff, Since(marked_since));
}

ScatterReduction ParseReduction(const OpNode& node) {
  const int choice = node.version() < 18 ? node.Choice("reduction", {"none", "add", "mul"})
                     : node.version() < 29
                         ? node.Choice("reduction", {"none", "add", "mul", "max", "min"})
                         : node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  return static_cast<ScatterReduction>(choice);
}

void CheckReduction(const ShapeContext& ctx, ScatterReduction reduction) {
  const ElementType type = ctx.Input(0).element_type();
  if (reduction != ScatterReduction::kMean || type == kUndefined) return;
  if (IsFloat(type) || IsInteger(type)) return;
  Fail<ShapeError>("{} has no mean. Cast it to integers or floats.", ctx.DescribeInput(0));
}

// For the operators that take one index for each element: gives the dims of the indices.
std::optional<Dims> CheckElementIndices(const ShapeContext& ctx, int64_t axis) {
  if (!ctx.HasRank(0) && !ctx.HasRank(1)) return std::nullopt;
  const int rank = ctx.Input(ctx.HasRank(0) ? 0 : 1).rank();
  const int indexed = ctx.Axis("axis", axis, rank);
  const Dims data = ctx.InputDims(0, rank);
  Dims indices = ctx.InputDims(1, rank);
  for (int i = 0; i < rank; ++i) {
    if (i != indexed && SurelyLessEqual(data[i] + 1, indices[i])) {
      Fail<ShapeError>("{} is larger than {} on axis {}. Let it be larger only on axis {}.",
                       ctx.DescribeInput(1), ctx.DescribeInput(0), i, indexed);
    }
  }
  return indices;
}

// The shape of the slices that tuples of indices pick, if it is known.
std::optional<Dims> PickedDims(const ShapeContext& ctx, int64_t batch_dims) {
  if (!ctx.HasRank(0) || !ctx.HasRank(1)) return std::nullopt;
  const Dims& data = ctx.Input(0).dims();
  Dims dims = ctx.Input(1).dims();
  if (batch_dims >= std::ssize(data) || batch_dims >= std::ssize(dims)) {
    Fail<ShapeError>("{} or {} has too few axes. Give both a rank above {}.", ctx.DescribeInput(0),
                     ctx.DescribeInput(1), batch_dims);
  }
  const Dim depth = dims.back();
  if (!depth.is_number()) return std::nullopt;
  if (depth.number() > std::ssize(data) - batch_dims) {
    Fail<ShapeError>("{} holds tuples of {} indices, but {} has {} axes to index. Shorten them.",
                     ctx.DescribeInput(1), depth, ctx.DescribeInput(0),
                     std::ssize(data) - batch_dims);
  }
  dims.pop_back();
  for (int64_t i = 0; i < batch_dims; ++i) {
    dims[i] = ctx.Unify(data[i], dims[i], "the batch sizes of data and indices");
  }
  dims.insert(dims.end(), data.begin() + batch_dims + depth.number(), data.end());
  return dims;
}

void CheckUpdates(const ShapeContext& ctx, int input, const Dims& wanted) {
  if (!ctx.HasRank(input)) return;
  const Dims& updates = ctx.Input(input).dims();
  bool fits = updates.size() == wanted.size();
  for (size_t i = 0; fits && i < wanted.size(); ++i) fits = !SurelyDifferent(updates[i], wanted[i]);
  if (!fits) {
    Fail<ShapeError>("{} does not fit the places that it updates. Give it the shape {}.",
                     ctx.DescribeInput(input), wanted);
  }
}

}  // namespace

Schema Gather::Describe() {
  return Indexed({"Gather", {1, 11, 13}, "Picks slices along one axis by their indices."}, 1, false)
      .Attr("axis", 0);
}

void Gather::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  const int indexed = ctx.Axis("axis", axis, ctx.Input(0).rank());
  if (!ctx.HasRank(1)) return;
  Dims dims = ctx.Input(0).dims();
  const Dims& indices = ctx.Input(1).dims();
  dims.insert(dims.erase(dims.begin() + indexed), indices.begin(), indices.end());
  ctx.SetDims(0, std::move(dims));
}

void Gather::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> input = TrackedShape(ctx, 0) ? ctx.Input(0).shape() : std::nullopt;
  const std::optional<Dims> source = input ? ctx.Values(0) : std::nullopt;
  const auto indices = source ? ctx.Ints(1) : std::nullopt;
  if (!indices) return;
  const AxisSplit split(*input, NormalizeAxis(axis, input->rank()));
  Dims values;
  for (int64_t outer = 0; outer < split.outer && split.inner > 0 && !indices->empty(); ++outer) {
    for (const int64_t index : *indices) {
      // The run reports this, if it ever takes the branch that the node is in.
      if (index < -split.length || index >= split.length) return;
      const int64_t row = outer * split.length + (index < 0 ? index + split.length : index);
      for (int64_t i = 0; i < split.inner; ++i) values.push_back(source->at(row * split.inner + i));
    }
  }
  ctx.SetValues(0, std::move(values));
}

Schema GatherElements::Describe() {
  return Indexed({"GatherElements", {11, 13}, "Picks one element along an axis for each index."}, 1,
                 false)
      .Attr("axis", 0);
}

void GatherElements::Infer(ShapeContext& ctx) const {
  if (std::optional<Dims> dims = CheckElementIndices(ctx, axis)) ctx.SetDims(0, std::move(*dims));
}

Schema GatherND::Describe() {
  return Indexed({"GatherND", {11, 12, 13, 29}, "Picks slices by tuples of indices."}, 29, false)
      .Attr("batch_dims", 0, Since(12));
}

GatherND GatherND::Parse(const OpNode& node) {
  const int64_t batch_dims = node.Int("batch_dims", 0);
  if (batch_dims < 0) Fail<ModelError>("batch_dims is {}. Make it 0 or more.", batch_dims);
  return {batch_dims};
}

void GatherND::Infer(ShapeContext& ctx) const {
  if (std::optional<Dims> dims = PickedDims(ctx, batch_dims)) ctx.SetDims(0, std::move(*dims));
}

std::vector<Schema> ScatterElements::Describe() {
  return {Indexed({"Scatter", {9, 11}, "The earlier name of ScatterElements."}, 1, true, 11)
              .Attr("axis", 0)
              .Deprecated(Since(11)),
          Indexed({"ScatterElements",
                   {11, 13, 16, 18, 29},
                   "A copy in which one element along an axis is updated for each index."},
                  1, true)
              .Attr("axis", 0)
              .Attr("reduction", "none", Since(16))};
}

ScatterElements ScatterElements::Parse(const OpNode& node) {
  return {.axis = node.Int("axis"), .reduction = ParseReduction(node)};
}

void ScatterElements::Infer(ShapeContext& ctx) const {
  CheckReduction(ctx, reduction);
  if (const std::optional<Dims> dims = CheckElementIndices(ctx, axis)) CheckUpdates(ctx, 2, *dims);
  ctx.CopyDims(0, 0);
}

Schema ScatterND::Describe() {
  return Indexed({"ScatterND",
                  {11, 13, 16, 18, 29},
                  "A copy in which slices are updated by tuples of indices."},
                 29, true)
      .Attr("reduction", "none", Since(16));
}

ScatterND ScatterND::Parse(const OpNode& node) { return {ParseReduction(node)}; }

void ScatterND::Infer(ShapeContext& ctx) const {
  CheckReduction(ctx, reduction);
  if (const std::optional<Dims> dims = PickedDims(ctx, 0)) CheckUpdates(ctx, 2, *dims);
  ctx.CopyDims(0, 0);
}

Schema TensorScatter::Describe() {
  Schema schema("TensorScatter", {24},
                "A copy of a cache, with new steps written at each sample's own position.");
  return AllowAllTypes(schema, "T")
      .Input("past_cache", "T", kDiff)
      .Input("update", "T", kDiff)
      .Input("write_indices", "tensor(int64)", kOptional | kNoDiff)
      .Output("present_cache", "T", kDiff)
      .Attr("axis", -2)
      .Attr("mode", "linear");
}

TensorScatter TensorScatter::Parse(const OpNode& node) {
  return {.axis = node.Int("axis"), .circular = node.Choice("mode", {"linear", "circular"}) == 1};
}

void TensorScatter::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  const int time = ctx.Axis("axis", axis, rank);
  if (time == 0) Fail<ShapeError>("axis is {}, which is the batch axis. Use a later one.", axis);
  if (ctx.HasInput(2)) {
    ctx.Unify(dims[0], ctx.InputDims(2, 1)[0], "the batch sizes of past_cache and write_indices");
  }
  const Dim steps = ctx.InputDims(1, rank)[time];
  if (SurelyLessEqual(dims[time] + 1, steps)) {
    Fail<ShapeError>("{} is longer than {} on axis {}. Use a larger cache.", ctx.DescribeInput(1),
                     ctx.DescribeInput(0), time);
  }
  dims[time] = steps;
  CheckUpdates(ctx, 1, dims);
  ctx.CopyDims(0, 0);
}

SARD_REGISTER_OPS(IndexingOps);

}  // namespace sard::ops
