// Softmax and normalisation.
#include "ops/normalization.h"

#include <cmath>
#include <numeric>

#include "cpu/kernels/tuned.h"
#include "cpu/operators/layout.h"
#include "ops/softmax.h"
#include "simd/elementwise.h"
#include "simd/packing.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

using simd::Arithmetic;

void ApplyScalar(Arithmetic arithmetic, const float* x, float scalar, float* y, int64_t size) {
  simd::Combine(arithmetic, {x}, {&scalar, 0, true}, {y, 0, 1, size});
}

// `y` is not `x`.
void SoftmaxRow(bool logarithm, const float* x, float* y, int64_t size) {
  const auto peak = static_cast<float>(simd::ReduceRow(simd::Reduction::kMax, x, size));
  const double total = simd::ExpRow(x, peak, y, size);
  if (!logarithm) return ApplyScalar(Arithmetic::kMul, y, static_cast<float>(1 / total), y, size);
  ApplyScalar(Arithmetic::kSub, x, peak, y, size);
  ApplyScalar(Arithmetic::kSub, y, static_cast<float>(std::log(total / simd::kExpScale)), y, size);
}

void RunSoftmax(const ops::Softmax& op, StepContext& ctx) {
  const AxisSplit split = op.Rows(ctx.Input(0).shape());
  const bool logarithm = op.kind == ops::Softmax::Kind::kLogSoftmax;
  const float* x = ctx.Input(0).data<float>();
  float* y = ctx.Output(0).data<float>();
  const int64_t length = split.length;
  if (split.inner == 1) {
    ctx.pool().ForRanges(split.outer, 8 * length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        SoftmaxRow(logarithm, x + i * length, y + i * length, length);
    });
    return;
  }
  // Along an inner axis, strips of rows are turned so that each row is contiguous.
  const Tasks tasks = Partition({.items = split.outer,
                                 .columns = {.size = split.inner, .unit = 16, .most = 64},
                                 .cost = 12 * Real(length)},
                                ctx.pool());
  const int64_t strip = tasks.columns().longest();
  ScratchLayout scratch;
  const auto turned = scratch.Reserve(2 * strip * length, tasks.threads());
  scratch.Allocate(ctx);
  tasks.Run(ctx.pool(), [&](const Task& task) {
    const int64_t start = task.item * length * split.inner + task.columns.begin;
    const int64_t rows = task.columns.size();
    float *in = scratch.Get(turned, task.thread), *out = in + strip * length;
    simd::Transpose(x + start, split.inner, {in, length, rows, length});
    for (int64_t i = 0; i < rows; ++i)
      SoftmaxRow(logarithm, in + i * length, out + i * length, length);
    simd::Transpose(out, length, {y + start, split.inner, length, rows});
  });
}

template <class Op>
void RunRowNormalization(const Op& op, StepContext& ctx) {
  constexpr bool kCentred = std::is_same_v<Op, ops::LayerNormalization>;
  const int64_t length = ctx.Input(1).size();
  const float *x = ctx.Input(0).data<float>(), *scale = ctx.Input(1).data<float>(),
              *bias = FloatsOrNull(ctx, 2);
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(ctx.Input(0).size() / length, 4 * length, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      simd::NormalizeRow(x + at, simd::RowMoments(x + at, length, kCentred, op.epsilon), scale,
                         bias, y + at, length);
    }
  });
}

// Each group of channels is normalised together, and then each channel is scaled and shifted.
void NormalizeGroups(StepContext& ctx, int64_t groups, float epsilon) {
  const Shape& shape = ctx.Input(0).shape();
  const int64_t pixels = shape.Product(2, shape.rank()), channels = shape[1] / groups;
  const float *x = ctx.Input(0).data<float>(), *scale = ctx.Input(1).data<float>(),
              *bias = ctx.Input(2).data<float>();
  const bool per_channel = ctx.Input(1).size() == shape[1];
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(shape[0] * groups, 4 * channels * pixels, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const simd::Moments moments =
          simd::RowMoments(x + group * channels * pixels, channels * pixels, true, epsilon);
      for (int64_t c = group * channels; c < (group + 1) * channels; ++c) {
        const int64_t parameter = per_channel ? c % shape[1] : group % groups;
        float* plane = y + c * pixels;
        ApplyScalar(Arithmetic::kSub, x + c * pixels, moments.mean, plane, pixels);
        ApplyScalar(Arithmetic::kMul, plane, moments.inverse_deviation * scale[parameter], plane,
                    pixels);
        ApplyScalar(Arithmetic::kAdd, plane, bias[parameter], plane, pixels);
      }
    }
  });
}

void RunInstanceNormalization(const ops::InstanceNormalization& op, StepContext& ctx) {
  NormalizeGroups(ctx, ctx.Input(0).shape()[1], op.epsilon);
}

