// The operators of attention: each says where its vectors lie and which keys a query sees.
#include "ops/attention.h"

#include <cmath>
#include <cstring>

#include "cpu/kernels/attend.h"
#include "kernel/cache_rows.h"
#include "kernel/token_positions.h"
#include "kernel/visible_keys.h"
#include "ops/group_query_attention.h"

namespace sard::cpu {
namespace {

using enum Heads::Axis;

void RunFused(const FusedAttention& op, StepContext& ctx) {
  using enum FusedAttention::Inputs;
  FusedAttention::Operand output = {{-1, -1, -1, -1}};
  for (int axis = 0; axis < std::ssize(op.output_axes); ++axis)
    output.axes[op.output_axes[axis]] = axis;
  AttentionTask task = {
      .q = Heads(ctx.Input(kQ), op.operands[kQ]),
      .k = Heads(ctx.Input(kK), op.operands[kK]),
      .v = Heads(ctx.Input(kV), op.operands[kV]),
      .y = Heads(ctx.Output(0), output),
      .scale = op.scale,
      .blank = op.zeroes_nan ? AttentionTask::Blank::kIfNan : AttentionTask::Blank::kNever};
  int mask = kFirstMask;
  for (const ScoreStep& step : op.steps)
    task.AddStep(step, step.kind == ScoreStep::kCap ? nullptr : &ctx.Input(mask++));
  ScratchLayout scratch;
  Attender attender(task, scratch, ctx.pool());
  scratch.Allocate(ctx);
  const Tensor* ends = op.has_key_ends ? &ctx.Input(mask) : nullptr;
  if (op.skips_padding) task.query_ends = ends;
  attender.Run([&](int64_t batch, int64_t query) {
    return KeyRange{
        0, std::min(ends ? KeyEnds::Of(*ends, batch, query) : INT64_MAX, task.v.sizes[kPosition])};
  });
}

void RunAppend(const Append& op, StepContext& ctx) {
  const Tensor &cache = ctx.Input(0), &fresh = ctx.Input(1);
  float* y = ctx.Output(0).data<float>();
  if (y != cache.data<float>()) std::copy_n(cache.data<float>(), cache.size(), y);
  y += cache.size();
  const AxisSplit split(fresh.shape(), op.axis);
  for (int64_t position = 0; position < split.length; ++position) {
    for (int64_t i = 0; i < split.outer; ++i) {
      y = std::copy_n(fresh.data<float>() + (i * split.length + position) * split.inner,
                      split.inner, y);
    }
  }
}

// [batch, heads, length, size], or `heads` from `first` on of [batch, length, all * size].
Heads HeadsOf(const Tensor& tensor, int64_t heads, int64_t all, int64_t first = 0) {
  if (tensor.rank() == 4) return Heads(tensor);
  const Shape& shape = tensor.shape();
  const int64_t size = shape[2] / all;
  Heads result(tensor.Reshaped({shape[0], shape[1], all, size}), {{0, 2, 1, 3}});
  result.data = static_cast<float*>(result.data) + first * size;
  result.sizes[kHead] = heads;
  return result;
}

// The keys or the values, before and after the new ones join them.
struct Cache {
  Cache(StepContext& ctx, const Heads& fresh, int past_input, int present_output, bool in_place)
      : fresh(fresh), all(fresh), kept(ctx.HasOutput(present_output)) {
    const FusedAttention::Operand layout = {.axes = {0, 1, 2, 3}, .is_cache = in_place};
    if (ctx.HasInput(past_input)) past = Heads(ctx.Input(past_input), layout);
    if (kept) all = Heads(ctx.Output(present_output), layout);
    is_shared =
        kept && !in_place && past.data == all.data && past.sizes[kPosition] == all.sizes[kPosition];
  }

  // Gives one head `old` positions of the past, then `count` new ones, then zeros.
  void Fill(int64_t number, int64_t old, int64_t count) const {
    if (!kept) return;
    const int64_t size = all.sizes[kFeature];
    const auto copy = [&](const Heads& from, int64_t rows, int64_t to) {
      simd::Activate({}, {from.At(number, 0), from.strides[kPosition]},
                     {all.At(number, to), all.strides[kPosition], rows, size});
    };
    if (old > 0 && past.data && past.data != all.data) copy(past, old, 0);
    if (count > 0) copy(fresh, count, old);
    if (is_shared) return;
    for (int64_t position = old + count; position < all.sizes[kPosition]; ++position)
      std::fill_n(all.At(number, position), size, 0.0F);
  }

