#include "ops/reshape.h"

#include <algorithm>

#include "ops/size_reasoning.h"
#include "ops/type_lists.h"
#include "sym/polynomial.h"

namespace sard::ops {
namespace {

template <class T>
Tensor ScalarOrList(std::vector<T> values, bool scalar) {
  if (!scalar) return Tensor::Of({static_cast<int64_t>(values.size())}, values);
  values.resize(1);  // Some writers leave out a zero.
  return Tensor::Of({}, values);
}

Dim ProductWithout(Dims dims, int axis) {
  dims[axis] = 1;
  return Product(dims);
}

// The size that a -1 on `axis` stands for.
Dim RemainingSize(const ShapeContext& ctx, const Dims& dims, int axis) {
  if (!ctx.HasRank(0)) return Dim::Unknown();
  // Sizes on both sides cancel first, as a product of sums is hard to divide.
  Dims above = ctx.Input(0).dims();
  Dims below = dims;
  below[axis] = 1;
  for (Dim& size : below) {
    const auto same = std::find(above.begin(), above.end(), size);
    if (same != above.end() && !size.Is(0)) *same = size = 1;
  }
  const Dim divisor = Product(below);
  return divisor.Is(0) ? Dim::Unknown() : FloorDiv(Product(above), divisor);
}

// Whether a computed entry, which ONNX reads as "keep the input's size" if it is 0, means itself.
bool MeansItself(const ShapeContext& ctx, const Dim& entry, int axis) {
  if (const ValueType& input = ctx.Input(0); input.has_rank()) {
    if (axis >= input.rank() || input.dim(axis) == entry) return true;  // A 0 fails, or keeps a 0.
    const auto content = static_cast<int64_t>(sym::Content(sym::TermsOf(entry)));
    if (sym::DivideExactly(input.dim(axis) * content, entry)) return true;
  }
  return MayRelyOn(ctx, {entry, 1});
}

// Replaces the computed entries that may turn out to be -1, or a 0 that copies. If there is just
// one, the count of elements tells its size. Returns whether all entries stand as they are.
bool ResolveDoubtful(const ShapeContext& ctx, const Dims& wanted, bool allow_zero, Dims& dims) {
  const Dims& input = ctx.Input(0).dims();
  const bool has_wildcard = std::find(wanted.begin(), wanted.end(), Dim(-1)) != wanted.end();
  const bool fills = !has_wildcard && ctx.HasRank(0) && Product(dims) == Product(input);
  std::vector<int> doubtful;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const Dim& size = wanted[axis];
    if (size.is_number()) continue;
    const bool is_size = fills || (has_wildcard && !size.has_unknown()) ||  // Only one can be -1.
                         std::find(input.begin(), input.end(), size) != input.end() ||
                         IsNatural(ctx, size);
    if (!is_size || !(allow_zero || MeansItself(ctx, size, axis))) doubtful.push_back(axis);
  }
  for (const int axis : doubtful) {
    bool is_told = doubtful.size() == 1 && !has_wildcard;
    for (int other = 0; is_told && other < std::ssize(dims); ++other) {
      is_told = other == axis || MayRelyOn(ctx, {dims[other], 1});
    }
    dims[axis] = is_told ? RemainingSize(ctx, dims, axis) : Dim::Unknown();
  }
  return doubtful.empty();
}

}  // namespace

Schema Constant::Describe() {
  Schema schema("Constant", {1, 9, 11, 12, 13, 19, 21, 23, 24, 25},
                "The tensor that one of its attributes holds.");
  return AllowAllTypes(schema, "T", Since(9))
      .Allow("T", kFloatTypes)
      .Output("output", "T")
      .RequiredAttr("value", AttrType::kTensor, Before(11))
      .Attr("value", AttrType::kTensor, Since(11))
      .Attr("sparse_value", AttrType::kSparseTensor, Since(11))
      .Attr("value_int", AttrType::kInt, Since(12))
      .Attr("value_ints", AttrType::kInts, Since(12))
      .Attr("value_float", AttrType::kFloat, Since(12))
      .Attr("value_floats", AttrType::kFloats, Since(12))
      .Attr("value_string", AttrType::kString, Since(12))
      .Attr("value_strings", AttrType::kStrings, Since(12));
}

