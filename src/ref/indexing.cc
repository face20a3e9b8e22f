#include "ops/indexing.h"

#include <cmath>

#include "base/function_ref.h"
#include "ref/copier.h"
#include "ref/dense.h"

namespace sard::ref {
namespace {

using ops::ScatterReduction;

// Reads a tensor of int32 or int64 indices in place.
class Indices {
 public:
  explicit Indices(const Tensor& tensor)
      : wide_(tensor.type() == kInt64 ? tensor.data<int64_t>() : nullptr),
        narrow_(tensor.type() == kInt64 ? nullptr : tensor.data<int32_t>()) {}

  // Element `i`, counted from the front of an axis of this size.
  int64_t At(int64_t i, int64_t size) const {
    const int64_t index = wide_ ? wide_[i] : narrow_[i];
    if (index < -size || index >= size) {
      Fail<RunError>(
          "element {} of the indices is {}, out of range for an axis of size {}. Use indices from "
          "{} to {}.",
          i, index, size, -size, size - 1);
    }
    return index < 0 ? index + size : index;
  }

 private:
  const int64_t* wide_;
  const int32_t* narrow_;
};

template <class T>
T Combine(ScatterReduction reduction, T old, T update) {
  if (reduction == ScatterReduction::kAdd) return old + update;
  if (reduction == ScatterReduction::kMul) return old * update;
  const bool wins = reduction == ScatterReduction::kMax ? update > old : update < old;
  return wins || std::isnan(update) ? update : old;  // NaN wins.
}

// Writes runs of updates into the output, one after another.
class Updater {
 public:
  Updater(ScatterReduction reduction, const Tensor& updates, Tensor& target)
      : reduction_(reduction), updates_(updates), target_(target), copier_(updates, target) {
    const bool complex = target.type() == kComplex64 || target.type() == kComplex128;
    if ((target.type() == kString && reduction != ScatterReduction::kNone) ||
        (complex && Compares())) {
      Fail<UnsupportedError>("this reduction has no meaning for {}. Use the reduction \"none\".",
                             target.type());
    }
  }

  void Update(int64_t from, int64_t to, int64_t count) const {
    if (reduction_ == ScatterReduction::kNone) return copier_.Copy(from, to, count);
    const ElementType type = target_.type();
    if (type == kFloat32) {
      const float* updates = updates_.data<float>() + from;
      float* target = target_.data<float>() + to;
      for (int64_t i = 0; i < count; ++i) target[i] = Combine(reduction_, target[i], updates[i]);
    } else if (type == kComplex64) {
      ReduceComplex<float>(from, to, count);
    } else if (type == kComplex128) {
      ReduceComplex<double>(from, to, count);
    } else if (IsFloat(type)) {
      Reduce<double>(from, to, count);
    } else if (IsSignedInteger(type) && Compares()) {
      Reduce<int64_t>(from, to, count);
    } else {
      Reduce<uint64_t>(from, to, count);  // Sums and products wrap alike, signed or not.
    }
  }

 private:
  bool Compares() const {
    return reduction_ == ScatterReduction::kMax || reduction_ == ScatterReduction::kMin;
  }

  template <class T>
  void Reduce(int64_t from, int64_t to, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      const T result = Combine(reduction_, target_.At<T>(to + i), updates_.At<T>(from + i));
      ConvertElements(ElementTypeOf<T>(), &result, target_.type(),
                      target_.bytes() + (to + i) * ElementSize(target_.type()), 1);
    }
  }

  template <class T>
  void ReduceComplex(int64_t from, int64_t to, int64_t count) const {
    const T* b = reinterpret_cast<const T*>(updates_.bytes()) + 2 * from;
    T* a = reinterpret_cast<T*>(target_.bytes()) + 2 * to;
    const bool adds = reduction_ == ScatterReduction::kAdd;
    for (int64_t i = 0; i < count; ++i, a += 2, b += 2) {
      const T real = adds ? a[0] + b[0] : a[0] * b[0] - a[1] * b[1];
      a[1] = adds ? a[1] + b[1] : a[0] * b[1] + a[1] * b[0];
      a[0] = real;
    }
  }

