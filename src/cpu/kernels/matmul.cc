#include "ops/matmul.h"

#include "cpu/fused_ops.h"
#include "cpu/kernels/tuned.h"
#include "cpu/multiply.h"
#include "cpu/packed_weights.h"
#include "kernel/packed_forms.h"

namespace sard::cpu {
namespace {

PackedWeights PackGemm(const FusedGemm& op, const Request& request) {
  const StoredTensor& weights = *request.constants[FusedGemm::kWeights];
  if (op.coding || op.may_round) {
    const CodedMatrix source(op.coding ? *op.coding : Coding{32, weights.dims[0], weights.dims[1]},
                             weights, ConstantInput(request, FusedGemm::kScales),
                             ConstantInput(request, FusedGemm::kZeroPoints));
    return PackedWeights::FromCodes(source, {op.transposed, op.may_round}, request.pool);
  }
  const int64_t rows = weights.dims[0], columns = weights.dims[1];
  return op.transposed ? PackedWeights::FromColumns(weights.data, 1, rows, columns, 1, request.pool)
                       : PackedWeights::FromRows(weights.data, rows, columns, request.pool);
}

PackedWeights PackOnce(const FusedGemm& op, const Request& request) {
  const Coding coding = op.coding.value_or(Coding{});
  return request.forms.Get(
      request, {FusedGemm::kWeights, FusedGemm::kScales, FusedGemm::kZeroPoints},
      {op.transposed, op.may_round, coding.bits, coding.rows, coding.columns, coding.stride,
       coding.block_rows, coding.block_columns, coding.zero_multiple, coding.default_zero},
      [&] { return PackGemm(op, request); });
}

class GemmKernel final : public Kernel {
 public:
  explicit GemmKernel(const Request& request)
      : op_(*request.op.As<FusedGemm>()), weights_(PackOnce(op_, request)) {
    if (const StoredTensor* bias = ConstantInput(request, FusedGemm::kBias)) {
      bias_ = PackBias(bias, weights_.shape().columns);
    }
  }

  void Run(KernelContext& ctx) const override {
    Tensor& y = ctx.Output(0);
    const int64_t columns = weights_.shape().columns;
    const simd::Epilogue epilogue = {bias_.empty() ? nullptr : bias_.data(),
                                     FloatsOrNull(ctx, FusedGemm::kAddend), columns,
                                     op_.activation};
    weights_.ForEachPart(ctx.pool(), [&](const Matrix& b, int64_t column) {
      const MatrixProduct product = {
          .a = {ctx.Input(FusedGemm::kX).data<float>(), b.depth, b.depth},
          .rows = y.size() / columns,
          .b = b,
          .epilogue = epilogue.From(0, column),
          .c = y.data<float>() + column,
          .c_stride = columns};
      if (!SuitsRowByRow(product)) return Multiply(ctx.pool(), product);
      std::byte* scratch =
          ctx.Scratch(CheckedMul(product.rows, PreparedRowSize(b.narrow) * sizeof(float)));
      MultiplyRowByRow(ctx.pool(), product, reinterpret_cast<float*>(scratch));
    });
  }
  std::string_view name() const override {
    constexpr std::string_view kNames[] = {"packed gemm", "4-bit gemm", "8-bit gemm",
                                           "float16 gemm", "bfloat16 gemm"};
    return kNames[static_cast<int>(weights_.shape().narrow.format)];
  }
  bool Consumes(int input) const override {
    return input != FusedGemm::kX && input != FusedGemm::kAddend;
  }
  bool MayOverwrite(int input) const override { return input == FusedGemm::kAddend; }

 private:
  const FusedGemm& op_;
  PackedWeights weights_;
  std::vector<float> bias_;
};

// Both operands change from run to run, so B is packed each time.
void RunMatMul(const ops::MatMul&, KernelContext& ctx) {
  const Tensor &a = ctx.Input(0), &b = ctx.Input(1);
  const Shape a_batch = a.shape().Slice(0, std::max(a.rank() - 2, 0));
  const Shape b_batch = b.shape().Slice(0, std::max(b.rank() - 2, 0));
  const int64_t depth = a.shape().back(), columns = b.rank() == 1 ? 1 : b.shape().back();
  const int64_t b_count = b_batch.NumElements();
  Tensor& y = ctx.Output(0);
  // With one B, all of A's matrices are just more rows.
  const int64_t rows = b_count == 1    ? y.size() / columns
                       : a.rank() == 1 ? 1
                                       : a.shape()[a.rank() - 2];
  const Shape batch =
      y.shape().Slice(0, b_count == 1 ? 0 : std::max(a_batch.rank(), b_batch.rank()));

  Matrix packed(depth, columns);
  ScratchLayout scratch;
  const auto part = scratch.Reserve(CheckedMul(packed.size(), b_count));
  scratch.Allocate(ctx);
  packed.data = scratch.Get(part);
  ctx.pool().ForRanges(b_count * depth, columns, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin / depth; item * depth < end; ++item) {
      packed.Item(item).PackRows(b.data<float>() + item * depth * columns, columns,
                                 std::max<int64_t>(begin - item * depth, 0),
                                 std::min(end - item * depth, depth));
    }
  });

  const Shape a_strides = BroadcastStrides(b_count == 1 ? Shape() : a_batch, batch.rank());
  const Shape b_strides = BroadcastStrides(b_count == 1 ? Shape() : b_batch, batch.rank());
  Multiply(ctx.pool(), batch.NumElements(), [&](int64_t item) {
    const Shape index = IndexAt(item, batch);
    return MatrixProduct{
        .a = {a.data<float>() + Offset(index, a_strides) * rows * depth, depth, depth},
        .rows = rows,
        .b = packed.Item(Offset(index, b_strides)),
        .c = y.data<float>() + item * rows * columns,
        .c_stride = columns};
  });
}

std::unique_ptr<Kernel> MakeGemm(const Request& request) {
  return std::make_unique<GemmKernel>(request);
}
SARD_TUNED_KERNEL(FusedGemm, MakeGemm);

std::unique_ptr<Kernel> MakeMatMul(const Request& request) {
  return TakesFloat32(request) ? MakePlain<ops::MatMul, RunMatMul>(request, "gemm") : nullptr;
}
SARD_TUNED_KERNEL(ops::MatMul, MakeMatMul);

}  // namespace
}  // namespace sard::cpu
