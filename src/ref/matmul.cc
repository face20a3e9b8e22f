#include "ops/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// Integers of any type are multiplied as uint64_t, which wraps.
template <class T>
std::vector<T> Multiply(StepContext& ctx, const std::vector<T>& a, Shape a_shape,
                        const std::vector<T>& b, Shape b_shape) {
  constexpr int64_t kColumnsAtOnce = 128;
  if (a_shape.rank() == 1) a_shape = {1, a_shape[0]};
  if (b_shape.rank() == 1) b_shape.push_back(1);
  const int64_t rows = a_shape.end()[-2];
  const int64_t depth = a_shape.back();
  const int64_t columns = b_shape.back();
  const int rank = std::max(a_shape.rank(), b_shape.rank()) - 2;
  Shape batch = Shape::Filled(rank, 1);
  for (const Shape* shape : {&a_shape, &b_shape}) {
    for (int back = 1; back <= shape->rank() - 2; ++back) {
      if (batch[rank - back] == 1) batch[rank - back] = shape->end()[-2 - back];
    }
  }
  std::vector<T> c(CheckRoom(ctx, {batch.NumElements(), rows, columns}));
  if (c.empty() || depth == 0) return c;
  const Shape a_strides = BroadcastStrides(a_shape, rank + 2);
  const Shape b_strides = BroadcastStrides(b_shape, rank + 2);
  Shape index = Shape::Filled(rank, 0);
  for (T* matrix = c.data(); matrix != c.data() + c.size(); matrix += rows * columns) {
    CheckCancelled();
    const T* left = &a[Offset(index, a_strides)];
    const T* right = &b[Offset(index, b_strides)];
    const auto multiply = [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task % rows;
        const int64_t first = task / rows * kColumnsAtOnce;
        MultiplyAdd(left + row * depth, right + first, matrix + row * columns + first, 1, depth,
                    std::min(kColumnsAtOnce, columns - first), columns);
      }
    };
    ctx.pool().ForRanges(rows * DivideUp(columns, kColumnsAtOnce),
                         depth * std::min(kColumnsAtOnce, columns), multiply);
    NextIndex(index, batch);
  }
  return c;
}

template <class T>
std::vector<T> Multiply(StepContext& ctx, const Tensor& a, const Tensor& b) {
  return Multiply(ctx, a.ToVector<T>(), a.shape(), b.ToVector<T>(), b.shape());
}

void Run(const ops::MatMul&, StepContext& ctx) {
  Tensor& y = ctx.Output(0);
  if (IsFloat(y.type())) return y.Assign(Multiply<double>(ctx, ctx.Input(0), ctx.Input(1)));
  y.Assign(Multiply<uint64_t>(ctx, ctx.Input(0), ctx.Input(1)));
}
SARD_REFERENCE_KERNEL(MatMul);

Tensor Strided(const Tensor& source, const Shape& extent, const Shape& strides) {
  Tensor result(source.type(), extent);
  if (result.size() != 0) CopyStrided(source, 0, extent, strides, result);
  return result;
}

template <class T>
void RunGemm(const ops::Gemm& op, StepContext& ctx, T alpha, T beta) {
  const auto matrix = [&](int index, bool transposed) {
    const Tensor& input = ctx.Input(index);
    if (!transposed || input.rank() == 1) return input;
    Shape extent = input.shape(), strides = extent.Strides();
    for (Shape* list : {&extent, &strides})
      std::swap((*list)[input.rank() - 1], (*list)[input.rank() - 2]);
    return Strided(input, extent, strides);
  };
  std::vector<T> y = Multiply<T>(ctx, matrix(0, op.transpose_a), matrix(1, op.transpose_b));
  for (T& value : y) value *= alpha;
  if (ctx.HasInput(2) && op.beta != 0) {
    const Tensor& c = ctx.Input(2);
    const std::vector<T> terms =
        Strided(c, ctx.Output(0).shape(), BroadcastStrides(c.shape(), ctx.Output(0).rank()))
            .ToVector<T>();
    for (size_t i = 0; i < y.size(); ++i) y[i] += beta * terms[i];
  }
  ctx.Output(0).Assign(y);
}

void Run(const ops::Gemm& op, StepContext& ctx) {
  const auto is_whole = [](float value) {
    return std::trunc(value) == value && std::abs(value) < 0x1p63F;
  };
  if (IsFloat(ctx.Output(0).type()) || !is_whole(op.alpha) || !is_whole(op.beta)) {
    return RunGemm<double>(op, ctx, op.alpha, op.beta);
  }
  RunGemm<uint64_t>(op, ctx, static_cast<int64_t>(op.alpha), static_cast<int64_t>(op.beta));
}
SARD_REFERENCE_KERNEL(Gemm);

