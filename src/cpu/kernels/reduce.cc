// Pooling and reductions.
#include "ops/reduce.h"

#include <cmath>
#include <utility>

#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/operators/fused.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

// The taps of one window that fall on the image, and how many fall on it or on its padding.
struct Overlap {
  Overlap(const WindowAxis& axis, int64_t output) {
    const int64_t start = output * axis.stride - axis.pad_begin;
    if (start >= 0 && start + axis.span() <= axis.input) {
      first = start;
      count = padded_count = axis.kernel;
      return;
    }
    const auto taps_before = [&](int64_t limit) {
      return std::min(DivideUp(std::max<int64_t>(limit - start, 0), axis.dilation), axis.kernel);
    };
    first = start + taps_before(0) * axis.dilation;
    count = taps_before(axis.input) - taps_before(0);
    padded_count = taps_before(axis.input + axis.pad_end);
  }

  int64_t first, count, padded_count;
};

void RunPool(const ChannelsLast<ops::Pool>& turned, StepContext& ctx) {
  const ops::Pool& op = turned.op;
  const Tensor& x = ctx.Input(0);
  const ops::WindowGeometry geometry =
      op.window.Resolve(ImageSizes(x.shape()), op.window.kernel_shape);
  const WindowAxis deep = AxisOf(geometry, geometry.rank() - 3),
                   down = AxisOf(geometry, geometry.rank() - 2),
                   along = AxisOf(geometry, geometry.rank() - 1);
  const int64_t channels = x.shape().back(), pixels = ctx.Output(0).size() / channels;
  const auto taps = [](const WindowAxis& axis) { return std::min(axis.kernel, axis.input); };
  const bool is_max = op.kind == ops::Pool::Kind::kMax;
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(
      pixels, channels * taps(deep) * taps(down) * taps(along), [&](int64_t begin, int64_t end) {
        for (int64_t line = begin / along.output; line * along.output < end; ++line) {
          const int64_t plane = line / down.output, start = line * along.output;
          const Overlap planes(deep, plane % deep.output), rows(down, line % down.output);
          const int64_t top =
              (plane / deep.output * deep.input + planes.first) * down.input + rows.first;
          for (int64_t at = std::max(begin, start); at < std::min(end, start + along.output);
               ++at) {
            const Overlap columns(along, at - start);
            const int64_t count = op.count_include_pad ? planes.padded_count * rows.padded_count *
                                                             columns.padded_count
                                                       : planes.count * rows.count * columns.count;
            simd::ReduceWindow(
                is_max ? simd::Reduction::kMax : simd::Reduction::kSum,
                {x.data<float>() + (top * along.input + columns.first) * channels, rows.count,
                 down.dilation * along.input * channels, columns.count, along.dilation * channels,
                 planes.count, deep.dilation * down.input * along.input * channels},
                1 / static_cast<double>(count), y + at * channels, channels);
          }
        }
      });
}

std::optional<simd::Reduction> ReductionOf(ops::Reduce::Fn fn) {
  switch (fn) {
    case ops::Reduce::Fn::kSum:
    case ops::Reduce::Fn::kMean: return simd::Reduction::kSum;
    case ops::Reduce::Fn::kSumSquare: return simd::Reduction::kSumSquare;
    case ops::Reduce::Fn::kMax: return simd::Reduction::kMax;
    case ops::Reduce::Fn::kMin: return simd::Reduction::kMin;
    default: return std::nullopt;
  }
}

// Reduces a run of neighbouring axes. If the first is negative, both count from the end.
class ReduceKernel final : public SimpleKernel {
 public:
  ReduceKernel(ops::Reduce::Fn fn, int first, int last)
      : reduction_(*ReductionOf(fn)),
        is_mean_(fn == ops::Reduce::Fn::kMean),
        first_(first),
        last_(last) {}

  void Run(StepContext& ctx) const override {
    const int origin = first_ < 0 ? ctx.Input(0).rank() : 0;
    const AxisSplit split(ctx.Input(0).shape(), origin + first_, origin + last_);
    const float* x = ctx.Input(0).data<float>();
    float* y = ctx.Output(0).data<float>();
    const double scale = is_mean_ ? 1 / static_cast<double>(split.length) : 1;
    if (split.inner == 1) {
      const int64_t cost = split.length + (split.length == 2 ? 0 : 128);
      ctx.pool().ForRanges(split.outer, cost, [&](int64_t begin, int64_t end) {
        simd::ReduceRows(reduction_, x + begin * split.length, end - begin, split.length, scale,
                         y + begin);
      });
      return;
    }
    // A long run is reduced in pieces. That shares it between threads, and reads it in order. As
    // their length is a power of 2, pieces of equal numbers have exact sums even as floats.
    constexpr int64_t kPiece = 256, kStrip = 256;
    const int64_t pieces = std::max<int64_t>(DivideUp(split.length, kPiece), 1),
                  strips = DivideUp(split.inner, kStrip);
    float* parts =
        pieces == 1 ? y
                    : reinterpret_cast<float*>(ctx.Scratch(split.rows() * pieces * sizeof(float)));
    const int64_t cost = std::min(kPiece, split.length) * std::min(kStrip, split.inner);
    ctx.pool().ForRanges(split.outer * pieces * strips, cost, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / strips, k = part % pieces * kPiece,
                      column = task % strips * kStrip;
        simd::ReduceWindow(reduction_,
                           {x + (part / pieces * split.length + k) * split.inner + column, 1, 0,
                            std::min(kPiece, split.length - k), split.inner},
                           pieces == 1 ? scale : 1, parts + part * split.inner + column,
                           std::min(kStrip, split.inner - column));
      }
    });
    const simd::Reduction join =
        reduction_ == simd::Reduction::kSumSquare ? simd::Reduction::kSum : reduction_;
    for (int64_t i = 0; pieces > 1 && i < split.outer; ++i) {
      simd::ReduceWindow(join, {parts + i * pieces * split.inner, 1, 0, pieces, split.inner}, scale,
                         y + i * split.inner, split.inner);
    }
  }
  std::string_view name() const override { return "reduction"; }

 private:
  simd::Reduction reduction_;
  bool is_mean_;
  int first_, last_;
};

