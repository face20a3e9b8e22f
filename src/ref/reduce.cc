#include "ops/reduce.h"

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

using Fn = ops::Reduce::Fn;

template <class T>
T* ScratchOf(StepContext& ctx, int64_t count) {
  return reinterpret_cast<T*>(ctx.Scratch(CheckedMul(count, sizeof(T))));
}

// What an empty set of elements of `type` reduces to.
template <class T>
T Identity(Fn fn, ElementType type) {
  if (fn != Fn::kMax && fn != Fn::kMin) return fn == Fn::kProd ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    const bool is_signed = IsSignedInteger(type);
    const T largest = type == kBool ? 1 : UINT64_MAX >> (64 - BitWidth(type) + is_signed);
    return fn == Fn::kMin ? largest : is_signed ? ~largest : 0;
  } else {
    return fn == Fn::kMin ? INFINITY : -INFINITY;
  }
}

// Folds each element of `data` into its place among `totals`. LogSumExp needs the `peaks`.
template <class T>
void Accumulate(Fn fn, const Tensor& data, const Shape& kept, T* totals, const T* peaks) {
  using W = Wrapping<T>;
  std::fill_n(totals, kept.NumElements(), Identity<T>(fn, data.type()));
  const ChunkReader reader(data);
  const Broadcast places(kept, data.shape());
  ForEachChunk(data.size(), [&](Chunk chunk) {
    T x[kChunkSize];
    int64_t at[kChunkSize];
    reader.Read(chunk, x);
    places.Positions(chunk, at);
    for (int i = 0; i < chunk.size; ++i) {
      T& total = totals[at[i]];
      switch (fn) {
        case Fn::kL1: total = W(total) + (x[i] > 0 ? W(x[i]) : -W(x[i])); break;
        case Fn::kL2:
        case Fn::kSumSquare: total = W(total) + W(x[i]) * W(x[i]); break;
        case Fn::kLogSumExp: total += std::exp(x[i] - peaks[at[i]]); break;
        case Fn::kMax: total = Larger(total, x[i]); break;
        case Fn::kMin: total = Smaller(total, x[i]); break;
        case Fn::kProd: total = W(total) * W(x[i]); break;
        default: total = W(total) + W(x[i]);
      }
    }
  });
}

void Run(const ops::Reduce& op, StepContext& ctx) {
  const Tensor& data = ctx.Input(0);
  Tensor& output = ctx.Output(0);
  const Shape kept = op.KeptShape(data.shape(), ctx.OptionalInput(1));
  const int64_t size = output.size(), count = data.size() / size;
  const bool real = op.fn == Fn::kL2 || op.fn == Fn::kLogSum || op.fn == Fn::kLogSumExp;
  WithComputeType(real ? kFloat64 : data.type(), [&]<class T>(T) {
    T* totals = ScratchOf<T>(ctx, op.fn == Fn::kLogSumExp ? 2 * size : size);
    T* peaks = totals + size;
    if (op.fn == Fn::kLogSumExp) {  // Shifting by the peak keeps exp() from overflowing.
      Accumulate<T>(Fn::kMax, data, kept, peaks, nullptr);
      std::replace_if(peaks, peaks + size, [](T peak) { return !std::isfinite(peak); }, 0);
    }
    Accumulate(op.fn, data, kept, totals, peaks);
    for (int64_t i = 0; i < size; ++i) {
      if (op.fn == Fn::kL2) totals[i] = std::sqrt(totals[i]);
      if (op.fn == Fn::kLogSum) totals[i] = std::log(totals[i]);
      if (op.fn == Fn::kLogSumExp) totals[i] = std::log(totals[i]) + peaks[i];
      if (op.fn == Fn::kMean && (count > 0 || !std::is_integral_v<T>)) totals[i] /= T(count);
    }
    ConvertElements(ElementTypeOf<T>(), totals, output.type(), output.bytes(), size);
  });
}
SARD_REFERENCE_KERNEL(Reduce);

// The input in its compute type, with room for `spare` more elements after it.
template <class T>
T* Widened(StepContext& ctx, int64_t spare = 0) {
  const Tensor& data = ctx.Input(0);
  T* values = ScratchOf<T>(ctx, data.size() + spare);
  ConvertElements(data.type(), data.bytes(), ElementTypeOf<T>(), values, data.size());
  return values;
}