void Run(const ops::GroupedMatMul& op, StepContext& ctx) {
  using enum ops::GroupedMatMul::Inputs;
  const Tensor& weights = ctx.Input(kWeights);
  const Shape& shape = ctx.Output(0).shape();
  const int64_t groups = weights.shape()[0], depth = ctx.Input(kRows).shape()[1], width = shape[2];
  const std::vector<int64_t> indices = ctx.Input(kIndices).ToVector<int64_t>();
  std::map<int64_t, std::vector<int64_t>> choosers;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] < 0 || indices[i] >= groups) {
      Fail<RunError>("element {} of group_indices is {}, but there are {} groups. Use 0 to {}.", i,
                     indices[i], groups, groups - 1);
    }
    choosers[indices[i]].push_back(i);
  }
  const Doubles x = ctx.Input(kRows).ToVector<double>();
  Doubles y(CheckRoom(ctx, {shape.NumElements()}));
  // A run may choose few of many large matrices, so each is widened only when its turn comes.
  Doubles matrix(CheckRoom(ctx, {depth, width})), bias(width);
  const auto widen = [](const Tensor& stack, int64_t group, Doubles& item) {
    ConvertElements(stack.type(), stack.bytes() + group * item.size() * ElementSize(stack.type()),
                    kFloat64, item.data(), std::ssize(item));
  };
  for (const auto& [group, places] : choosers) {
    CheckCancelled();
    widen(weights, group, matrix);
    if (ctx.HasInput(kBias)) widen(ctx.Input(kBias), group, bias);
    const auto multiply = [&, &places = places](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double* row = x.data() + places[i] / shape[1] * depth;
        double* sums = y.data() + places[i] * width;
        std::copy(bias.begin(), bias.end(), sums);
        if (!op.transpose_weights) MultiplyAdd(row, matrix.data(), sums, 1, depth, width, width);
        for (int64_t j = 0; op.transpose_weights && j < width; ++j) {
          sums[j] += Dot(row, matrix.data() + j * depth, depth);
        }
      }
    };
    ctx.pool().ForRanges(std::ssize(places), depth * width, multiply);
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(GroupedMatMul);

// A scale or zero point of input `operand`, for each element of `target`.
Doubles Spread(const StepContext& ctx, int index, int operand, const Shape& target) {
  const Tensor& parameter = ctx.Input(index);
  Shape shape = parameter.shape();
  if (operand == 0 && shape.rank() == 1) shape.push_back(1);  // It runs down the rows.
  return BroadcastValues(parameter, shape, target);
}

// The product of inputs 0 and `right`, less their zero points. It is exact for 8-bit integers.
Doubles MultiplyCentered(StepContext& ctx, int left_zero, int right, int right_zero) {
  const auto centered = [&](int operand, int zero) {
    Doubles values = ctx.Input(operand).ToVector<double>();
    if (!ctx.HasInput(zero)) return values;
    const Doubles zeros = Spread(ctx, zero, operand, ctx.Input(operand).shape());
    for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i];
    return values;
  };
  return Multiply(ctx, centered(0, left_zero), ctx.Input(0).shape(), centered(right, right_zero),
                  ctx.Input(right).shape());
}

void Run(const ops::MatMulInteger&, StepContext& ctx) {
  ctx.Output(0).Assign(MultiplyCentered(ctx, 2, 1, 3));
}
SARD_REFERENCE_KERNEL(MatMulInteger);

void Run(const ops::QLinearMatMul&, StepContext& ctx) {
  using enum ops::QLinearMatMul::Inputs;
  Tensor& output = ctx.Output(0);
  Doubles y = MultiplyCentered(ctx, kAZero, kB, kBZero);
  // The output's shape, with the axes that a vector operand drops.
  std::vector<int64_t> matrices = output.shape().ToVector();
  if (ctx.Input(kB).rank() == 1) matrices.push_back(1);
  if (ctx.Input(kA).rank() == 1) matrices.insert(matrices.end() - 1, 1);
  const Doubles a_scales = Spread(ctx, kAScale, kA, matrices);
  const Doubles b_scales = Spread(ctx, kBScale, kB, matrices);
  const auto y_scale = ctx.Input(kYScale).At<double>(0);
  const auto y_zero = ctx.Input(kYZero).At<double>(0);
  for (size_t i = 0; i < y.size(); ++i) {
    const double value = y[i] * a_scales[i] * b_scales[i] / y_scale;
    y[i] = (IsFloat(output.type()) ? value : std::nearbyint(value)) + y_zero;
  }
  AssignRounded(output, std::move(y));
}
SARD_REFERENCE_KERNEL(QLinearMatMul);

