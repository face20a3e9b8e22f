// Attention, a block of queries at a time. A block's scores stay in the cache from their product
// with the keys to their product with the values, and the whole matrix of them never exists.
#include <cmath>

#include "base/machine.h"
#include "cpu/fused_ops.h"
#include "cpu/kernels/tuned.h"
#include "cpu/multiply.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

enum Axis { kBatch, kHead, kPosition, kFeature };

// A tensor read as [batch, heads, positions, features]. An axis of size 1 has a stride of 0.
struct Heads {
  Heads() = default;
  Heads(const Tensor& tensor, const FusedAttention::Operand& operand)
      : data(tensor.data<float>()), repeats(operand.repeats) {
    const Shape steps = BroadcastStrides(tensor.shape(), tensor.rank());
    if (operand.stack_axis >= 0) data += operand.stack_index * steps[operand.stack_axis];
    for (int i = 0; i < 4; ++i) {
      if (operand.axes[i] < 0) continue;
      sizes[i] = tensor.shape()[operand.axes[i]];
      strides[i] = steps[operand.axes[i]];
    }
  }

  // Among the heads that are stored.
  int64_t count() const { return sizes[kBatch] * sizes[kHead]; }
  int64_t Number(int64_t batch, int64_t head) const {
    return batch % sizes[kBatch] * sizes[kHead] + head / repeats % sizes[kHead];
  }
  const float* Stored(int64_t number) const {
    return data + number / sizes[kHead] * strides[kBatch] + number % sizes[kHead] * strides[kHead];
  }
  const float* At(int64_t batch, int64_t head, int64_t position) const {
    return Stored(Number(batch, head)) + position * strides[kPosition];
  }

  const float* data = nullptr;
  int64_t repeats = 1;
  int64_t sizes[4] = {1, 1, 1, 1};
  int64_t strides[4] = {};
};

class Attention {
 public:
  Attention(const FusedAttention& op, KernelContext& ctx)
      : op_(op),
        ctx_(ctx),
        q_(ctx.Input(FusedAttention::kQ), op.operands[FusedAttention::kQ]),
        k_(ctx.Input(FusedAttention::kK), op.operands[FusedAttention::kK]),
        v_(ctx.Input(FusedAttention::kV), op.operands[FusedAttention::kV]),
        keys_(v_.sizes[kPosition]),
        packed_k_(q_.sizes[kFeature], keys_),
        packed_v_(keys_, v_.sizes[kFeature]) {
    FusedAttention::Operand output = {{-1, -1, -1, -1}};
    for (int axis = 0; axis < std::ssize(op.output_axes); ++axis)
      output.axes[op.output_axes[axis]] = axis;
    y_ = Heads(ctx.Output(0), output);
    for (int i = FusedAttention::kFirstMask; i < ctx.num_inputs(); ++i) {
      const int rank = ctx.Input(i).rank();
      masks_[num_masks_++] = Heads(ctx.Input(i), {{rank - 4, rank - 3, rank - 2, rank - 1}});
    }
    // For the one query of a decoding step, packing would cost more than the products.
    packs_ = y_.sizes[kPosition] >= 4 || packed_v_.columns != packed_v_.padded_columns;
  }

  void Run() {
    ThreadPool& pool = ctx_.pool();
    const int64_t queries = y_.sizes[kPosition], stride = packed_k_.padded_columns;
    const int64_t tiles_in_cache =
        Caches().l2 / 2 / sizeof(float) / simd::kTileRows / std::max<int64_t>(stride, 1);
    const int64_t most =
        std::clamp<int64_t>(tiles_in_cache, 2, kMostQueries / simd::kTileRows) * simd::kTileRows;
    const int64_t block =
        std::min(RoundUp(DivideUp(queries, DivideUp(queries, most)), simd::kTileRows), queries);
    const int64_t blocks = DivideUp(queries, block);
    ScratchLayout scratch;
    const auto k_part = scratch.Reserve(packs_ ? CheckedMul(packed_k_.size(), k_.count()) : 0);
    const auto v_part = scratch.Reserve(packs_ ? CheckedMul(packed_v_.size(), v_.count()) : 0);
    const auto scores = scratch.Reserve(block * stride, pool.threads());
    scratch.Allocate(ctx_);
    packed_k_.data = scratch.Get(k_part);
    packed_v_.data = scratch.Get(v_part);
    if (packs_)
      pool.For(std::max(k_.count(), v_.count()), [&](int64_t number, int) { Pack(number); });
    pool.For(y_.count() * blocks, [&](int64_t task, int thread) {
      const int64_t head = task / blocks, first = task % blocks * block;
      RunBlock(head / y_.sizes[kHead], head % y_.sizes[kHead], first,
               {scratch.Get(scores, thread), stride, std::min(block, queries - first), keys_});
    });
  }