// As in NumPy, NaN counts as both the largest and the smallest.
void Run(const ops::ArgReduce& op, StepContext& ctx) {
  const Tensor& data = ctx.Input(0);
  const AxisSplit split(data.shape(), NormalizeAxis(op.axis, data.rank()));
  int64_t* indices = ctx.Output(0).data<int64_t>();
  WithComputeType(data.type(), [&]<class T>(T) {
    const T* values = Widened<T>(ctx);
    const auto beats = [&](T a, T b) {
      return !std::isnan(b) && (op.largest ? !(a <= b) : !(a >= b));
    };
    for (int64_t row = 0; row < split.rows(); ++row) {
      const T* first = values + split.At(row, 0);
      int64_t best = 0;
      for (int64_t k = 1; k < split.length; ++k) {
        const T x = first[k * split.inner], leader = first[best * split.inner];
        if (op.select_last_index ? !beats(leader, x) : beats(x, leader)) best = k;
      }
      indices[row] = best;
    }
  });
}
SARD_REFERENCE_KERNEL(ArgReduce);

void Run(const ops::Cumulative& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const AxisSplit split(output.shape(), NormalizeAxis(ctx.Input(1).At<int64_t>(0), output.rank()));
  const auto run = [&]<class T>(T) {
    T* values = Widened<T>(ctx);
    for (int64_t row = 0; row < split.rows(); ++row) {
      T* first = values + split.At(row, 0);
      T total = op.multiplies ? 1 : 0;
      for (int64_t k = 0; k < split.length; ++k) {
        T& x = first[(op.reverse ? split.length - 1 - k : k) * split.inner];
        const T before = total;
        total = op.multiplies ? total * x : total + x;
        x = op.exclusive ? before : total;
      }
    }
    ConvertElements(ElementTypeOf<T>(), values, output.type(), output.bytes(), output.size());
  };
  IsFloat(output.type()) ? run(double{}) : run(uint64_t{});
}
SARD_REFERENCE_KERNEL(Cumulative);

void Run(const ops::LogCumSumExp& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const AxisSplit split(output.shape(), NormalizeAxis(op.axis, output.rank()));
  auto* values = Widened<double>(ctx);
  for (int64_t row = 0; row < split.rows(); ++row) {
    // The sum is exp(peak) * (1 + rest), so nothing overflows, and a small rest keeps its digits.
    double peak = values[split.At(row, 0)], rest = 0;
    for (int64_t k = 1; k < split.length; ++k) {
      double& x = values[split.At(row, k)];
      const double ratio = x == peak ? 1 : std::exp(-std::abs(x - peak));
      rest = x > peak ? (1 + rest) * ratio : rest + ratio;
      peak = Larger(peak, x);
      x = peak + std::log1p(rest);
    }
  }
  ConvertElements(kFloat64, values, output.type(), output.bytes(), output.size());
}
SARD_REFERENCE_KERNEL(LogCumSumExp);

// A number that sorts as the value does. NaN comes after infinity.
int64_t SortKey(int64_t value) { return value; }
int64_t SortKey(uint64_t value) { return static_cast<int64_t>(value ^ uint64_t{1} << 63); }
int64_t SortKey(double value) {
  if (std::isnan(value)) return INT64_MAX;
  const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

void Run(const ops::TopK& op, StepContext& ctx) {
  const Tensor& data = ctx.Input(0);
  const int axis = NormalizeAxis(op.axis, data.rank());
  const AxisSplit from(data.shape(), axis), to(ctx.Output(0).shape(), axis);
  using Ranked = std::pair<int64_t, int64_t>;  // Of equal keys, the lower index comes first.
  WithComputeType(data.type(), [&]<class T>(T) {
    T* values = Widened<T>(ctx, 2 * from.length);
    auto* order = reinterpret_cast<Ranked*>(values + data.size());
    for (int64_t row = 0; row < from.rows(); ++row) {
      const T* first = values + from.At(row, 0);
      for (int64_t k = 0; k < from.length; ++k) {
        const int64_t key = SortKey(first[k * from.inner]);
        order[k] = {op.largest ? ~key : key, k};
      }
      std::partial_sort(order, order + to.length, order + from.length);
      for (int64_t k = 0; k < to.length; ++k) {
        CopyElements(data, from.At(row, order[k].second), ctx.Output(0), to.At(row, k));
        if (ctx.HasOutput(1)) ctx.Output(1).data<int64_t>()[to.At(row, k)] = order[k].second;
      }
    }
  });
}
SARD_REFERENCE_KERNEL(TopK);

}  // namespace
}  // namespace sard::ref
