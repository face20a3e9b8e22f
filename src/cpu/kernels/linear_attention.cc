// LinearAttention, a head at a time, so that its state stays in the cache from token to token.
#include <algorithm>
#include <cmath>

#include "cpu/kernels/tuned.h"
#include "ops/attention.h"
#include "sard/cancel.h"
#include "simd/attention.h"
#include "simd/elementwise.h"

namespace sard::cpu {
namespace {

using Op = ops::LinearAttention;

// Where a head's numbers lie in an input of [batch, length, heads * size].
struct PerToken {
  PerToken(const StepContext& ctx, int input, int64_t count) : data(FloatsOrNull(ctx, input)) {
    if (!data) return;
    width = ctx.Input(input).shape()[2];
    size = width / count;  // 0 for a beta that all heads share.
  }
  const float* At(int64_t token, int64_t head) const { return data + token * width + head * size; }

  const float* data;
  int64_t width = 0;
  int64_t size = 0;
};

void Run(const Op& op, StepContext& ctx) {
  const PerToken query(ctx, Op::kQuery, op.query_heads), key(ctx, Op::kKey, op.key_heads);
  const PerToken value(ctx, Op::kValue, op.value_heads);
  const PerToken decay(ctx, Op::kDecay, op.value_heads), beta(ctx, Op::kBeta, op.value_heads);
  const Shape& shape = ctx.Output(1).shape();
  const int64_t length = ctx.Input(Op::kQuery).shape()[1], rows = shape[2], columns = shape[3];
  const int64_t heads = op.output_heads(), readers = heads / op.value_heads;
  const auto scale = static_cast<float>(ops::ScoreScale(op.scale, rows));
  float* const outputs = ctx.Output(0).data<float>();
  ScratchLayout scratch;
  const auto part = scratch.Reserve(rows + columns, ctx.pool().threads());
  scratch.Allocate(ctx);

  const auto step = [&](int64_t token, int64_t head, float* state, float* factors) {
    const simd::Vectors matrix = {state, columns, rows, columns};
    if (decay.data) {
      for (int64_t i = 0; i < decay.size; ++i) factors[i] = std::exp(decay.At(token, head)[i]);
      simd::Combine(simd::Arithmetic::kMul, {state, columns},
                    {factors, decay.size > 1 ? 1 : 0, /*repeats=*/true},
                    {state, columns, rows, columns});
    }
    const float* k = key.At(token, head / (op.value_heads / op.key_heads));
    const float* news = value.At(token, head);
    if (beta.data) {
      float* known = factors + rows;
      std::fill_n(known, columns, 0.0F);
      simd::MixValues(k, matrix, known);
      const float rate = *beta.At(token, head);
      for (int64_t i = 0; i < columns; ++i) known[i] = rate * (news[i] - known[i]);
      news = known;
    }
    for (int64_t row = 0; row < rows; ++row) {
      simd::MixValues(k + row, {news, columns, 1, columns}, state + row * columns);
    }
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      float* y = outputs + (token * heads + reader) * columns;
      std::fill_n(y, columns, 0.0F);
      simd::MixValues(query.At(token, reader / (heads / op.query_heads)), matrix, y);
      for (int64_t i = 0; i < columns; ++i) y[i] *= scale;
    }
  };
  ctx.pool().For(shape[0] * op.value_heads, [&](int64_t plane, int thread) {
    float* state = ctx.Output(1).data<float>() + plane * rows * columns;
    if (const float* past = FloatsOrNull(ctx, Op::kPastState)) {
      std::copy_n(past + plane * rows * columns, rows * columns, state);
    } else {
      std::fill_n(state, rows * columns, 0.0F);
    }
    for (int64_t t = 0; t < length; ++t) {
      CheckCancelled();
      step(plane / op.value_heads * length + t, plane % op.value_heads, state,
           scratch.Get(part, thread));
    }
  });
}

std::unique_ptr<Kernel> MakeLinearAttention(const Request& request) {
  const Node& node = request.node;
  const bool suits = TakesFloat32(request) && node.HasOutput(0) && node.HasOutput(1) &&
                     !node.HasOutput(2) &&
                     (!node.HasInput(Op::kPastState) || TakesFloat32(request, Op::kPastState));
  return suits ? MakePlain<Op, Run>(request, "linear attention") : nullptr;
}
SARD_TUNED_KERNEL(ops::LinearAttention, MakeLinearAttention);

}  // namespace
}  // namespace sard::cpu