  ScatterReduction reduction_;
  const Tensor& updates_;
  Tensor& target_;
  Copier copier_;
};

// Calls visit(i, position) with the position in `data` that each element of the indices names.
template <class Visit>
void ForEachElement(const Shape& data, const Tensor& index_tensor, int64_t axis, Visit visit) {
  const Indices indices(index_tensor);
  const int indexed = NormalizeAxis(axis, data.rank());
  Shape strides = data.Strides();
  const int64_t stride = std::exchange(strides[indexed], 0);
  const int64_t size = data[indexed], step = strides.back();
  const int64_t length = index_tensor.shape().back();
  const Shape rows = index_tensor.shape().Slice(0, data.rank() - 1);
  Shape row = Shape::Filled(rows.rank(), 0);
  for (int64_t first = 0; first < index_tensor.size(); first += length, NextIndex(row, rows)) {
    const int64_t base = Offset(row, strides);
    for (int64_t k = 0; k < length; ++k) {
      visit(first + k, base + k * step + indices.At(first + k, size) * stride);
    }
  }
}

// Calls visit(start, position, count) for each tuple of indices. Its slice has `count` elements,
// which begin at `position` in `data` and at `start` among all the slices.
template <class Visit>
void ForEachTuple(const Shape& data, const Tensor& index_tensor, int batch_dims, Visit visit) {
  const Indices indices(index_tensor);
  const Shape& shape = index_tensor.shape();
  const auto depth = static_cast<int>(shape.back());
  const int64_t tuples = shape.Product(0, shape.rank() - 1);
  const int64_t in_batch = shape.Product(batch_dims, shape.rank() - 1);
  const int64_t count = data.Product(batch_dims + depth, data.rank());
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t slice = tuple / in_batch;
    for (int k = 0; k < depth; ++k) {
      const int64_t size = data[batch_dims + k];
      slice = slice * size + indices.At(tuple * depth + k, size);
    }
    visit(tuple * count, slice * count, count);
  }
}

void Run(const ops::Gather& op, StepContext& ctx) {
  const Tensor& data = ctx.Input(0);
  const Indices indices(ctx.Input(1));
  const int64_t count = ctx.Input(1).size();
  const AxisSplit split(data.shape(), NormalizeAxis(op.axis, data.rank()));
  const Copier copier(data, ctx.Output(0));
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t i = 0; i < count; ++i) {
      copier.Copy((outer * split.length + indices.At(i, split.length)) * split.inner,
                  (outer * count + i) * split.inner, split.inner);
    }
  }
}
SARD_REFERENCE_KERNEL(Gather);

void Run(const ops::GatherElements& op, StepContext& ctx) {
  const Copier copier(ctx.Input(0), ctx.Output(0));
  ForEachElement(ctx.Input(0).shape(), ctx.Input(1), op.axis,
                 [&](int64_t i, int64_t position) { copier.Copy(position, i); });
}
SARD_REFERENCE_KERNEL(GatherElements);

void Run(const ops::GatherND& op, StepContext& ctx) {
  const Copier copier(ctx.Input(0), ctx.Output(0));
  ForEachTuple(
      ctx.Input(0).shape(), ctx.Input(1), static_cast<int>(op.batch_dims),
      [&](int64_t start, int64_t position, int64_t count) { copier.Copy(position, start, count); });
}
SARD_REFERENCE_KERNEL(GatherND);

using Runs = FunctionRef<void(int64_t from, int64_t to, int64_t count)>;