Constant Constant::Parse(const OpNode& node) {
  const Attribute* given = nullptr;
  int count = 0;
  for (const AttributeSpec& spec : node.schema().attributes()) {
    if (const Attribute* attribute = node.Find(spec.name)) {
      given = attribute;
      ++count;
    }
  }
  if (count != 1) {
    Fail<ModelError>("it has {} value attributes. Give exactly one, such as \"value\".", count);
  }
  switch (given->type) {
    case AttrType::kInt:
    case AttrType::kInts: return {ScalarOrList(given->ints, given->type == AttrType::kInt)};
    case AttrType::kFloat:
    case AttrType::kFloats: return {ScalarOrList(given->floats, given->type == AttrType::kFloat)};
    case AttrType::kString:
    case AttrType::kStrings:
      return {ScalarOrList(given->strings, given->type == AttrType::kString)};
    case AttrType::kSparseTensor:
      if (given->sparse_tensors.empty()) {
        Fail<ModelError>("its attribute \"sparse_value\" is empty. Give it a sparse tensor.");
      }
      return {.value = {}, .sparse = given->sparse_tensors[0]};
    default: return {node.TensorAttr("value")};
  }
}

void Constant::Infer(ShapeContext& ctx) const {
  // The shape is known even if the data is in a file that is missing.
  const StoredTensor& stored = sparse ? sparse->values : value;
  if (stored.data_fault.empty()) stored.Validate();
  const Shape shape(sparse ? sparse->dims : value.dims);
  shape.NumElements();  // Refuses negative sizes.
  ctx.SetOutput(0, ValueType(stored.type, ToDims(shape)));
}

void SameElements::Propagate(ShapeContext& ctx) const {
  if (!TrackedShape(ctx, 0)) return;
  if (std::optional<Dims> values = ctx.Values(0)) ctx.SetValues(0, std::move(*values));
}

Schema Identity::Describe() {
  Schema schema("Identity", {1, 13, 14, 16, 19, 21, 23, 24, 25}, "Its input, unchanged.");
  AllowAllTypes(schema, "T", Before(14));
  return AllowAllTypes(schema, "V", Since(14))
      .Allow("V", kClassicTypes.InSequence(), Since(14))
      .Allow("V", (kClassicTypes | kClassicTypes.InSequence()).InOptional(), Since(16))
      .Input("input", "T", kSingle, Before(14))
      .Output("output", "T", kSingle, Before(14))
      .Input("input", "V", kSingle, Since(14))
      .Output("output", "V", kSingle, Since(14))
      .Mark({"input", "output"}, kDiff, Since(13));
}

Schema Reshape::Describe() {
  Schema schema("Reshape", {1, 5, 13, 14, 19, 21, 23, 24, 25},
                "The same elements under another shape, in which -1 stands for the rest.");
  return AllowAllTypes(schema, "T", Since(5))
      .Allow("T", kFloatTypes)
      .Input("data", "T")
      .Input("shape", "tensor(int64)", kSingle, Since(5))
      .Output("reshaped", "T")
      .Mark({"data", "reshaped"}, kDiff, Since(13))
      .Mark({"shape"}, kNoDiff, Since(13))
      .Attr("shape", AttrType::kInts, Before(5))
      .Attr("consumed_inputs", AttrType::kInts, Before(5))
      .Attr("allowzero", 0, Since(14));
}

Reshape Reshape::Parse(const OpNode& node) {
  return {{},
          node.version() < 5 ? IntsAttribute(node.Ints("shape")) : std::nullopt,
          node.Int("allowzero", 0) != 0};
}

