#include "ops/normalization.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "ref/chunks.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// Splits the elements of a tensor into groups: one for each element of a shape that broadcasts to
// the tensor's.
class Groups {
 public:
  Groups(const Shape& groups, const Shape& whole)
      : count_(groups.NumElements()), size_(whole.NumElements()), broadcast_(groups, whole) {}
  // Each group is a row of consecutive elements.
  Groups(int64_t rows, int64_t length) : Groups(Shape{rows, 1}, Shape{rows, length}) {}

  // Calls visit(element, group) for all elements.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    ForEachChunk(size_, [&](Chunk chunk) {
      std::array<int64_t, kChunkSize> groups;
      broadcast_.Positions(chunk, groups.data());
      for (int i = 0; i < chunk.size; ++i) visit(chunk.first + i, groups[i]);
    });
  }

  Doubles Means(const Doubles& x) const {
    Doubles sums(count_);
    ForEach([&](int64_t i, int64_t group) { sums[group] += x[i]; });
    return Averaged(std::move(sums));
  }
  // The mean squares of the distances from `centers`. For an input of any type but double, the
  // operators sum them in float, where they may overflow.
  Doubles Variances(const Doubles& x, const Doubles& centers, ElementType type) const {
    Doubles sums(count_);
    ForEach([&](int64_t i, int64_t group) {
      sums[group] += (x[i] - centers[group]) * (x[i] - centers[group]);
    });
    for (double& sum : sums) sum = type != kFloat64 && sum > FLT_MAX ? INFINITY : sum;
    return Averaged(std::move(sums));
  }
  void Standardize(Doubles& x, const Doubles& means, const Doubles& factors) const {
    ForEach([&](int64_t i, int64_t group) { x[i] = (x[i] - means[group]) * factors[group]; });
  }

 private:
  Doubles Averaged(Doubles sums) const {
    for (double& sum : sums) sum /= static_cast<double>(size_) / static_cast<double>(count_);
    return sums;
  }

  int64_t count_;
  int64_t size_;
  Broadcast broadcast_;
};

Doubles InverseDeviations(Doubles variances, double epsilon) {
  for (double& value : variances) value = 1 / std::sqrt(value + epsilon);
  return variances;
}

// Applies input 1 as a scale and input 2, if there is one, as a bias, and writes output 0. They
// are seen under `shape` if it is given, and `whole` is what they broadcast to.
void ScaleAndShift(StepContext& ctx, Doubles x, const Shape& whole,
                   const std::optional<Shape>& shape = std::nullopt) {
  for (int index = 1; index <= 2 && ctx.HasInput(index); ++index) {
    const Doubles values = ctx.Input(index).ToVector<double>();
    Groups(shape.value_or(ctx.Input(index).shape()), whole).ForEach([&](int64_t i, int64_t group) {
      x[i] = index == 1 ? x[i] * values[group] : x[i] + values[group];
    });
  }
  ctx.Output(0).Assign(x);
}

// The input as [batch, parts, rest].
Shape SplitSamples(const Tensor& x, int64_t parts) {
  const int64_t batch = x.shape()[0];
  return {batch, parts, x.size() == 0 ? 0 : x.size() / batch / parts};
}

void Run(const ops::BatchNormalization& op, StepContext& ctx) {
  using enum ops::BatchNormalization::Inputs;
  const Shape parameters = {ctx.Input(kScale).size(), 1};
  const Shape whole = SplitSamples(ctx.Input(kX), parameters[0]);
  const Groups groups(parameters, whole);
  Doubles x = ctx.Input(kX).ToVector<double>();
  const Doubles means = op.training ? groups.Means(x) : ctx.Input(kMean).ToVector<double>();
  const Doubles variances = op.training ? groups.Variances(x, means, ctx.Input(0).type())
                                        : ctx.Input(kVariance).ToVector<double>();
  const auto give_statistic = [&](const Doubles& current, int input, int output) {
    Doubles running = ctx.Input(input).ToVector<double>();
    for (size_t i = 0; i < running.size(); ++i) {
      running[i] = running[i] * op.momentum + current[i] * (1.0 - op.momentum);
    }
    AssignIfWanted(ctx, output, running);
    AssignIfWanted(ctx, output + 2, current);
  };
  give_statistic(means, kMean, 1);
  give_statistic(variances, kVariance, 2);
  groups.Standardize(x, means, InverseDeviations(variances, op.epsilon));
  ScaleAndShift(ctx, std::move(x), whole, parameters);
}
SARD_REFERENCE_KERNEL(BatchNormalization);

