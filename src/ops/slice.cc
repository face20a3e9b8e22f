// Slice, which is declared in movement.h.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/movement.h"
#include "ops/size_reasoning.h"
#include "ops/type_lists.h"

namespace sard::ops {
namespace {

// ONNX has exporters write INT_MAX or INT_MIN for "as far as it goes". Only an axis of over 2^31
// elements can tell the difference.
constexpr int64_t kFarOut = INT32_MAX;

int64_t FirstIndex(int64_t start, int64_t step, int64_t size) {
  return std::min(std::max<int64_t>(start < 0 ? start + size : start, 0),
                  step > 0 ? size : size - 1);
}

int64_t CountOfNumbers(int64_t start, int64_t end, int64_t step, int64_t size) {
  const int64_t first = FirstIndex(start, step, size);
  if (end < 0) end += size;
  if (step > 0) return DivideUp(std::clamp(end, first, size) - first, step);
  return DivideUp(first - std::clamp<int64_t>(end, -1, first), -step);
}

// A bound counted from the front, and not yet clamped.
Dim FromFront(const ShapeContext& ctx, const Dim& bound, const Dim& size) {
  const auto is_at_most = [&](int64_t most) {
    return !size.is_number() && MayRelyOn(ctx, {.value = size, .high = most});
  };
  if (bound.LowerBound() >= kFarOut && is_at_most(bound.LowerBound())) return size;
  if (bound.UpperBound() <= -kFarOut && is_at_most(-(bound.UpperBound() + 1))) return -1;
  if (bound == size || IsNatural(ctx, bound)) return bound;
  if (bound.UpperBound() < 0) return bound + size;
  const Dim is_negative = Min(Max(-bound, 0), 1);
  return bound + size * is_negative;
}

// Only the clamps that can change the count are applied, which keeps the expressions short. A size
// is never negative, even if its expression could be.
Dim CountOfSymbols(const ShapeContext& ctx, const Dim& start, const Dim& end, int64_t step,
                   const Dim& size) {
  const Dim first = FromFront(ctx, start, size);
  const Dim last = FromFront(ctx, end, size);
  Dim span;
  if (step > 0) {
    const Dim stop = Min(last, size);
    span = first.LowerBound() >= 0 ? stop - first : Min(stop - first, stop);
  } else {
    const Dim top = SurelyLessEqual(size - 1, first) ? size - 1 : Min(Max(first, 0), size - 1);
    span = top - Max(last, -1);
  }
  return CeilDiv(span == size ? size : Max(span, 0), step > 0 ? step : -step);
}

Dim Count(const ShapeContext& ctx, const Dim& start, const Dim& end, const Dim& step,
          const Dim& size) {
  if (step.Is(0)) Fail<ShapeError>("a step is 0. Use a positive or a negative step.");
  if (size.Is(0)) return 0;
  const auto is_opaque = [](const Dim& bound) {
    return bound.has_unknown() && bound.LowerBound() == INT64_MIN;
  };
  if (!step.is_number() || is_opaque(start) || is_opaque(end)) return Dim::Unknown();
  const int64_t stride = std::max(step.number(), -INT64_MAX);
  if (start.is_number() && end.is_number() && size.is_number()) {
    return CountOfNumbers(start.number(), end.number(), stride, size.number());
  }
  return CountOfSymbols(ctx, start, end, stride, size);
}

std::optional<Tensor> ListAsTensor(ShapeContext& ctx, int input) {
  const auto numbers = Numbers(ReadList(ctx, input));
  if (!numbers) return std::nullopt;
  return Tensor::Of({std::ssize(*numbers)}, *numbers);
}

}  // namespace

Schema Slice::Describe() {
  Schema schema("Slice", {1, 10, 11, 13}, "Takes a range, with a step, along each of some axes.");
  return AllowAllTypes(schema, "T")
      .Allow("Tind", kIndexTypes, Since(10))
      .Input("data", "T")
      .Input("starts", "Tind", kSingle, Since(10))
      .Input("ends", "Tind", kSingle, Since(10))
      .Input("axes", "Tind", kOptional, Since(10))
      .Input("steps", "Tind", kOptional, Since(10))
      .Output("output", "T")
      .Mark({"data", "output"}, kDiff, Since(13))
      .Mark({"starts", "ends", "axes", "steps"}, kNoDiff, Since(13))
      .RequiredAttr("starts", AttrType::kInts, Before(10))
      .RequiredAttr("ends", AttrType::kInts, Before(10))
      .Attr("axes", AttrType::kInts, Before(10));
}

Slice Slice::Parse(const OpNode& node) {
  return {FindInts(node, "starts"), FindInts(node, "ends"), FindInts(node, "axes")};
}

void Slice::Infer(ShapeContext& ctx) const {
  const std::optional<Dims> firsts = ReadList(ctx, 1, starts);
  const std::optional<Dims> lasts = ReadList(ctx, 2, ends);
  std::optional<Dims> listed = ReadList(ctx, 3, axes);
  std::optional<Dims> steps = ReadList(ctx, 4);
  if (firsts) {
    const auto check_length = [&](std::string_view name, const std::optional<Dims>& list) {
      if (list && list->size() != firsts->size()) {
        Fail<ShapeError>("starts is {}, but {} is {}. Give lists of the same length.", *firsts,
                         name, *list);
      }
    };
    check_length("ends", lasts);
    check_length("axes", listed);
    check_length("steps", steps);
    if (!ctx.HasInput(4)) steps = Dims(firsts->size(), 1);
    if (!axes && !ctx.HasInput(3)) {
      listed.emplace(firsts->size());
      std::iota(listed->begin(), listed->end(), 0);
    }
  }
  if (!ctx.HasRank(0)) return;
  const int rank = ctx.Input(0).rank();
  const auto numbers = Numbers(listed);
  if (!numbers) return ctx.SetDims(0, UnknownDims(rank));
  const std::vector<int> sliced = ctx.Axes("axes", *numbers, rank);
  Dims dims = ctx.Input(0).dims();
  for (size_t i = 0; i < sliced.size(); ++i) {
    Dim& size = dims[sliced[i]];
    size = firsts && lasts && steps ? Count(ctx, (*firsts)[i], (*lasts)[i], (*steps)[i], size)
                                    : Dim::Unknown();
  }
  ctx.SetDims(0, std::move(dims));
}

void Slice::Propagate(ShapeContext& ctx) const {
  const std::optional<Shape> output = TrackedShape(ctx, 0);
  const std::optional<Shape> input = output ? ctx.Input(0).shape() : std::nullopt;
  if (!input) return;
  std::optional<Tensor> lists[5];
  for (const int index : {1, 3, 4}) {
    lists[index] = ListAsTensor(ctx, index);
    if (ctx.HasInput(index) && !lists[index]) return;
  }
  const auto list = [&](int index) { return lists[index] ? &*lists[index] : nullptr; };
  PropagateView(ctx, 0, View(*input, *output, list(1), list(3), list(4)));
}

StridedView Slice::View(const Shape& input, const Shape& output, const Tensor* starts_input,
                        const Tensor* axes_input, const Tensor* steps_input) const {
  StridedView view{.extent = output, .strides = input.Strides()};
  const int64_t count = starts ? std::ssize(*starts) : starts_input->size();
  for (int64_t i = 0; i < count; ++i) {
    int64_t listed = axes ? (*axes)[i] : i;
    if (axes_input) listed = axes_input->At<int64_t>(i);
    const int axis = NormalizeAxis(listed, input.rank());
    const int64_t start = starts ? (*starts)[i] : starts_input->At<int64_t>(i);
    const int64_t step = steps_input ? steps_input->At<int64_t>(i) : 1;
    view.offset += FirstIndex(start, step, input[axis]) * view.strides[axis];
    if (output[axis] > 1) view.strides[axis] *= step;  // A step that is never taken may be huge.
  }
  return view;
}

}  // namespace sard::ops