void Reshape::Infer(ShapeContext& ctx) const {
  const std::optional<Dims> wanted = ReadList(ctx, 1, shape);
  if (!wanted) return;
  const ValueType& input = ctx.Input(0);
  Dims dims = *wanted;
  int wildcard = -1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis].Is(-1) && wildcard < 0) {
      wildcard = axis;
    } else if (dims[axis].UpperBound() < 0) {
      Fail<ShapeError>("the new shape is {}. Use sizes of 0 or more, and -1 at most once.",
                       *wanted);
    } else if (dims[axis].Is(0) && !allow_zero) {
      if (input.has_rank() && axis >= input.rank()) {
        Fail<ShapeError>(
            "the 0 on axis {} of the new shape {} copies a size, but {} has no such axis. For a "
            "size of 0, set allowzero to 1.",
            axis, *wanted, ctx.DescribeInput(0));
      }
      dims[axis] = input.has_rank() ? input.dim(axis) : Dim::Unknown();
    }
  }
  const bool is_spelled_out = ResolveDoubtful(ctx, *wanted, allow_zero, dims) && wildcard < 0;
  if (wildcard >= 0) {
    if (ProductWithout(dims, wildcard).Is(0)) {
      Fail<ShapeError>(
          "the -1 in the new shape {} could be any size, as another size is 0 for {}. Write the "
          "size out.",
          *wanted, ctx.DescribeInput(0));
    }
    dims[wildcard] = RemainingSize(ctx, dims, wildcard);
  }
  if (const std::optional<Shape> numbers = ToShape(dims)) numbers->NumElements();  // May overflow.
  const Dim count = Product(input.dims());
  if (input.has_rank() && (is_spelled_out ? !RequireEqual(ctx, Product(dims), count)
                                          : SurelyDifferent(Product(dims), count))) {
    Fail<ShapeError>(
        "{} has {} elements, which do not fill the new shape {}. Make the counts equal.",
        ctx.DescribeInput(0), count, *wanted);
  }
  ctx.SetDims(0, std::move(dims));
}

Schema Flatten::Describe() {
  Schema schema("Flatten", {1, 9, 11, 13, 21, 23, 24, 25},
                "A matrix whose rows run over the axes before `axis`, and columns over the rest.");
  return AllowAllTypes(schema, "T", Since(9))
      .Allow("T", kFloatTypes)
      .Input("input", "T")
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(13))
      .Attr("axis", 1);
}

void Flatten::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return ctx.SetDims(0, {axis == 0 ? Dim(1) : Dim::Unknown(), Dim::Unknown()});
  const Dims& dims = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  if (axis < -rank || axis > rank) {
    Fail<ShapeError>("axis is {}, but {} has rank {}. Use an axis from {} to {}.", axis,
                     ctx.DescribeInput(0), rank, -rank, rank);
  }
  const auto cut = static_cast<int>(axis < 0 ? axis + rank : axis);
  ctx.SetDims(0, {Product(dims, 0, cut), Product(dims, cut, rank)});
}

Schema Squeeze::Describe() {
  Schema schema("Squeeze", {1, 11, 13, 21, 23, 24, 25}, "Removes axes of size 1.");
  return AllowAllTypes(schema, "T")
      .Input("data", "T")
      .Input("axes", "tensor(int64)", kOptional | kNoDiff, Since(13))
      .Output("squeezed", "T")
      .Mark({"data", "squeezed"}, kDiff, Since(13))
      .Attr("axes", AttrType::kInts, Before(13));
}

Squeeze Squeeze::Parse(const OpNode& node) {
  return {{}, node.Ints("axes").empty() ? std::nullopt : FindInts(node, "axes")};
}