// The extreme is found by a vector loop, and then its place by a search. NaN is the extreme.
void RunArgReduce(const ops::ArgReduce& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const AxisSplit split(input.shape(), NormalizeAxis(op.axis, input.rank()));
  const simd::Reduction reduction = op.largest ? simd::Reduction::kMax : simd::Reduction::kMin;
  const auto find = [&](const float* row, float extreme) {
    const int64_t step = op.select_last_index ? -1 : 1;
    int64_t k = op.select_last_index ? split.length - 1 : 0;
    while (row[k * split.inner] != extreme && !std::isnan(row[k * split.inner])) k += step;
    return k;
  };
  constexpr int64_t kStrip = 64;
  const int64_t strips = DivideUp(split.inner, kStrip);
  const int64_t cost = 4 * split.length * std::min(kStrip, split.inner);
  ctx.pool().ForRanges(split.outer * strips, cost, [&](int64_t begin, int64_t end) {
    float extremes[kStrip];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / strips, column = task % strips * kStrip,
                    count = std::min(kStrip, split.inner - column);
      const float* x = input.data<float>() + outer * split.length * split.inner + column;
      if (split.inner == 1) {
        extremes[0] = static_cast<float>(simd::ReduceRow(reduction, x, split.length));
      } else {
        simd::ReduceWindow(reduction, {x, 1, 0, split.length, split.inner}, 1, extremes, count);
      }
      int64_t* y = ctx.Output(0).data<int64_t>() + outer * split.inner + column;
      for (int64_t i = 0; i < count; ++i) y[i] = find(x + i, extremes[i]);
    }
  });
}

// Totals are doubles, as a long sum of floats drifts.
void RunCumulativeSum(const ops::Cumulative& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const AxisSplit split(input.shape(), NormalizeAxis(ctx.Input(1).At<int64_t>(0), input.rank()));
  constexpr int64_t kStrip = 64;
  const int64_t strips = DivideUp(split.inner, kStrip);
  const int64_t cost = 8 * split.length * std::min(kStrip, split.inner);
  const float* x = input.data<float>();
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(split.outer * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * kStrip, count = std::min(kStrip, split.inner - column);
      const int64_t start = task / strips * split.length * split.inner + column;
      double totals[kStrip] = {};
      for (int64_t k = 0; k < split.length; ++k) {
        const int64_t at = start + (op.reverse ? split.length - 1 - k : k) * split.inner;
        for (int64_t i = 0; i < count; ++i) {
          const double before = std::exchange(totals[i], totals[i] + x[at + i]);
          y[at + i] = static_cast<float>(op.exclusive ? before : totals[i]);
        }
      }
    }
  });
}

std::unique_ptr<Kernel> MakeArgReduce(const Request& request) {
  if (!TakesFloat32(request)) return nullptr;
  return MakePlain<ops::ArgReduce, RunArgReduce>(request, "reduction");
}
SARD_TUNED_KERNEL(ops::ArgReduce, MakeArgReduce);

std::unique_ptr<Kernel> MakeCumulativeSum(const Request& request) {
  if (!TakesFloat32(request) || request.op.As<ops::Cumulative>()->multiplies) return nullptr;
  return MakePlain<ops::Cumulative, RunCumulativeSum>(request, "running sum");
}
SARD_TUNED_KERNEL(ops::Cumulative, MakeCumulativeSum);

std::unique_ptr<Kernel> MakePool(const Request& request) {
  return MakePlain<ChannelsLast<ops::Pool>, RunPool>(request, "pooling");
}
SARD_TUNED_KERNEL(ChannelsLast<ops::Pool>, MakePool);

std::unique_ptr<Kernel> MakeReduce(const Request& request) {
  const ops::Reduce& op = *request.op.As<ops::Reduce>();
  const ValueType& x = request.input_types[0];
  const StoredTensor* stored = ConstantInput(request, 1);
  if (!TakesFloat32(request) || !ReductionOf(op.fn) || (request.node.HasInput(1) && !stored))
    return nullptr;
  const Tensor axes = stored ? stored->ToTensor() : Tensor();
  if (!x.has_rank()) {  // As in a subgraph.
    const std::vector<int64_t> given = stored ? axes.ToVector<int64_t>() : op.axes;
    constexpr int64_t kPastAnyRank = 1 << 16;
    if (given.size() != 1 || given[0] < -kPastAnyRank || given[0] > kPastAnyRank) return nullptr;
    return std::make_unique<ReduceKernel>(op.fn, given[0], given[0] + 1);
  }
  const Shape kept = op.KeptShape(Shape::Filled(x.rank(), 2), stored ? &axes : nullptr);
  const int64_t* first = std::find(kept.begin(), kept.end(), 1);
  const int64_t* last = std::find(first, kept.end(), 2);
  if (first == last || std::find(last, kept.end(), 1) != kept.end()) return nullptr;
  return std::make_unique<ReduceKernel>(op.fn, first - kept.begin(), last - kept.begin());
}
SARD_TUNED_KERNEL(ops::Reduce, MakeReduce);

}  // namespace
}  // namespace sard::cpu
