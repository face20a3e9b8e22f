#include "cpu/operators/layout.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace sard::cpu {
namespace {

// The product of the sizes that are given for the parts of an axis.
int64_t GivenSize(const Shuffle& shuffle, int axis) {
  int64_t size = 1;
  for (const Shuffle::Part& part : shuffle.parts) {
    if (part.from == axis && part.size != Shuffle::kRest) size = CheckedMul(size, part.size);
  }
  return size;
}

void CheckDivides(const ShapeContext& ctx, const Dim& size, int64_t divisor) {
  if (size.is_number() && size.number() % divisor != 0)
    Fail<ShapeError>("an axis of {} has size {}, which must be a multiple of {}.",
                     ctx.DescribeInput(0), size, divisor);
}

}  // namespace

void Shuffle::Infer(ShapeContext& ctx) const {
  const int rank = parts.back().from + 1;
  const Dims x = ctx.InputDims(0, rank);
  Dims y(rank, 1);
  for (const Part& part : parts) {
    Dim size = part.size;
    if (part.size == kRest) {
      CheckDivides(ctx, x[part.from], GivenSize(*this, part.from));
      size = FloorDiv(x[part.from], GivenSize(*this, part.from));
    }
    y[part.to] = y[part.to] * size;
  }
  ctx.SetDims(0, std::move(y));
}

ops::StridedView Shuffle::View(const Shape& input) const {
  const auto size_of = [&](int index) {
    const Part& part = parts[index];
    return part.size == kRest ? input[part.from] / GivenSize(*this, part.from) : part.size;
  };
  ops::StridedView view;
  for (const int index : order) {
    int64_t stride = 1;
    for (int later = index + 1; later < std::ssize(parts); ++later) stride *= size_of(later);
    // Leaving out these keeps a shape within the rank that needs no allocation.
    if (size_of(index) == 1) continue;
    view.extent.push_back(size_of(index));
    view.strides.push_back(stride);
  }
  return view;
}

void GroupMoments::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.InputDims(0, std::max(ctx.Input(0).rank(), 3));
  CheckDivides(ctx, dims.back(), group_size);
  std::fill(dims.begin() + 1, dims.end() - 1, 1);
  ctx.SetDims(0, dims);
  ctx.SetDims(1, dims);
}

}  // namespace sard::cpu
