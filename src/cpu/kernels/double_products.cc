// Products of doubles with one matrix, as scikit-learn's networks have.
#include "cpu/kernels/tuned.h"
#include "ops/matmul.h"
#include "simd/doubles.h"

namespace sard::cpu {
namespace {

class DoubleGemmKernel final : public Kernel {
 public:
  DoubleGemmKernel(bool transposes_b, double beta) : transposes_b_(transposes_b), beta_(beta) {}

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const int64_t depth = ctx.Input(0).shape().back(), columns = ctx.Output(0).shape().back();
    const Tasks tasks = Partition(
        {.rows = {ctx.Output(0).size() / columns, 6, 6, 384, 8 * std::min<int64_t>(depth, 256), 24},
         .columns = {columns, 16, 4, 1024},
         .cost = Real(depth + 8)},
        ctx.pool());
    const Shape steps = beta_ == 0 ? Shape() : BroadcastStrides(ctx.Input(2).shape(), 2);
    return MakeRoute("gemm, f64 6x2", [=, this](StepContext& ctx) {
      const int64_t down = transposes_b_ ? 1 : columns, along = transposes_b_ ? depth : 1;
      tasks.Run(ctx.pool(), [&](const Task& task) {
        double* const y = ctx.Output(0).data<double>();
        for (int64_t i = task.rows.begin; i < task.rows.end; ++i)
          Start(ctx, steps, i, task.columns, y + i * columns);
        simd::AddDoubleProduct({ctx.Input(0).data<double>() + task.rows.begin * depth,
                                ctx.Input(1).data<double>() + task.columns.begin * along, down,
                                along, y + task.rows.begin * columns + task.columns.begin, columns,
                                task.rows.size(), task.columns.size(), depth});
      });
    });
  }

 private:
  // A row of the result starts as beta * C.
  void Start(const StepContext& ctx, const Shape& steps, int64_t row, Interval columns,
             double* y) const {
    if (beta_ == 0) return std::fill(y + columns.begin, y + columns.end, 0.0);
    const double* c = ctx.Input(2).data<double>() + row * steps[0];
    if (beta_ == 1 && steps[1] == 1)
      return void(std::copy(c + columns.begin, c + columns.end, y + columns.begin));
    for (int64_t j = columns.begin; j < columns.end; ++j) y[j] = beta_ * c[j * steps[1]];
  }

  bool transposes_b_;
  double beta_;
};

bool TakesDoubleMatrix(const Request& request) {
  return request.input_types[0].element_type() == kFloat64 && request.input_types[1].rank() == 2;
}

std::unique_ptr<Kernel> MakeDoubleMatMul(const Request& request) {
  return TakesDoubleMatrix(request) ? std::make_unique<DoubleGemmKernel>(false, 0) : nullptr;
}
SARD_TUNED_KERNEL(ops::MatMul, MakeDoubleMatMul);

std::unique_ptr<Kernel> MakeDoubleGemm(const Request& request) {
  const ops::Gemm& op = *request.op.As<ops::Gemm>();
  if (!TakesDoubleMatrix(request) || request.input_types[0].rank() != 2 || op.transpose_a ||
      op.alpha != 1)
    return nullptr;
  return std::make_unique<DoubleGemmKernel>(op.transpose_b, request.node.HasInput(2) ? op.beta : 0);
}
SARD_TUNED_KERNEL(ops::Gemm, MakeDoubleGemm);

}  // namespace
}  // namespace sard::cpu
