// Linear models and SVMs. They sum in double, as an SVM's large coefficients nearly cancel.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/partition.h"
#include "kernel/kernel.h"
#include "ref/ml_linear.h"
#include "tensor/convert.h"

namespace sard::cpu {
namespace {

// A tile of 4 rows by 4 vectors makes 8 pairs of sums, which leaves half of the narrowest set of
// vector registers for the operands.
constexpr int kTile = 4;
// A task of this many multiplications ends soon enough for a run to be cancelled.
constexpr int64_t kLongestTask = 1 << 24;

// `x` is [kRows, features], and `panel` is [features, kTile].
template <int kRows, bool kDistance>
void MultiplyTile(const double* x, const double* panel, int64_t features, double* products,
                  int64_t stride) {
  double sums[kRows][kTile] = {};
  for (int64_t k = 0; k < features; ++k, panel += kTile) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const double value = x[row * features + k];
#pragma GCC unroll 4
      for (int j = 0; j < kTile; ++j) {
        sums[row][j] += kDistance ? (value - panel[j]) * (value - panel[j]) : value * panel[j];
      }
    }
  }
  for (int row = 0; row < kRows; ++row) std::copy_n(sums[row], kTile, products + row * stride);
}

class LinearKernel final : public kernel::SimpleKernel {
 public:
  explicit LinearKernel(const ops::LinearModel& op)
      : op_(op), width_(RoundUp(op.num_vectors, kTile)), panels_(width_ * op.num_features) {
    for (int64_t j = 0; j < op.num_vectors; ++j) {
      for (int64_t k = 0; k < op.num_features; ++k) {
        panels_[(j / kTile * op.num_features + k) * kTile + j % kTile] =
            op.vectors[j * op.num_features + k];
      }
    }
  }

  std::string_view name() const override { return "linear_model"; }

  void Run(StepContext& ctx) const override {
    const Tensor& x = ctx.Input(0);
    const int64_t rows = ref::NumRows(x);
    const int64_t products = std::ssize(panels_) + 64;  // With the finishing of a row.
    const Tasks tasks = Partition({.rows = {rows, kTile, 0, kLongestTask / products},
                                   .cost = 4 * static_cast<double>(products)},
                                  ctx.pool());
    const int64_t doubles = kTile * (op_.num_features + width_) + ref::LinearWorkSize(op_);
    const int64_t bytes = RoundUp(doubles * sizeof(double), 128);  // Threads share no cache line.
    std::byte* scratch = ctx.Scratch(bytes * tasks.threads());
    const ref::ScoreWriter writer(op_.scoring, ctx);
    tasks.Run(ctx.pool(), [&](const Task& task) {
      for (int64_t row = task.rows.begin; row < task.rows.end;) {
        const int count = task.rows.end - row >= kTile ? kTile : 1;
        RunRows(x, row, count, reinterpret_cast<double*>(scratch + task.thread * bytes), writer);
        row += count;
      }
    });
  }

 private:
  // `count` is kTile or 1.
  void RunRows(const Tensor& x, int64_t first, int count, double* scratch,
               const ref::ScoreWriter& writer) const {
    const int64_t features = op_.num_features;
    double *rows = scratch, *products = rows + kTile * features, *work = products + kTile * width_;
    if (x.type() == kFloat32) {
      std::copy_n(x.data<float>() + first * features, count * features, rows);
    } else {
      ConvertElements(x.type(), x.bytes() + first * features * ElementSize(x.type()), kFloat64,
                      rows, count * features);
    }
    const bool distance = op_.kernel == ops::LinearModel::Kernel::kRbf;
    const auto multiply = count == 1
                              ? (distance ? MultiplyTile<1, true> : MultiplyTile<1, false>)
                              : (distance ? MultiplyTile<kTile, true> : MultiplyTile<kTile, false>);
    for (int64_t j = 0; j < width_; j += kTile) {
      multiply(rows, panels_.data() + j * features, features, products + j, width_);
    }
    for (int row = 0; row < count; ++row)
      ref::FinishLinearRow(op_, products + row * width_, work, first + row, writer);
  }

  const ops::LinearModel& op_;
  int64_t width_;  // The number of vectors, rounded up to whole tiles.
  std::vector<double> panels_;
};

std::unique_ptr<kernel::Kernel> MakeLinearModel(const kernel::Request& request) {
  return std::make_unique<LinearKernel>(*request.op.As<ops::LinearModel>());
}
SARD_TUNED_KERNEL(ops::LinearModel, MakeLinearModel);

}  // namespace
}  // namespace sard::cpu