 private:
  static constexpr int64_t kMostQueries = 72;

  void Pack(int64_t number) const {
    if (number < v_.count())
      packed_v_.Item(number).PackRows(v_.Stored(number), v_.strides[kPosition], 0, keys_);
    if (number >= k_.count()) return;
    const Matrix k = packed_k_.Item(number);
    for (int64_t p = 0; p < k.panels(); ++p)
      k.PackTransposed(k_.Stored(number), k_.strides[kPosition], p);
    simd::Combine(simd::Arithmetic::kMul, {k.data}, {&op_.scale, 0, true},
                  {k.data, 0, 1, k.size()});
  }

  void Score(int64_t batch, int64_t head, int64_t first, const simd::Block& scores) const {
    const simd::Rows q = {q_.At(batch, head, first), q_.strides[kPosition], q_.sizes[kFeature]};
    if (packs_) {
      Matrix k = packed_k_.Item(k_.Number(batch, head));
      k.columns = k.padded_columns;  // The scores have room for whole vectors.
      MultiplyHere(
          {.a = q, .rows = scores.rows, .b = k, .c = scores.data, .c_stride = scores.stride});
    } else {
      simd::MultiplyTransposed(q, k_.At(batch, head, 0), k_.strides[kPosition], op_.scale, scores);
    }
    for (const Heads& mask : std::span(masks_, num_masks_)) {
      simd::Combine(
          simd::Arithmetic::kAdd, {scores.data, scores.stride},
          {mask.At(batch, head, first), mask.strides[kPosition], mask.strides[kFeature] == 0},
          scores);
    }
  }

  void RunBlock(int64_t batch, int64_t head, int64_t first, const simd::Block& scores) const {
    Score(batch, head, first, scores);
    // The division by each row's total is left to the result, which has fewer elements.
    float factors[kMostQueries];
    for (int64_t i = 0; i < scores.rows; ++i) {
      float* row = scores.data + i * scores.stride;
      const float total =
          simd::ExpRow(row, simd::ReduceRow(simd::Reduction::kMax, row, keys_), row, keys_);
      const bool zeroed = keys_ == 0 || (op_.zeroes_nan && std::isnan(total));
      if (zeroed) std::fill_n(row, keys_, 0.0F);
      factors[i] = zeroed ? 1 : 1 / total;
    }
    const simd::Rows weights = {scores.data, scores.stride, keys_};
    const simd::Block y = {const_cast<float*>(y_.At(batch, head, first)), y_.strides[kPosition],
                           scores.rows, packed_v_.columns};
    if (packs_) {
      MultiplyHere({.a = weights,
                    .rows = y.rows,
                    .b = packed_v_.Item(v_.Number(batch, head)),
                    .c = y.data,
                    .c_stride = y.stride});
    } else {
      for (int64_t p = 0; p < packed_v_.panels(); ++p) {
        const int64_t column = p * packed_v_.panel_width;
        simd::MultiplyPanel(weights, v_.At(batch, head, 0) + column, v_.strides[kPosition], {},
                            {y.data + column, y.stride, y.rows, packed_v_.Columns(p)});
      }
    }
    simd::Combine(simd::Arithmetic::kMul, {y.data, y.stride}, {factors, 1, true}, y);
  }

  const FusedAttention& op_;
  KernelContext& ctx_;
  Heads q_, k_, v_, y_;
  Heads masks_[FusedAttention::kNumInputs - FusedAttention::kFirstMask];
  size_t num_masks_ = 0;
  int64_t keys_;
  Matrix packed_k_, packed_v_;
  bool packs_;
};

void RunAttention(const FusedAttention& op, KernelContext& ctx) { Attention(op, ctx).Run(); }

std::unique_ptr<Kernel> MakeAttention(const Request& request) {
  return MakePlain<FusedAttention, RunAttention>(request, "tiled attention");
}
SARD_TUNED_KERNEL(FusedAttention, MakeAttention);

}  // namespace
}  // namespace sard::cpu
