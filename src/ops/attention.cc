#include "ops/attention.h"

#include "ops/checks.h"

namespace sard::ops {
namespace {

constexpr TypeSet kModelFloats = {kFloat32, kFloat16, kBFloat16};

// The axes of a tensor of heads, once it is unpacked.
enum Axis { kBatch, kHeads, kLength, kSize };

int64_t OptionalCount(const OpNode& node, std::string_view name) {
  return node.Int(name, 0) == 0 ? 0 : PositiveInt(node, name);
}

std::optional<float> OptionalScale(const OpNode& node) {
  return node.Has("scale") ? std::optional(node.Float("scale")) : std::nullopt;
}

std::optional<int64_t> WindowSize(const OpNode& node, std::string_view name) {
  constexpr int64_t kBeyondAnyLength = int64_t{1} << 60;
  const int64_t size = node.Int(name, -1);
  if (size < -1) Fail<ModelError>("{} is {}. Use 0 or more, or -1 for no limit.", name, size);
  return size < 0 || size >= kBeyondAnyLength ? std::nullopt : std::optional(size);
}

ElementType ParsePrecision(const OpNode& node) {
  const ElementType type = node.Type("softmax_precision");
  if (type != kUndefined && !kAllFloats.Contains(ValueType(type))) {
    Fail<ModelError>("softmax_precision is {}. Use float, double, float16 or bfloat16.", type);
  }
  return type;
}

// The input as [batch, heads, length, size]. `heads` comes from the attribute `name`, or is 0.
Dims Unpack(const ShapeContext& ctx, int index, int64_t heads, std::string_view name) {
  if (!ctx.HasRank(index) || ctx.Input(index).rank() == 4) return ctx.InputDims(index, 4);
  const Dims& dims = ctx.Input(index).dims();
  if (dims.size() != 3 || heads == 0) {
    Fail<ShapeError>("{} cannot be split into heads. Give it 4 axes, or give it 3 and set {}.",
                     ctx.DescribeInput(index), name);
  }
  return {dims[0], heads, dims[1], DivideEvenly(dims[2], heads, "elements of the last axis")};
}

// Checks unpacked inputs against each other, and gives the dims of the scores.
Dims MatchHeads(const Dims& query, const Dims& key, const Dims& value) {
  const auto check = [&](const Dims& a, const Dims& b, Axis axis, std::string_view what) {
    if (!SurelyDifferent(a[axis], b[axis])) return;
    Fail<ShapeError>(
        "as [batch, heads, length, size], the query is {}, the key is {} and the value is {}. "
        "Make {} equal.",
        query, key, value, what);
  };
  check(query, key, kBatch, "the batch sizes");
  check(query, value, kBatch, "the batch sizes");
  check(key, value, kHeads, "the key's and the value's head counts");
  check(key, value, kLength, "the key's and the value's lengths");
  check(query, key, kSize, "the query's and the key's sizes");
  DivideEvenly(query[kHeads], key[kHeads], "query heads");
  return {query[kBatch], query[kHeads], query[kLength], key[kLength]};
}

// The dims of a cache after `fresh` is appended to the input `past`, if there is one.
Dims Appended(const ShapeContext& ctx, int past, Dims fresh) {
  if (!ctx.HasInput(past)) return fresh;
  const Dim length = ctx.InputDims(past, 4)[kLength];
  CheckDims(ctx, past, {fresh[kBatch], fresh[kHeads], length, fresh[kSize]});
  fresh[kLength] = length + fresh[kLength];
  return fresh;
}

void CheckMask(const Attention& op, const ShapeContext& ctx, Dims scores) {
  const ValueType& mask = ctx.Input(Attention::kMask);
  if (op.pads_mask && mask.rank() > 0 && !SurelyLessEqual(scores.back() + 1, mask.dim(-1))) {
    scores.back() = mask.dim(-1);
  }
  ctx.CheckBroadcastsTo(Attention::kMask, scores);
}

// Checks a rank-3 input that may have one of two sizes on its last axis.
void CheckPerToken(const ShapeContext& ctx, int index, const Dims& key, const Dim& one,
                   const Dim& other) {
  const bool is_other = !SurelyDifferent(ctx.InputDims(index, 3)[2], other);
  CheckDims(ctx, index, {key[kBatch], key[kLength], is_other ? other : one});
}

}  // namespace

Schema Attention::Describe() {
  return Schema("Attention", {23, 24, 25}, "Scaled dot-product attention, with masks and a cache.")
      .Input("Q", "T1")
      .Input("K", "T1")
      .Input("V", "T2")
      .Input("attn_mask", "U", kOptional)
      .Input("past_key", "T1", kOptional)
      .Input("past_value", "T2", kOptional)
      .Input("nonpad_kv_seqlen", "tensor(int64)", kOptional, Since(24))
      .Output("Y", "T1")
      .Output("present_key", "T1", kOptional)
      .Output("present_value", "T2", kOptional)
      .Output("qk_matmul_output", "T1", kOptional)
      .Allow("T1", kAllFloats)
      .Allow("T2", kAllFloats)
      .Allow("U", kNumericTypes | kBFloat16 | kBool)
      .Attr("is_causal", 0)
      .Attr("kv_num_heads", AttrType::kInt)
      .Attr("left_window_size", -1, Since(25))
      .Attr("right_window_size", -1, Since(25))
      .Attr("q_num_heads", AttrType::kInt)
      .Attr("qk_matmul_output_mode", 0)
      .Attr("scale", AttrType::kFloat)
      .Attr("softcap", 0.0)
      .Attr("softmax_precision", AttrType::kInt);
}

Attention Attention::Parse(const OpNode& node) {
  const int64_t stage = node.Int("qk_matmul_output_mode");
  if (stage < 0 || stage > 3) Fail<ModelError>("qk_matmul_output_mode is {}. Use 0 to 3.", stage);
  if (node.node().HasInput(kPastKey) != node.node().HasInput(kPastValue)) {
    Fail<ModelError>("only one of past_key and past_value is given. Give both or neither.");
  }
  const std::optional<int64_t> after = WindowSize(node, "right_window_size");
  return {.query_heads = OptionalCount(node, "q_num_heads"),
          .key_heads = OptionalCount(node, "kv_num_heads"),
          .scale = OptionalScale(node),
          .softcap = node.Float("softcap"),
          .keys_before = WindowSize(node, "left_window_size"),
          .keys_after = node.Int("is_causal") != 0 ? 0 : after,
          .pads_mask = node.version() >= 24,
          .scores_stage = static_cast<Stage>(stage),
          .precision = ParsePrecision(node)};
}

bool Attention::RoundsSoftmax(ElementType input) const {
  return precision != kUndefined && precision != input && BitWidth(precision) <= BitWidth(input);
}

void Attention::Infer(ShapeContext& ctx) const {
  const Dims query = Unpack(ctx, kQuery, query_heads, "q_num_heads");
  const Dims key = Unpack(ctx, kKey, key_heads, "kv_num_heads");
  const Dims value = Unpack(ctx, kValue, key_heads, "kv_num_heads");
  MatchHeads(query, key, value);
  const Dims all_keys = Appended(ctx, kPastKey, key);
  const Dims all_values = Appended(ctx, kPastValue, value);
  const Dims scores = MatchHeads(query, all_keys, all_values);
  CheckMask(*this, ctx, scores);
  CheckDims(ctx, kValidLengths, {query[kBatch]});
  if (ctx.HasRank(kQuery)) {
    Dims y = ctx.Input(kQuery).dims();
    y.back() = y.size() == 3 ? value[kSize] * query_heads : value[kSize];
    ctx.SetDims(kY, std::move(y));
  }
  ctx.SetDims(kPresentKey, all_keys);
  ctx.SetDims(kPresentValue, all_values);
  ctx.SetDims(kScores, scores);
}

Dim Attention::Flops(const ShapeContext& ctx) const {
  Dim keys = SizeOfAxis(ctx.Input(kKey), -2);
  if (ctx.HasInput(kPastKey)) keys = keys + SizeOfAxis(ctx.Input(kPastKey), -2);
  return 2 * keys * (ElementsFrom(ctx.Input(kQuery)) + ElementsFrom(ctx.Output(kY)));
}

Schema RotaryEmbedding::Describe() {
  return Schema("RotaryEmbedding", {23}, "Turns pairs of elements by angles that tell a position.")
      .Input("X", "T")
      .Input("cos_cache", "T")
      .Input("sin_cache", "T")
      .Input("position_ids", "M", kOptional)
      .Output("Y", "T")
      .Allow("T", kModelFloats)
      .Allow("M", kInt64)
      .Attr("interleaved", 0)
      .Attr("num_heads", AttrType::kInt)
      .Attr("rotary_embedding_dim", 0);
}

RotaryEmbedding RotaryEmbedding::Parse(const OpNode& node) {
  return {.num_heads = OptionalCount(node, "num_heads"),
          .rotary_size = OptionalCount(node, "rotary_embedding_dim"),
          .interleaved = node.Int("interleaved") != 0};
}

void RotaryEmbedding::Infer(ShapeContext& ctx) const {
  const Dims x = Unpack(ctx, 0, num_heads, "num_heads");
  if (x[kSize].UpperBound() < rotary_size) {
    Fail<ShapeError>("rotary_embedding_dim is {}, but a head has {} elements. Use at most that.",
                     rotary_size, x[kSize]);
  }
  const Dim pairs = DivideEvenly(rotary_size == 0 ? x[kSize] : rotary_size, 2, "turned elements");
  // As in the operator's function body, the samples of a batch may share their positions.
  Dims cache = ctx.InputDims(1, ctx.HasInput(3) ? 2 : 3);
  cache.back() = pairs;
  CheckDims(ctx, 1, cache);
  CheckDims(ctx, 2, cache);
  if (ctx.HasInput(3)) {
    ctx.InputDims(3, 2);
    ctx.CheckBroadcastsTo(3, {x[kBatch], x[kLength]});
  } else {
    ctx.CheckBroadcastsTo(1, {x[kBatch], x[kLength], pairs});
  }
  ctx.CopyDims(0, 0);
}

Dim RotaryEmbedding::Flops(const ShapeContext& ctx) const { return 3 * ElementsFrom(ctx.Input(0)); }

Schema LinearAttention::Describe() {
  return Schema("LinearAttention", {27, 29}, "Attention through a state that each token updates.")
      .Input("query", "T", kDiff)
      .Input("key", "T", kDiff)
      .Input("value", "T", kDiff)
      .Input("past_state", "S", kOptional | kNoDiff)
      .Input("decay", "T", kOptional | kDiff)
      .Input("beta", "T", kOptional | kDiff)
      .Output("output", "T", kDiff)
      .Output("present_state", "S", kNoDiff)
      .Output("states", "S", kOptional | kNoDiff, Since(29))
      .Allow("T", kModelFloats)
      .Allow("S", kModelFloats)
      .Attr("chunk_size", 64)
      .RequiredAttr("kv_num_heads", AttrType::kInt)
      .RequiredAttr("q_num_heads", AttrType::kInt)
      .Attr("scale", 0.0)
      .Attr("update_rule", "gated_delta")
      .Attr("v_num_heads", 0, Since(29));
}

LinearAttention LinearAttention::Parse(const OpNode& node) {
  const int rule = node.Choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  const auto check = [&](int index, std::string_view name, bool needed) {
    if (node.node().HasInput(index) == needed) return;
    Fail<ModelError>("the update rule {} {} the input {}. {} it, or change the rule.",
                     Quoted(node.String("update_rule")), needed ? "needs" : "does not take", name,
                     needed ? "Give" : "Remove");
  };
  check(kDecay, "decay", rule % 2 == 1);
  check(kBeta, "beta", rule >= 2);
  const int64_t queries = PositiveInt(node, "q_num_heads"),
                keys = PositiveInt(node, "kv_num_heads");
  const int64_t values = OptionalCount(node, "v_num_heads");
  if (values != 0 && (queries != keys || values % keys != 0)) {
    Fail<ModelError>(
        "q_num_heads is {}, kv_num_heads is {} and v_num_heads is {}. Make the first two equal, "
        "and "
        "the third a multiple of them.",
        queries, keys, values);
  }
  return {.query_heads = queries,
          .key_heads = keys,
          .value_heads = values == 0 ? keys : values,
          .scale = node.Float("scale") == 0 ? std::nullopt : OptionalScale(node)};
}

void LinearAttention::Infer(ShapeContext& ctx) const {
  for (const int index : {kQuery, kKey, kValue}) ctx.InputDims(index, 3);
  const Dims query = Unpack(ctx, kQuery, query_heads, "q_num_heads");
  const Dims key = Unpack(ctx, kKey, key_heads, "kv_num_heads");
  const Dims value = Unpack(ctx, kValue, value_heads, "kv_num_heads");
  MatchHeads(query, key, {value[kBatch], key_heads, value[kLength], value[kSize]});
  const Dim length = ctx.Unify(query[kLength], key[kLength], "the lengths of query and key");
  Dims state = {query[kBatch], value_heads, key[kSize], value[kSize]};
  CheckDims(ctx, kPastState, state);
  CheckPerToken(ctx, kDecay, key, value_heads, key[kSize] * value_heads);
  CheckPerToken(ctx, kBeta, key, value_heads, 1);
  ctx.SetDims(0, {query[kBatch], length, value[kSize] * output_heads()});
  ctx.SetDims(1, state);
  state.insert(state.begin() + 1, length);
  ctx.SetDims(2, state);
  for (const int output : {1, 2}) {
    if (!ctx.HasInput(kPastState)) ctx.SetElementType(output, ctx.Input(kQuery).element_type());
  }
}

Dim LinearAttention::Flops(const ShapeContext& ctx) const {
  const int key_passes = 2 + (ctx.HasInput(kDecay) ? 1 : 0) + (ctx.HasInput(kBeta) ? 2 : 0);
  return FloorDiv(SizeOfAxis(ctx.Input(kValue), 2), key_heads) *
         (2 * ElementsFrom(ctx.Input(kQuery)) + key_passes * ElementsFrom(ctx.Input(kKey)));
}

Schema FlexAttention::Describe() {
  return Schema("FlexAttention", {1}, "Attention whose scores and weights subgraphs may change.")
      .Domain("ai.onnx.preview")
      .Experimental()
      .Input("Q", "T1")
      .Input("K", "T1")
      .Input("V", "T1")
      .Output("Y", "T1")
      .Allow("T1", kAllFloats)
      .Attr("prob_mod", AttrType::kGraph)
      .Attr("scale", AttrType::kFloat)
      .Attr("score_mod", AttrType::kGraph)
      .Attr("softmax_precision", AttrType::kInt);
}

FlexAttention FlexAttention::Parse(const OpNode& node) {
  const auto has_graph = [&](std::string_view name) {
    if (!node.Has(name)) return false;
    const Graph& graph = node.GraphAttr(name);
    if (graph.inputs.size() != 1 || graph.outputs.size() != 1) {
      Fail<ModelError>("{} has {} inputs and {} outputs. Give it one of each.", name,
                       graph.inputs.size(), graph.outputs.size());
    }
    return true;
  };
  return {.scale = OptionalScale(node),
          .precision = ParsePrecision(node),
          .modifies_scores = has_graph("score_mod"),
          .modifies_probabilities = has_graph("prob_mod")};
}

Dims FlexAttention::ScoreDims(const Dims& query, const Dims& key, const Dims& value) {
  if (query.size() != 4 || key.size() != 4 || value.size() != 4) {
    Fail<ShapeError>("Q is {}, K is {} and V is {}. Give each 4 axes.", query, key, value);
  }
  return MatchHeads(query, key, value);
}

ElementType FlexAttention::ScoreType(ElementType input) const {
  if (precision != kUndefined) return precision;
  return input == kFloat16 || input == kBFloat16 ? kFloat32 : input;
}

void FlexAttention::Infer(ShapeContext& ctx) const {
  const Dims value = ctx.InputDims(2, 4);
  Dims dims = ScoreDims(ctx.InputDims(0, 4), ctx.InputDims(1, 4), value);
  const ValueType scores(ScoreType(ctx.Input(0).element_type()), dims);
  const auto infer = [&](std::string_view name) {
    const ValueType result = ctx.InferSubgraph(name, {scores}).at(0);
    if (!Merge(result, scores)) {
      Fail<ShapeError>("{} turns {} into {}. Make it keep the type and shape.", name, scores,
                       result);
    }
  };
  if (modifies_scores) infer("score_mod");
  if (modifies_probabilities) infer("prob_mod");
  dims.back() = value.back();
  ctx.SetDims(0, std::move(dims));
}

Dim FlexAttention::Flops(const ShapeContext& ctx) const {
  return 2 * SizeOfAxis(ctx.Input(1), -2) *
         (ElementsFrom(ctx.Input(0)) + ElementsFrom(ctx.Output(0)));
}

SARD_REGISTER_OPS(AttentionOps);

}  // namespace sard::ops
