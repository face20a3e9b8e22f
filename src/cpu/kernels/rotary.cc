// Rotary position embedding.
#include "cpu/kernels/attend.h"
#include "kernel/token_positions.h"
#include "ops/attention.h"
#include "simd/attention.h"

namespace sard::cpu {
namespace {

void RunRotate(const Rotate&, StepContext& ctx) {
  Tensor& y = ctx.Output(0);
  const int64_t size = y.shape().back();
  const Shape rows = y.shape().Slice(0, y.rank() - 1);
  Shape strides[3];
  for (int i = 0; i < 3; ++i) strides[i] = BroadcastStrides(ctx.Input(i).shape(), y.rank());
  const float *x = FloatsOrNull(ctx, 0), *cosines = FloatsOrNull(ctx, 1),
              *sines = FloatsOrNull(ctx, 2);
  ctx.pool().ForRanges(y.size() / size, 2 * size, [&](int64_t begin, int64_t end) {
    Shape index = IndexAt(begin, rows);
    for (int64_t row = begin; row < end; ++row, NextIndex(index, rows)) {
      simd::RotateHalves(x + Offset(index, strides[0]), cosines + Offset(index, strides[1]),
                         sines + Offset(index, strides[2]), size / 2, y.data<float>() + row * size,
                         size / 2);
    }
  });
}

std::unique_ptr<Kernel> MakeRotate(const Request& request) {
  return MakePlain<Rotate, RunRotate>(request, "rotary", true);
}
SARD_TUNED_KERNEL(Rotate, MakeRotate);

void RunEmbedding(const ops::RotaryEmbedding& op, StepContext& ctx) {
  const ops::HeadLayout layout(ctx.Input(0).shape(), op.num_heads);
  const Rotation rotation = {ctx.Input(1).shape().back(), layout.size, op.interleaved};
  const float *x = FloatsOrNull(ctx, 0), *cosines = FloatsOrNull(ctx, 1),
              *sines = FloatsOrNull(ctx, 2);
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(
      layout.batch * layout.length, 2 * layout.heads * layout.size,
      [&](int64_t begin, int64_t end) {
        for (int64_t token = begin; token < end; ++token) {
          const int64_t sample = token / layout.length, position = token % layout.length;
          const int64_t row = kernel::RotaryRow(ctx, sample, position) * rotation.pairs;
          for (int64_t head = 0; head < layout.heads; ++head) {
            const int64_t at = layout.At(sample, head, position);
            rotation.Apply(x + at, cosines + row, sines + row, y + at);
          }
        }
      });
}

std::unique_ptr<Kernel> MakeEmbedding(const Request& request) {
  return TakesFloat32(request) ? MakePlain<ops::RotaryEmbedding, RunEmbedding>(request, "rotary")
                               : nullptr;
}
SARD_TUNED_KERNEL(ops::RotaryEmbedding, MakeEmbedding);

}  // namespace
}  // namespace sard::cpu