// `Sum` is wide enough that no sum of `T` overflows. Integer means round down.
template <class T, class Sum>
void Average(StepContext& ctx, FunctionRef<void(Runs)> for_each_run) {
  struct Group {
    Sum sum;
    int64_t count;
  };
  Tensor& output = ctx.Output(0);
  CheckRoom(ctx, {output.size(), sizeof(Group) / sizeof(double)});
  std::vector<Group> groups(output.size());
  for_each_run([&](int64_t from, int64_t to, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Group& group = groups[to + i];
      if (group.count == 0) group = {static_cast<Sum>(output.At<T>(to + i)), 1};
      group = {group.sum + ctx.Input(2).At<T>(from + i), group.count + 1};
    }
  });
  for (int64_t i = 0; i < output.size(); ++i) {
    const auto [sum, count] = groups[i];
    if (count == 0) continue;
    auto mean = static_cast<T>(sum / count);
    if constexpr (std::is_integral_v<T>) mean -= sum % count < 0;
    ConvertElements(ElementTypeOf<T>(), &mean, output.type(),
                    output.bytes() + i * ElementSize(output.type()), 1);
  }
}

void Average(StepContext& ctx, FunctionRef<void(Runs)> for_each_run) {
  __extension__ using Int128 = __int128;
  const ElementType type = ctx.Output(0).type();
  if (IsFloat(type)) return Average<double, long double>(ctx, for_each_run);
  if (type == kUInt64) return Average<uint64_t, Int128>(ctx, for_each_run);
  Average<int64_t, Int128>(ctx, for_each_run);
}

template <class ForEachRun>
void Scatter(ScatterReduction reduction, StepContext& ctx, const ForEachRun& for_each_run) {
  CopyAll(ctx.Input(0), ctx.Output(0));
  if (reduction == ScatterReduction::kMean) {
    return Average(ctx, [&](Runs visit) { for_each_run(visit); });
  }
  const Updater updater(reduction, ctx.Input(2), ctx.Output(0));
  for_each_run([&](int64_t from, int64_t to, int64_t count) { updater.Update(from, to, count); });
}

void Run(const ops::ScatterElements& op, StepContext& ctx) {
  Scatter(op.reduction, ctx, [&](const auto& visit) {
    ForEachElement(ctx.Input(0).shape(), ctx.Input(1), op.axis,
                   [&](int64_t i, int64_t position) { visit(i, position, 1); });
  });
}
SARD_REFERENCE_KERNEL(ScatterElements);

void Run(const ops::ScatterND& op, StepContext& ctx) {
  Scatter(op.reduction, ctx,
          [&](const auto& visit) { ForEachTuple(ctx.Input(0).shape(), ctx.Input(1), 0, visit); });
}
SARD_REFERENCE_KERNEL(ScatterND);

void Run(const ops::TensorScatter& op, StepContext& ctx) {
  Tensor& cache = ctx.Output(0);
  CopyAll(ctx.Input(0), cache);
  const int axis = NormalizeAxis(op.axis, cache.rank());
  const AxisSplit split(cache.shape(), axis);
  const int64_t steps = ctx.Input(1).shape()[axis];
  const int64_t rows_in_sample = split.outer / cache.shape()[0];
  const Copier copier(ctx.Input(1), cache);
  for (int64_t row = 0; row < split.outer; ++row) {
    const int64_t sample = row / rows_in_sample;
    int64_t start = ctx.HasInput(2) ? ctx.Input(2).data<int64_t>()[sample] : 0;
    if (op.circular) {
      start = (start % split.length + split.length) % split.length;
    } else if (start < 0 || start > split.length - steps) {
      Fail<RunError>(
          "write_indices[{}] is {}, but {} steps must fit in a cache of {}. Use an index from 0 to "
          "{}, or the mode \"circular\".",
          sample, start, steps, split.length, split.length - steps);
    }
    const int64_t head = std::min(steps, split.length - start);  // The rest wraps around.
    const int64_t from = row * steps * split.inner, to = row * split.length * split.inner;
    copier.Copy(from, to + start * split.inner, head * split.inner);
    copier.Copy(from + head * split.inner, to, (steps - head) * split.inner);
  }
}
SARD_REFERENCE_KERNEL(TensorScatter);

}  // namespace
}  // namespace sard::ref
