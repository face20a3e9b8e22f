#include "ops/int_lists.h"

#include "base/format.h"
#include "ops/size_reasoning.h"

namespace sard::ops {
namespace {

// Shapes, pads and axes are far shorter.
constexpr int64_t kMaxTracked = 1024;

}  // namespace

IntsAttribute FindInts(const OpNode& node, std::string_view name) {
  if (!node.Has(name)) return std::nullopt;
  return node.Ints(name);
}

std::optional<Dims> ReadList(ShapeContext& ctx, int input, const IntsAttribute& attribute) {
  if (attribute) return Dims(attribute->begin(), attribute->end());
  if (!ctx.HasInput(input)) return std::nullopt;
  if (ctx.Input(input).rank() > 1) {
    Fail<ShapeError>("{} must be a list. Reshape it to rank 1.", ctx.DescribeInput(input));
  }
  if (std::optional<Dims> values = ctx.Values(input)) return values;
  if (const Tensor* constant = ctx.Constant(input)) {  // A long list, or opset 1's list of floats.
    return ToDims(constant->ToVector<int64_t>());
  }
  const std::optional<Shape> shape = ctx.Input(input).shape();
  if (!shape || shape->NumElements() > kMaxTracked) return std::nullopt;
  Dims values(shape->NumElements());
  for (Dim& value : values) value = Dim::UnknownValue();
  return values;
}

std::optional<std::vector<int64_t>> Numbers(const std::optional<Dims>& values) {
  const std::optional<Shape> numbers = values ? ToShape(*values) : std::nullopt;
  if (!numbers) return std::nullopt;
  return numbers->ToVector();
}

Dim AsSize(const Dim& value, std::string_view what) {
  if (value.UpperBound() < 0) {
    Fail<ShapeError>("{} is {}, which is negative. Make it 0 or more.", what, value);
  }
  return value.has_unknown() && value.LowerBound() == INT64_MIN ? Dim::Unknown() : value;
}

Dims PartSizes(const ShapeContext& ctx, Dims sizes, const Dim& length) {
  Dim total = 0;
  for (Dim& size : sizes) {
    size = AsSize(size, "the size of a part");
    total = total + size;
  }
  const bool overflows = !total.is_number() && ToShape(sizes);
  if (overflows || !RequireEqual(ctx, total, length)) {
    Fail<ShapeError>("split is {}, for {}. Give sizes that add up to {}.", sizes,
                     ctx.DescribeInput(0), length);
  }
  return sizes;
}

Dims UnknownDims(int64_t rank) {
  Dims dims(rank);
  for (Dim& dim : dims) dim = Dim::Unknown();
  return dims;
}

void CheckMinRank(const ShapeContext& ctx, int input, int rank) {
  if (ctx.HasRank(input) && ctx.Input(input).rank() < rank) {
    Fail<ShapeError>("{} has too few axes. Give it a rank of {} or more.", ctx.DescribeInput(input),
                     rank);
  }
}

std::optional<Shape> TrackedShape(const ShapeContext& ctx, int output) {
  const ValueType& type = ctx.Output(output);
  if (!IsInteger(type.element_type()) && type.element_type() != kBool) return std::nullopt;
  const Dim count = Product(type.dims());
  if (!count.is_number() || count.number() > kMaxTracked) return std::nullopt;
  return type.shape();
}

}  // namespace sard::ops
