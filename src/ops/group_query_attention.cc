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

bool IsPerChannel(const OpNode& node, std::string_view name) {
  return node.Choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 2;
}

int ParseCacheBits(const OpNode& node) {
  const bool has_codes = node.node().HasInput(kKeyScale);
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
    if ((node.String(name) != "NONE") == has_codes) continue;
    Fail<ModelError>("{} is {}, but k_scale and v_scale are {}. Quantise both caches or neither.",
                     name, Quoted(node.String(name)), has_codes ? "given" : "left out");
  }
  if (!has_codes) return 0;
  const int64_t bits = node.Int("kv_cache_bit_width", 0);
  if (bits != 4 && bits != 8) Fail<ModelError>("kv_cache_bit_width is {}. Use 4 or 8.", bits);
  return static_cast<int>(bits);
}

// Checks the caches' type and scales, and gives the size of their last axis.
Dim CheckCoding(const GroupQueryAttention& op, ShapeContext& ctx, const Dim& size) {
  ElementType type = ctx.Input(kQuery).element_type();
  if (op.cache_bits != 0) type = op.cache_bits == 8 ? kInt8 : kUInt8;
  const ElementType given = ctx.Input(kPastKey).element_type();
  if (given != kUndefined && type != kUndefined && given != type) {
    Fail<ShapeError>("{} does not fit k_quant_type and kv_cache_bit_width. Use a cache of {}.",
                     ctx.DescribeInput(kPastKey), type);
  }
  for (const int i : {0, 1}) {
    if (type != kUndefined) ctx.SetElementType(GroupQueryAttention::kPresentKey + i, type);
    const Dim count = op.per_channel[i] ? size * op.key_heads : Dim(1);
    if (SurelyDifferent(ElementsFrom(ctx.Input(kKeyScale + i)), count)) {
      CheckDims(ctx, kKeyScale + i, {count});
    }
  }
  return op.cache_bits == 4 ? DivideEvenly(size, 2, "4-bit codes of a head") : size;
}

}  // namespace

Schema GroupQueryAttention::Describe() {
  return ContribSchema("GroupQueryAttention",
                       "Causal attention over a cache that each sample fills to its own length.")
      .Input("query", "T")
      .Input("key", "T", kOptional)
      .Input("value", "T", kOptional)
      .Input("past_key", "T_CACHE", kOptional)
      .Input("past_value", "T_CACHE", kOptional)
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
      .Output("present_key", "T_CACHE", kOptional)
      .Output("present_value", "T_CACHE", kOptional)
      .Output("output_qk", "T", kOptional)
      .Allow("T", kContribFloats)
      .Allow("T_CACHE", kContribFloats | kByteTypes | kFloat8E4M3FN)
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
  RefuseFeatures(node, {"output_qk", "qk_output"});
  CheckPaired(node, kKey, kValue);
  CheckPaired(node, kPastKey, kPastValue);
  CheckPaired(node, kCosines, kSines);
  CheckPaired(node, kKeyScale, kValueScale);
  CheckPaired(node, kQueryNorm, kKeyNorm);
  const float epsilon = node.Float("qk_norm_epsilon");
  const GroupQueryAttention op = {
      .query_heads = PositiveInt(node, "num_heads"),
      .key_heads = PositiveInt(node, "kv_num_heads"),
      .scale = ContribScale(node),
      .softcap = node.Float("softcap"),
      .window = node.Int("local_window_size") == -1 ? 0 : PositiveInt(node, "local_window_size"),
      .causal = node.Int("causal") != 0,
      .rotary = node.Int("do_rotary") == 1,
      .interleaved = node.Int("rotary_interleaved") == 1,
      .smooth = node.Int("smooth_softmax") == 1,
      .slides = node.Int("sliding_window_cache") != 0,
      .cache_bits = ParseCacheBits(node),
      .per_channel = {IsPerChannel(node, "k_quant_type"), IsPerChannel(node, "v_quant_type")},
      .query_epsilon = node.Float("q_norm_epsilon", epsilon),
      .key_epsilon = node.Float("k_norm_epsilon", epsilon)};
  if (op.slides && (op.window == 0 || !node.node().HasInput(kPastKey))) {
    Fail<ModelError>("sliding_window_cache is 1. Give local_window_size, past_key and past_value.");
  }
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
  const Dim keys = ctx.HasInput(kKey) ? ctx.InputDims(kKey, 3)[1] : length;
  const Dim fresh = SurelyDifferent(keys, 0) || slides ? length : keys;
  CheckDims(ctx, kKey, {batch, fresh, size * key_heads});
  CheckDims(ctx, kValue, {batch, fresh, size * key_heads});
  CheckDims(ctx, kQueryLengths, {batch});
  CheckDims(ctx, kQueryNorm, {size});
  CheckDims(ctx, kKeyNorm, {size});
  if (SurelyDifferent(ElementsFrom(ctx.Input(kLastPositions)), batch)) {
    CheckDims(ctx, kLastPositions, {batch});
  }
  ctx.CheckSingleElement(kTotalLength);
  const std::optional<Dims> given = ctx.Values(kTotalLength);
  const Dim total = given ? given->at(0) : Dim::Unknown();
  if (SurelyLessEqual(total + 1, length) && !(slides && ctx.HasInput(kQueryLengths))) {
    Fail<ShapeError>("total_sequence_length is {}, but there are {} new tokens. Count them in it.",
                     total, length);
  }
  Dims cache = {batch, key_heads, ctx.HasInput(kPastKey) ? ctx.InputDims(kPastKey, 4)[2] : 0,
                CheckCoding(*this, ctx, size)};
  CheckDims(ctx, kPastKey, cache);
  CheckDims(ctx, kPastValue, cache);
  if (slides && SurelyDifferent(cache[2], 0) && SurelyLessEqual(cache[2], window - 1)) {
    Fail<ShapeError>("{} slides, but cannot hold the window. Give it room for {} tokens or more.",
                     ctx.DescribeInput(kPastKey), window);
  }
  cache[2] = Max(cache[2], slides ? Dim(window) : total);
  if (rotary) CheckRotaryTables(ctx, size);
  if (rotary) CheckDims(ctx, kPositions, {batch, length});
  if (ctx.HasInput(kBias)) {
    const Dims bias = ctx.InputDims(kBias, 4);
    const Dim columns = SurelyLessEqual(bias[3] + 1, total) ? total : bias[3];
    CheckDims(ctx, kBias, {bias[0], bias[1], length, columns});
    ctx.CheckBroadcastsTo(kBias, {batch, query_heads, length, columns});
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