void NormalizeGroups(StepContext& ctx, int64_t num_groups, double epsilon) {
  const Shape split = SplitSamples(ctx.Input(0), num_groups);
  const Groups groups(split[0] * split[1], split[2]);
  Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles means = groups.Means(x);
  groups.Standardize(x, means,
                     InverseDeviations(groups.Variances(x, means, ctx.Input(0).type()), epsilon));
  const int64_t scales = ctx.Input(1).size();
  ScaleAndShift(ctx, std::move(x), SplitSamples(ctx.Input(0), scales), Shape{scales, 1});
}

void Run(const ops::InstanceNormalization& op, StepContext& ctx) {
  NormalizeGroups(ctx, ctx.Input(0).shape()[1], op.epsilon);
}
SARD_REFERENCE_KERNEL(InstanceNormalization);

void Run(const ops::GroupNormalization& op, StepContext& ctx) {
  NormalizeGroups(ctx, op.num_groups, op.epsilon);
}
SARD_REFERENCE_KERNEL(GroupNormalization);

void NormalizeRows(StepContext& ctx, int64_t axis, double epsilon, bool centers) {
  const Shape& shape = ctx.Input(0).shape();
  const AxisSplit split(shape, NormalizeAxis(axis, shape.rank()), shape.rank());
  const Groups rows(split.outer, split.length);
  Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles means = centers ? rows.Means(x) : Doubles(split.outer);
  const Doubles factors = InverseDeviations(rows.Variances(x, means, ctx.Input(0).type()), epsilon);
  rows.Standardize(x, means, factors);
  ScaleAndShift(ctx, std::move(x), shape);
  AssignIfWanted(ctx, 1, means);
  AssignIfWanted(ctx, 2, factors);
}

void Run(const ops::LayerNormalization& op, StepContext& ctx) {
  NormalizeRows(ctx, op.axis, op.epsilon, /*centers=*/true);
}
SARD_REFERENCE_KERNEL(LayerNormalization);

void Run(const ops::RMSNormalization& op, StepContext& ctx) {
  NormalizeRows(ctx, op.axis, op.epsilon, /*centers=*/false);
}
SARD_REFERENCE_KERNEL(RMSNormalization);

void Run(const ops::MeanVarianceNormalization& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  Shape reduced = op.axes.empty() ? Shape() : shape;
  for (const int64_t axis : op.axes) reduced[NormalizeAxis(axis, shape.rank())] = 1;
  const Groups groups(reduced, shape);
  Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles means = groups.Means(x);
  Doubles factors = groups.Variances(x, means, ctx.Input(0).type());
  for (double& value : factors) value = 1 / (std::sqrt(value) + op.epsilon);
  groups.Standardize(x, means, factors);
  ctx.Output(0).Assign(x);
}
SARD_REFERENCE_KERNEL(MeanVarianceNormalization);

void Run(const ops::LpNormalization& op, StepContext& ctx) {
  Doubles x = ctx.Input(0).ToVector<double>();
  const AxisSplit split(ctx.Input(0).shape(), NormalizeAxis(op.axis, ctx.Input(0).rank()));
  for (int64_t row = 0; row < split.rows(); ++row) {
    const auto at = [&](int64_t k) -> double& { return x[split.At(row, k)]; };
    double total = 0;
    for (int64_t k = 0; k < split.length; ++k) total += op.p == 1 ? std::abs(at(k)) : at(k) * at(k);
    const double norm = op.p == 1 ? total : std::sqrt(total);
    for (int64_t k = 0; k < split.length; ++k) at(k) = norm == 0 ? 0 : at(k) / norm;
  }
  ctx.Output(0).Assign(x);
}
SARD_REFERENCE_KERNEL(LpNormalization);

void Run(const ops::LRN& op, StepContext& ctx) {
  const Doubles x = ctx.Input(0).ToVector<double>();
  Doubles y(x.size());
  const AxisSplit split(ctx.Input(0).shape(), 1);
  const double weight = op.alpha / static_cast<double>(op.size);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    CheckCancelled();
    const int64_t channel = i / split.inner % split.length;
    const int64_t last = std::min(op.size / 2, split.length - 1 - channel);
    double energy = 0;
    for (int64_t k = -std::min((op.size - 1) / 2, channel); k <= last; ++k) {
      energy += x[i + k * split.inner] * x[i + k * split.inner];
    }
    y[i] = x[i] / std::pow(op.bias + weight * energy, op.beta);
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(LRN);

}  // namespace
}  // namespace sard::ref