void Squeeze::Infer(ShapeContext& ctx) const {
  const std::optional<Dims> listed = ReadList(ctx, 1, axes);
  if (!ctx.HasRank(0)) return;
  const Dims& input = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  std::vector<bool> removed(rank);
  if (!axes && !ctx.HasInput(1)) {
    for (int axis = 0; axis < rank; ++axis) {
      removed[axis] = input[axis].Is(1);
      if (!removed[axis] && !SurelyDifferent(input[axis], 1)) return;
    }
  } else if (const auto numbers = Numbers(listed)) {
    for (const int axis : ctx.Axes("axes", *numbers, rank)) {
      if (!RequireEqual(ctx, input[axis], 1)) {
        Fail<ShapeError>("axis {} of {} has size {}. Squeeze only axes of size 1.", axis,
                         ctx.DescribeInput(0), input[axis]);
      }
      removed[axis] = true;
    }
  } else {
    if (listed && std::ssize(*listed) <= rank) {
      ctx.SetDims(0, UnknownDims(rank - std::ssize(*listed)));
    }
    return;
  }
  Dims dims;
  for (int axis = 0; axis < rank; ++axis) {
    if (!removed[axis]) dims.push_back(input[axis]);
  }
  ctx.SetDims(0, std::move(dims));
}

Schema Unsqueeze::Describe() {
  Schema schema("Unsqueeze", {1, 11, 13, 21, 23, 24, 25}, "Inserts axes of size 1.");
  return AllowAllTypes(schema, "T")
      .Input("data", "T")
      .Input("axes", "tensor(int64)", kNoDiff, Since(13))
      .Output("expanded", "T")
      .Mark({"data", "expanded"}, kDiff, Since(13))
      .RequiredAttr("axes", AttrType::kInts, Before(13));
}

void Unsqueeze::Infer(ShapeContext& ctx) const {
  const std::optional<Dims> listed = ReadList(ctx, 1, axes);
  if (!listed || !ctx.HasRank(0)) return;
  const int rank = ctx.Input(0).rank() + static_cast<int>(listed->size());
  const auto numbers = Numbers(listed);
  if (!numbers) return ctx.SetDims(0, UnknownDims(rank));
  std::vector<bool> added(rank);
  for (const int axis : ctx.Axes("axes", *numbers, rank)) added[axis] = true;
  Dims dims(rank, 1);
  for (int axis = 0, next = 0; axis < rank; ++axis) {
    if (!added[axis]) dims[axis] = ctx.Input(0).dim(next++);
  }
  ctx.SetDims(0, std::move(dims));
}

Schema ShapeOf::Describe() {
  Schema schema("Shape", {1, 13, 15, 19, 21, 23, 24, 25}, "The sizes of a tensor's axes.");
  return AllowAllTypes(schema, "T")
      .Allow("T1", kInt64)
      .Input("data", "T")
      .Output("shape", "T1")
      .Mark({"data", "shape"}, kNoDiff, Since(13))
      .Attr("start", 0, Since(15))
      .Attr("end", AttrType::kInt, Since(15));
}

ShapeOf ShapeOf::Parse(const OpNode& node) {
  return {.start = node.Int("start", 0), .end = node.Int("end", INT64_MAX)};
}

std::pair<int, int> ShapeOf::Range(int rank) const {
  const auto clamp = [rank](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return {clamp(start), std::max(clamp(start), clamp(end))};
}

void ShapeOf::Infer(ShapeContext& ctx) const {
  const auto [first, last] = Range(ctx.Input(0).rank());
  ctx.SetDims(0, {ctx.HasRank(0) ? Dim(last - first) : Dim::Unknown()});
}

void ShapeOf::Propagate(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  const Dims& dims = ctx.Input(0).dims();
  const auto [first, last] = Range(ctx.Input(0).rank());
  ctx.SetValues(0, Dims(dims.begin() + first, dims.begin() + last));
}

Schema Size::Describe() {
  Schema schema("Size", {1, 13, 19, 21, 23, 24, 25}, "The number of elements in a tensor.");
  return AllowAllTypes(schema, "T")
      .Allow("T1", kInt64)
      .Input("data", "T")
      .Output("size", "T1")
      .Mark({"data", "size"}, kNoDiff, Since(13));
}

void Size::Propagate(ShapeContext& ctx) const {
  if (ctx.HasRank(0)) ctx.SetValues(0, {Product(ctx.Input(0).dims())});
}

SARD_REGISTER_OPS(ReshapeOps);

}  // namespace sard::ops
