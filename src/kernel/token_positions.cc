#include "kernel/token_positions.h"

#include "tensor/index.h"

namespace sard::kernel {
namespace {

using enum ops::GroupQueryAttention::Inputs;
using Tokens = ops::GroupQueryAttention::Tokens;

// In a first prompt, all samples start at position 0, and the shorter ones are padded.
bool IsFirstPrompt(const KernelContext& ctx) {
  return !ctx.HasInput(kQueryLengths) &&
         ctx.Input(kQuery).shape()[1] == ctx.Input(kTotalLength).data<int32_t>()[0];
}

int64_t CountQueries(const KernelContext& ctx, int64_t sample) {
  const int64_t length = ctx.Input(kQuery).shape()[1];
  if (!ctx.HasInput(kQueryLengths)) return length;
  const int64_t count = ctx.Input(kQueryLengths).data<int32_t>()[sample];
  if (count < 0 || count > length) {
    Fail<RunError>("query_seqlens holds {} for sample {}. Give a count from 0 to {}.", count,
                   sample, length);
  }
  return count;
}

}  // namespace

int64_t RotaryRow(const KernelContext& ctx, int64_t sample, int64_t token) {
  const Tensor* ids = ctx.OptionalInput(3);
  const Shape& cache = ctx.Input(1).shape();
  const int64_t at =
      Offset({sample, token}, BroadcastStrides(ids ? ids->shape() : cache.Slice(0, 2), 2));
  if (!ids) return at;
  const int64_t id = ids->data<int64_t>()[at];
  if (id < -cache[0] || id >= cache[0]) {
    Fail<RunError>("position_ids holds {}, but the caches have {} rows. Use longer caches.", id,
                   cache[0]);
  }
  return id < 0 ? id + cache[0] : id;  // The operator is defined through Gather.
}

Tokens TokensOf(const ops::GroupQueryAttention& op, const KernelContext& ctx, int64_t sample) {
  const int64_t queries = CountQueries(ctx, sample);
  const int64_t capacity = ctx.HasInput(kPastKey) ? ctx.Input(kPastKey).shape()[2] : 0;
  const int64_t total = int64_t{ctx.Input(kLastPositions).data<int32_t>()[sample]} + 1;
  const bool is_shared = ctx.HasInput(kKey) && ctx.Input(kKey).shape()[1] == 0;
  const int64_t fresh = is_shared ? 0 : queries;
  const bool is_first = IsFirstPrompt(ctx);
  const int64_t least = is_first ? std::min<int64_t>(queries, 1) : queries;
  const int64_t most = std::min<int64_t>(ctx.Input(kTotalLength).data<int32_t>()[0],
                                         op.slides && capacity > 0 ? INT64_MAX : capacity + fresh);
  if (total < least || total > most) {
    Fail<RunError>(
        "seqlens_k holds {} for sample {}, with {} new tokens and a cache of {}. Give the count of "
        "past and new tokens less one, from {} to {}.",
        total - 1, sample, fresh, capacity, least - 1, most - 1);
  }
  const int64_t start = is_first ? 0 : total - queries;
  const int64_t past = is_shared ? total : start;
  return {.past = past,
          .fresh = op.slides ? total - past : fresh,
          .start = start,
          .queries = queries,
          .total = total,
          .past_origin = op.Origin(past, capacity),
          .present_origin = op.Origin(total, capacity)};
}

int64_t PositionOf(const KernelContext& ctx, int64_t sample, const Tokens& tokens, int64_t token) {
  int64_t position = tokens.start + token;
  const int64_t rows = ctx.Input(kCosines).shape()[0];
  if (const Tensor* given = ctx.OptionalInput(kPositions)) {
    // Of a first prompt's positions, only the very first is read.
    const bool is_first = IsFirstPrompt(ctx);
    position = given->data<int64_t>()[is_first ? 0 : sample * given->shape()[1] + token];
    if (is_first && position >= 0 && position < rows) position += token;
  }
  if (position < 0 || position >= rows) {
    Fail<RunError>("a token has position {}, but cos_cache has {} rows. Use a shorter sequence.",
                   position, rows);
  }
  return position;
}

}  // namespace sard::kernel