  Heads past, fresh, all;
  bool kept;
  // Whether the caller has given one buffer as past and present. Its spare room is left as it is.
  bool is_shared;
};

AttentionTask TaskOf(const Heads& q, const Cache& keys, const Cache& values, const Heads& y,
                     std::optional<float> scale, float cap) {
  AttentionTask task = {q, keys.all, values.all, y,
                        static_cast<float>(ops::ScoreScale(scale, q.sizes[kFeature]))};
  task.k.repeats = task.v.repeats = q.sizes[kHead] / std::max<int64_t>(task.k.sizes[kHead], 1);
  task.AddCap(cap);
  return task;
}

void ForEachCachedHead(StepContext& ctx, const Cache& keys, FunctionRef<void(int64_t)> visit) {
  const Heads& moved = keys.past.data == keys.all.data ? keys.fresh : keys.all;
  ctx.pool().ForRanges(keys.all.count(), 2 * moved.sizes[kPosition] * moved.sizes[kFeature],
                       [&](int64_t begin, int64_t end) {
                         for (int64_t number = begin; number < end; ++number) visit(number);
                       });
}

void Attend(const ops::Attention& op, StepContext& ctx, bool in_place) {
  using enum ops::Attention::Inputs;
  using enum ops::Attention::Outputs;
  const Cache keys(ctx, HeadsOf(ctx.Input(kKey), op.key_heads, op.key_heads), kPastKey, kPresentKey,
                   in_place);
  const Cache values(ctx, HeadsOf(ctx.Input(kValue), op.key_heads, op.key_heads), kPastValue,
                     kPresentValue, in_place);
  const int64_t past = ctx.HasInput(kPastKey) ? keys.past.sizes[kPosition] : 0;
  ForEachCachedHead(ctx, keys, [&](int64_t number) {
    for (const Cache* cache : {&keys, &values})
      cache->Fill(number, past, cache->fresh.sizes[kPosition]);
  });
  AttentionTask task =
      TaskOf(HeadsOf(ctx.Input(kQuery), op.query_heads, op.query_heads), keys, values,
             HeadsOf(ctx.Output(kY), op.query_heads, op.query_heads), op.scale, op.softcap);
  task.blank = AttentionTask::Blank::kIfHidden;
  if (const Tensor* mask = ctx.OptionalInput(kMask)) {
    const bool selects = mask->type() == kBool;
    task.AddStep({.kind = selects ? ScoreStep::kKeep : ScoreStep::kCombine, .number = -INFINITY},
                 mask);
  }
  const kernel::VisibleKeys visible(op, ctx);
  ScratchLayout scratch;
  Attender attender(task, scratch, ctx.pool());
  scratch.Allocate(ctx);
  attender.Run([&](int64_t batch, int64_t query) { return visible.Of(batch, query); });
}

// Normalises and turns a head of a GroupQueryAttention's query or key, as far as the node asks.
void Prepare(const ops::GroupQueryAttention& op, const StepContext& ctx, bool is_query,
             int64_t position, int64_t size, const float* x, float* y) {
  using enum ops::GroupQueryAttention::Inputs;
  if (const float* weights = FloatsOrNull(ctx, is_query ? kQueryNorm : kKeyNorm)) {
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) sum += double{x[i]} * x[i];
    const double epsilon = is_query ? op.query_epsilon : op.key_epsilon;
    const double factor = 1 / std::sqrt(sum / static_cast<double>(size) + epsilon);
    for (int64_t i = 0; i < size; ++i) y[i] = static_cast<float>(x[i] * factor * weights[i]);
    x = y;
  }
  if (!op.rotary) return;
  const int64_t pairs = ctx.Input(kCosines).shape()[1], at = position * pairs;
  const Rotation rotation = {pairs, x == y ? 2 * pairs : size, op.interleaved};
  rotation.Apply(x, FloatsOrNull(ctx, kCosines) + at, FloatsOrNull(ctx, kSines) + at, y);
}

void Attend(const ops::GroupQueryAttention& op, StepContext& ctx, bool in_place) {
  using Op = ops::GroupQueryAttention;
  using enum Op::Inputs;
  using enum Op::Outputs;
  // The keys and the values may follow the queries in one input.
  const auto part = [&](int input, int64_t heads, int64_t first) {
    return ctx.HasInput(kKey)
               ? HeadsOf(ctx.Input(input), heads, heads)
               : HeadsOf(ctx.Input(kQuery), heads, op.query_heads + 2 * op.key_heads, first);
  };
  const Heads q = part(kQuery, op.query_heads, 0);
  Cache caches[] = {
      {ctx, part(kKey, op.key_heads, op.query_heads), kPastKey, kPresentKey, in_place},
      {ctx, part(kValue, op.key_heads, op.query_heads + op.key_heads), kPastValue, kPresentValue,
       in_place}};
  auto& [keys, values] = caches;
  const kernel::CacheRows rows[] = {{op, ctx, kPresentKey}, {op, ctx, kPresentValue}};
  const bool is_staged = op.RecodesCaches() || !keys.kept || !values.kept;
  if (is_staged) keys.all = values.all = Heads(Tensor::View(kFloat32, rows[0].shape(), nullptr));
  AttentionTask task =
      TaskOf(q, keys, values, HeadsOf(ctx.Output(kY), op.query_heads, op.query_heads), op.scale,
             op.softcap);
  task.blank = AttentionTask::Blank::kIfHidden;
  if (ctx.HasInput(kBias)) task.AddStep({}, &ctx.Input(kBias));
  constexpr float kNoSink = 0;
  if (op.smooth) task.sinks = {&kNoSink};
  if (ctx.HasInput(kSinks)) task.sinks = {FloatsOrNull(ctx, kSinks), 1};

  ScratchLayout scratch;
  Attender attender(task, scratch, ctx.pool());
  const auto token_part = scratch.Reserve<Op::Tokens>(q.sizes[kBatch]);
  const auto stage = scratch.Reserve(is_staged ? rows[0].shape().NumElements() : 0, 2);
  scratch.Allocate(ctx);
  Op::Tokens* samples = scratch.Get(token_part);
  for (int64_t batch = 0; batch < q.sizes[kBatch]; ++batch)
    samples[batch] = kernel::TokensOf(op, ctx, batch);
  for (int i = 0; is_staged && i < 2; ++i) {
    caches[i].past = {};  // CacheRows reads it.
    caches[i].kept = true;
    (i == 0 ? task.k : task.v).data = caches[i].all.data = scratch.Get(stage, i);
  }
  // The prepared queries wait in the output, where each block of them is read before it is written.
  const bool prepares = op.rotary || ctx.HasInput(kQueryNorm);
  if (prepares) task.q = task.y;
  const auto prepare = [&](int64_t number, const Op::Tokens& tokens, int64_t token) {
    const int64_t size = q.sizes[kFeature], row = tokens.past - tokens.past_origin + token;
    const int64_t position = op.rotary && token < tokens.queries
                                 ? kernel::PositionOf(ctx, number / op.key_heads, tokens, token)
                                 : 0;
    if (token < tokens.fresh) {
      Prepare(op, ctx, false, position, size, caches[0].fresh.At(number, token),
              caches[0].all.At(number, row));
    }
    for (int64_t head = number * task.k.repeats; head < (number + 1) * task.k.repeats; ++head) {
      if (token < tokens.queries) {
        Prepare(op, ctx, true, position, size, q.At(head, token), task.y.At(head, token));
      } else {
        std::fill_n(task.y.At(head, token), size, 0.0F);
      }
    }
  };
  ForEachCachedHead(ctx, keys, [&](int64_t number) {
    const Op::Tokens& tokens = samples[number / op.key_heads];
    for (const Cache& cache : caches)
      cache.Fill(number, tokens.past - tokens.past_origin, tokens.fresh);
    for (int64_t token = 0; prepares && token < q.sizes[kPosition]; ++token)
      prepare(number, tokens, token);
    for (int i = 0; is_staged && i < 2; ++i)
      rows[i].Update(number, tokens, caches[i].all.At(number, 0));
  });
  attender.Run([&](int64_t batch, int64_t query) {
    return KeyRange{op.FirstKey(samples[batch], query), op.EndKey(samples[batch], query)};
  });
}

template <class Op>
void RunPlain(const Op& op, StepContext& ctx) {
  Attend(op, ctx, false);
}

template <class Op>
void RunCaching(const Caching<Op>& op, StepContext& ctx) {
  Attend(op, ctx, true);
}

template <class Op>
constexpr const char* kName = "tiled attention";
template <class Op>
constexpr const char* kName<Caching<Op>> = "tiled attention, cache in place";
template <>
constexpr const char* kName<Append> = "cache in place";

template <class Op, void (*Function)(const Op&, StepContext&)>
std::unique_ptr<Kernel> Make(const Request& request) {
  return MakePlain<Op, Function>(request, kName<Op>);
}

template <class Op>
std::unique_ptr<Kernel> MakeIfTuned(const Request& request) {
  return IsTuned(*request.op.As<Op>(), request.node, request.input_types)
             ? Make<Op, RunPlain<Op>>(request)
             : nullptr;
}

template <class Op>
bool RegisterWithCaching() {
  return kernel::Register(kernel::Tier::kTuned, typeid(Op), &MakeIfTuned<Op>) &&
         kernel::Register(kernel::Tier::kTuned, typeid(Caching<Op>),
                          &Make<Caching<Op>, RunCaching<Op>>);
}

[[maybe_unused]] const bool kAttentionAdded =
    kernel::Register(kernel::Tier::kTuned, typeid(FusedAttention),
                     &Make<FusedAttention, RunFused>) &&
    kernel::Register(kernel::Tier::kTuned, typeid(Append), &Make<Append, RunAppend>) &&
    RegisterWithCaching<ops::Attention>() && RegisterWithCaching<ops::GroupQueryAttention>();

}  // namespace
}  // namespace sard::cpu