// Contracts the inputs from left to right, each step being one batched matrix product.
template <class T>
class Contraction {
 public:
  Contraction(const ops::Einsum& op, StepContext& ctx) : ctx_(ctx) {
    std::vector<int> ranks(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) ranks[i] = ctx.Input(i).rank();
    labels_ = op.Label(ranks);
    sizes_.fill(1);
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      for (int axis = 0; axis < ranks[i]; ++axis) {
        int64_t& size = sizes_[static_cast<uint8_t>(labels_.inputs[i][axis])];
        if (size == 1) size = ctx.Input(i).shape()[axis];
      }
    }
  }

  std::vector<T> Result() const {
    // Some sum has no terms, however many elements the other inputs have.
    if (std::count(sizes_.begin(), sizes_.end(), 0) != 0) {
      return std::vector<T>(ctx_.Output(0).size());
    }
    const std::vector<std::string> kept = labels_.Kept();
    Operand result = Input(0);
    for (int i = 1; i < ctx_.num_inputs(); ++i) result = Contract(result, Input(i), kept[i]);
    return Arrange(result, labels_.output);
  }

 private:
  struct Operand {
    std::string labels;
    Shape shape;
    std::vector<T> values;
  };

  static bool Has(const std::string& labels, char label) {
    return labels.find(label) != std::string::npos;
  }
  Operand Input(int index) const {
    const Tensor& input = ctx_.Input(index);
    return {labels_.inputs[index], input.shape(), input.ToVector<T>()};
  }
  Shape ShapeOf(const std::string& labels) const {
    Shape shape;
    for (const uint8_t label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  // Puts the axes in this order. It takes diagonals, broadcasts, and sums over the other labels.
  std::vector<T> Arrange(const Operand& operand, const std::string& wanted) const {
    std::string all = wanted;
    for (const char label : operand.labels) {
      if (!Has(all, label)) all += label;
    }
    const Shape extent = ShapeOf(all);
    const Shape own_strides = BroadcastStrides(operand.shape, operand.shape.rank());
    Shape strides = Shape::Filled(extent.rank(), 0);
    for (int axis = 0; axis < operand.shape.rank(); ++axis) {
      strides[static_cast<int>(all.find(operand.labels[axis]))] += own_strides[axis];
    }
    const int64_t terms = extent.Product(static_cast<int>(wanted.size()), extent.rank());
    std::vector<T> values(CheckRoom(ctx_, {ShapeOf(wanted).NumElements()}));
    Shape index = Shape::Filled(extent.rank(), 0);
    for (T& value : values) {
      for (int64_t k = 0; k < terms; ++k, NextIndex(index, extent)) {
        value += operand.values[Offset(index, strides)];
      }
    }
    return values;
  }

  Operand Contract(const Operand& a, const Operand& b, const std::string& kept) const {
    std::string batch;
    std::string rows;
    std::string columns;
    std::string summed;
    for (const char label : kept) {
      (!Has(a.labels, label) ? columns : Has(b.labels, label) ? batch : rows) += label;
    }
    for (const char label : a.labels) {
      if (Has(b.labels, label) && !Has(kept + summed, label)) summed += label;
    }
    const auto count = [&](const std::string& labels) { return ShapeOf(labels).NumElements(); };
    const std::string labels = batch + rows + columns;
    return {
        labels, ShapeOf(labels),
        Multiply(ctx_, Arrange(a, batch + rows + summed),
                 {count(batch), count(rows), count(summed)}, Arrange(b, batch + summed + columns),
                 {count(batch), count(summed), count(columns)})};
  }

  StepContext& ctx_;
  ops::Einsum::Labels labels_;
  std::array<int64_t, 256> sizes_{};
};

void Run(const ops::Einsum& op, StepContext& ctx) {
  Tensor& y = ctx.Output(0);
  if (IsFloat(y.type())) return y.Assign(Contraction<double>(op, ctx).Result());
  y.Assign(Contraction<uint64_t>(op, ctx).Result());
}
SARD_REFERENCE_KERNEL(Einsum);

}  // namespace
}  // namespace sard::ref
