#include "ops/group_query_attention.h"

#include "ops/contrib.h"

namespace sard::ops {
namespace {

using enum GroupQueryAttention::Inputs;

void CheckRotaryTables(const ShapeContext& ctx, const Dim& head_size) {
  const Dims table = ctx.InputDims(kCosines, 2);
  CheckDims(ctx, kSines, table);
  if (SurelyLessEqual(head_size + 1, 2 * table[1])) {
    Fail<ShapeError>("{} turns more than the {} elements of a head. Give it at most {} columns.",
                     ctx.DescribeInput(kCosines), head_size, FloorDiv(head_size, 2));
  }
}

}  // namespace

Schema GroupQueryAttention::Describe() {
  return ContribSchema("GroupQueryAttention",
                       "Causal attention over a cache that each sample fills to its own length.")
      .Input("query", "T")
      .Input("key", "T", kOptional)
      .Input("value", "T", kOptional)
      .Input("past_key", "T", kOptional)
      .Input("past_value", "T", kOptional)
      .Input("seqlens_k", "M")
      .Input("total_sequence_length", "M")
      .Input("cos_cache", "T", kOptional)
      .Input("sin_cache", "T", kOptional)
      .Input("position_ids", "tensor(int64)", kOptional)
      .Input("attention_bias", "T", kOptional)
      .Input("head_sink", "T", kOptional)
      .Input("k_scale", "tensor(float)", kOptional)
      .Input("v_scale", "tensor(float)", kOptional)
      .Input("q_norm_weight", "T", kOptional)
      .Input("k_norm_weight", "T", kOptional)
      .Input("query_seqlens", "M", kOptional)
      .Output("output", "T")
      .Output("present_key", "T", kOptional)
      .Output("present_value", "T", kOptional)
      .Output("output_qk", "T", kOptional)
      .Allow("T", kContribFloats)
      .Allow("M", kInt32)
      .Attr("causal", 1)
      .Attr("do_rotary", 0)
      .Attr("k_norm_epsilon", AttrType::kFloat)
      .Attr("k_quant_type", "NONE")
      .Attr("kv_cache_bit_width", AttrType::kInt)
      .RequiredAttr("kv_num_heads", AttrType::kInt)
      .Attr("local_window_size", -1)
      .RequiredAttr("num_heads", AttrType::kInt)
      .Attr("q_norm_epsilon", AttrType::kFloat)
      .Attr("qk_norm_epsilon", 1e-6)
      .Attr("qk_output", 0)
      .Attr("rotary_interleaved", 0)
      .Attr("scale", AttrType::kFloat)
      .Attr("sliding_window_cache", 0)
      .Attr("smooth_softmax", -1)
      .Attr("softcap", 0.0)
      .Attr("v_quant_type", "NONE");
}

GroupQueryAttention GroupQueryAttention::Parse(const OpNode& node) {
  RefuseFeatures(node, {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens",
                        "output_qk", "qk_output", "sliding_window_cache"});
  node.Choice("k_quant_type", {"NONE"});
  node.Choice("v_quant_type", {"NONE"});
  CheckPaired(node, kKey, kValue);
  CheckPaired(node, kPastKey, kPastValue);
  CheckPaired(node, kCosines, kSines);
  const GroupQueryAttention op = {
      .query_heads = PositiveInt(node, "num_heads"),
      .key_heads = PositiveInt(node, "kv_num_heads"),
      .scale = ContribScale(node),
      .softcap = node.Float("softcap"),
      .window = node.Int("local_window_size") == -1 ? 0 : PositiveInt(node, "local_window_size"),
      .causal = node.Int("causal") != 0,
      .rotary = node.Int("do_rotary") == 1,
      .interleaved = node.Int("rotary_interleaved") == 1,
      .smooth = node.Int("smooth_softmax") == 1};
  if (op.rotary && !node.node().HasInput(kCosines)) {
    Fail<ModelError>("do_rotary is 1. Give cos_cache and sin_cache.");
  }
  if (op.window > 0 && !op.causal) {
    Fail<ModelError>("local_window_size is {}, but causal is 0. Set it to -1.", op.window);
  }
  DivideEvenly(op.query_heads, op.key_heads, "query heads");
  return op;
}

void GroupQueryAttention::Infer(ShapeContext& ctx) const {
  const Dims query = ctx.InputDims(kQuery, 3);
  const Dim& batch = query[0];
  const Dim& length = query[1];
  const Dim heads = ctx.HasInput(kKey) ? query_heads : query_heads + 2 * Dim(key_heads);
  const Dim size = DivideEvenly(query[2], heads, "elements of the query's last axis");
  CheckDims(ctx, kKey, {batch, length, size * key_heads});
  CheckDims(ctx, kValue, {batch, length, size * key_heads});
  if (SurelyDifferent(ElementsFrom(ctx.Input(kLastPositions)), batch)) {
    CheckDims(ctx, kLastPositions, {batch});
  }
  ctx.CheckSingleElement(kTotalLength);
  const std::optional<Dims> given = ctx.Values(kTotalLength);
  const Dim total = given ? given->at(0) : Dim::Unknown();
  if (SurelyLessEqual(total + 1, length)) {
    Fail<ShapeError>("total_sequence_length is {}, but there are {} new tokens. Count them in it.",
                     total, length);
  }
  Dims cache = {batch, key_heads, ctx.HasInput(kPastKey) ? ctx.InputDims(kPastKey, 4)[2] : 0, size};
  CheckDims(ctx, kPastKey, cache);
  CheckDims(ctx, kPastValue, cache);
  cache[2] = Max(cache[2], total);
  if (rotary) CheckRotaryTables(ctx, size);
  if (rotary) CheckDims(ctx, kPositions, {batch, length});
  if (ctx.HasInput(kBias)) {
    const Dims bias = ctx.InputDims(kBias, 4);
    const Dim keys = SurelyLessEqual(bias[3] + 1, total) ? total : bias[3];
    CheckDims(ctx, kBias, {bias[0], bias[1], length, keys});
    ctx.CheckBroadcastsTo(kBias, {batch, query_heads, length, keys});
  }
  CheckDims(ctx, kSinks, {query_heads});
  ctx.SetDims(kY, {batch, length, size * query_heads});
  ctx.SetDims(kPresentKey, cache);
  ctx.SetDims(kPresentValue, cache);
}

Dim GroupQueryAttention::Flops(const ShapeContext& ctx) const {
  const Dim keys = ctx.HasOutput(kPresentKey) ? SizeOfAxis(ctx.Output(kPresentKey), 2)
                                              : SizeOfAxis(ctx.Input(kQuery), 1);
  return 4 * keys * ElementsFrom(ctx.Output(kY));
}

SARD_REGISTER_OPS(GroupQueryAttentionOps);

}  // namespace sard::ops