void RunGroupNormalization(const ops::GroupNormalization& op, StepContext& ctx) {
  NormalizeGroups(ctx, op.num_groups, op.epsilon);
}

// Threads sum pieces of an image, all measured from the first element of each group.
void RunGroupMoments(const GroupMoments& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const int64_t channels = shape.back(), pixels = ImageSizes(shape).NumElements();
  const int64_t size = op.group_size, groups = channels / size;
  const int64_t piece = std::clamp<int64_t>(8192 / channels, 64, 256),
                pieces = DivideUp(pixels, piece);
  ScratchLayout scratch;
  const auto parts = scratch.Reserve<double>(2 * channels, shape[0] * pieces);
  scratch.Allocate(ctx);
  const float* x = ctx.Input(0).data<float>();
  float *means = ctx.Output(0).data<float>(), *factors = ctx.Output(1).data<float>();
  for (int64_t i = 0; i < shape[0] * channels; ++i) {
    means[i] = pixels > 0 ? x[i / channels * pixels * channels + i % channels / size * size] : 0;
  }
  ctx.pool().ForRanges(shape[0] * pieces, 2 * piece * channels, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t image = i / pieces, first = i % pieces * piece;
      double* part = scratch.Get(parts, i);
      simd::SumDistances(x + (image * pixels + first) * channels, std::min(piece, pixels - first),
                         channels, means + image * channels, part, part + channels);
    }
  });
  ctx.pool().ForRanges(shape[0] * groups, 8 * pieces * size, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      double sum = 0, squares = 0;
      for (int64_t i = 0; i < pieces; ++i) {
        const double* part =
            scratch.Get(parts, group / groups * pieces + i) + group % groups * size;
        sum = std::accumulate(part, part + size, sum);
        squares = std::accumulate(part + channels, part + channels + size, squares);
      }
      const simd::Moments moments =
          simd::MomentsOf(means[group * size], sum, squares, pixels * size, op.epsilon);
      std::fill_n(means + group * size, size, moments.mean);
      std::fill_n(factors + group * size, size, moments.inverse_deviation);
    }
  });
}

std::unique_ptr<Kernel> MakeGroupMoments(const Request& request) {
  return MakePlain<GroupMoments, RunGroupMoments>(request, "moments");
}
SARD_TUNED_KERNEL(GroupMoments, MakeGroupMoments);

std::unique_ptr<Kernel> MakeSoftmax(const Request& request) {
  if (!TakesFloat32(request) || request.op.As<ops::Softmax>()->kind == ops::Softmax::Kind::kHardmax)
    return nullptr;
  return MakePlain<ops::Softmax, RunSoftmax>(request, "softmax");
}
SARD_TUNED_KERNEL(ops::Softmax, MakeSoftmax);

// The usual case, where the parameters have exactly the shape of a row.
template <class Op>
std::unique_ptr<Kernel> MakeRowNormalization(const Request& request) {
  const ValueType& x = request.input_types[0];
  if (!TakesFloat32(request) || !x.has_rank() || request.node.HasOutput(1) ||
      request.node.HasOutput(2))
    return nullptr;
  const int row_rank = x.rank() - NormalizeAxis(request.op.As<Op>()->axis, x.rank());
  const Dim length = Product(x.dims(), x.rank() - row_rank, x.rank());
  for (size_t i = 1; request.node.HasInput(i); ++i) {
    const ValueType& type = request.input_types[i];
    if (!TakesFloat32(request, i) || !type.has_rank() || Product(type.dims()) != length ||
        Product(type.dims(), std::max(type.rank() - row_rank, 0), type.rank()) != length) {
      return nullptr;
    }
  }
  return MakePlain<Op, RunRowNormalization<Op>>(request, "normalization", true);
}
constexpr auto& MakeLayerNormalization = MakeRowNormalization<ops::LayerNormalization>;
constexpr auto& MakeRmsNormalization = MakeRowNormalization<ops::RMSNormalization>;
SARD_TUNED_KERNEL(ops::LayerNormalization, MakeLayerNormalization);
SARD_TUNED_KERNEL(ops::RMSNormalization, MakeRmsNormalization);

std::unique_ptr<Kernel> MakeInstanceNormalization(const Request& request) {
  if (!TakesFloat32(request)) return nullptr;
  return MakePlain<ops::InstanceNormalization, RunInstanceNormalization>(request, "normalization",
                                                                         true);
}
SARD_TUNED_KERNEL(ops::InstanceNormalization, MakeInstanceNormalization);

std::unique_ptr<Kernel> MakeGroupNormalization(const Request& request) {
  if (!TakesFloat32(request)) return nullptr;
  return MakePlain<ops::GroupNormalization, RunGroupNormalization>(request, "normalization", true);
}
SARD_TUNED_KERNEL(ops::GroupNormalization, MakeGroupNormalization);

}  // namespace
}  // namespace sard::cpu
