// Matrix products of two values that are not constant.
#include "ops/matmul.h"

#include "cpu/kernels/int8.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/multiply.h"

namespace sard::cpu {
namespace {

// A product whose operands both change from run to run, so that B is packed each time.
class VaryingProduct {
 public:
  // It takes at most `most_steps` of the depth at a time.
  VaryingProduct(StepContext& ctx, ScratchLayout& scratch, int64_t most_steps)
      : pool_(ctx.pool()), scratch_(scratch) {
    const Shape &a = ctx.Input(0).shape(), &b = ctx.Input(1).shape(), &y = ctx.Output(0).shape();
    const Shape a_batch = a.Slice(0, std::max(a.rank() - 2, 0));
    const Shape b_batch = b.Slice(0, std::max(b.rank() - 2, 0));
    depth_ = a.back();
    columns_ = b.rank() == 1 ? 1 : b.back();
    b_count_ = b_batch.NumElements();
    // With one B, all of A's matrices are just more rows.
    rows_ = b_count_ == 1 ? y.NumElements() / columns_ : a.rank() == 1 ? 1 : a[a.rank() - 2];
    batch_ = y.Slice(0, b_count_ == 1 ? 0 : std::max(a_batch.rank(), b_batch.rank()));
    a_strides_ = BroadcastStrides(b_count_ == 1 ? Shape() : a_batch, batch_.rank());
    b_strides_ = BroadcastStrides(b_count_ == 1 ? Shape() : b_batch, batch_.rank());
    packed_ = scratch.Reserve(
        CheckedMul(Matrix(std::min(depth_, most_steps), columns_).size(), b_count_));
  }

  int64_t depth() const { return depth_; }

  // y = the sums over `steps` of the depth, from `first`.
  void Compute(const float* a, const float* b, int64_t first, int64_t steps, float* y) const {
    const Matrix packed(steps, columns_, scratch_.Get(packed_));
    pool_.ForRanges(b_count_ * steps, columns_, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin / steps; item * steps < end; ++item) {
        packed.Item(item).PackRows(b + (item * depth_ + first) * columns_, columns_,
                                   std::max<int64_t>(begin - item * steps, 0),
                                   std::min(end - item * steps, steps));
      }
    });
    Multiplier(packed, rows_, batch_.NumElements(), pool_).Run(pool_, [&](int64_t item) {
      const Shape index = IndexAt(item, batch_);
      return MatrixProduct{
          .a = {a + Offset(index, a_strides_) * rows_ * depth_ + first, depth_, steps},
          .rows = rows_,
          .b = packed.Item(Offset(index, b_strides_)),
          .c = y + item * rows_ * columns_,
          .c_stride = columns_};
    });
  }

 private:
  ThreadPool& pool_;
  const ScratchLayout& scratch_;
  ScratchLayout::Part<float> packed_ = {};
  int64_t depth_, columns_, rows_, b_count_;
  Shape batch_, a_strides_, b_strides_;
};

void RunMatMul(const ops::MatMul&, StepContext& ctx) {
  ScratchLayout scratch;
  const VaryingProduct product(ctx, scratch, INT64_MAX);
  scratch.Allocate(ctx);
  product.Compute(ctx.Input(0).data<float>(), ctx.Input(1).data<float>(), 0, product.depth(),
                  ctx.Output(0).data<float>());
}

// The bytes go as floats, in runs of the depth whose sums a float holds exactly.
void RunMatMulInteger(const ops::MatMulInteger&, StepContext& ctx) {
  constexpr int64_t kExactSteps = (1 << 24) / (255 * 255);
  Tensor& y = ctx.Output(0);
  ScratchLayout scratch;
  const VaryingProduct product(ctx, scratch, kExactSteps);
  const ScratchLayout::Part<float> floats[] = {scratch.Reserve(ctx.Input(0).size()),
                                               scratch.Reserve(ctx.Input(1).size()),
                                               scratch.Reserve(y.size())};
  scratch.Allocate(ctx);
  for (const int i : {0, 1}) {
    const Tensor& x = ctx.Input(i);
    const uint8_t flip = FlipOf(x.type()),
                  zero = ctx.HasInput(i + 2) ? *BytesOf(ctx.Input(i + 2)) : 0;
    simd::DequantizeBytes(BytesOf(x), x.size(), {1, zero ^ flip, flip}, scratch.Get(floats[i]));
  }
  auto* totals = reinterpret_cast<uint32_t*>(y.bytes());  // They wrap.
  std::fill_n(totals, y.size(), 0);
  float* sums = scratch.Get(floats[2]);
  for (int64_t k = 0; k < product.depth(); k += kExactSteps) {
    product.Compute(scratch.Get(floats[0]), scratch.Get(floats[1]), k,
                    std::min(kExactSteps, product.depth() - k), sums);
    ctx.pool().ForRanges(y.size(), 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) totals[i] += static_cast<int32_t>(sums[i]);
    });
  }
}

std::unique_ptr<Kernel> MakeMatMul(const Request& request) {
  return TakesFloat32(request) ? MakePlain<ops::MatMul, RunMatMul>(request, "gemm") : nullptr;
}
SARD_TUNED_KERNEL(ops::MatMul, MakeMatMul);

std::unique_ptr<Kernel> MakeMatMulInteger(const Request& request) {
  for (const size_t zero : {2, 3}) {
    if (!request.node.HasInput(zero)) continue;
    const ValueType& type = request.input_types[zero];
    if (!type.has_rank() || !Product(type.dims()).Is(1)) return nullptr;
  }
  return MakePlain<ops::MatMulInteger, RunMatMulInteger>(request, "gemm");
}
SARD_TUNED_KERNEL(ops::MatMulInteger, MakeMatMulInteger);

}  // namespace
}  // namespace sard::cpu
