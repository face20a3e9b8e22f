// ONNX Runtime's layers of linear attention, in terms of the standard LinearAttention and
// CausalConvWithState.
#include <algorithm>

#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

constexpr int kLinearAttentionOpset = 27, kDilationOpset = 29;

Term Wide(const Term& x) { return CastIfGiven(x, kFloat32); }

// The first two outputs of the standard operator.
Terms Recur(Emitter& e, const Terms& inputs, int64_t query_heads, int64_t state_heads) {
  Node node("LinearAttention", {}, {}, Forward(e, {"scale", "update_rule"}));
  node.SetAttribute({"q_num_heads", query_heads});
  node.SetAttribute({"kv_num_heads", state_heads});
  return e.Add(std::move(node), inputs, 2);
}

// Repeats each head of [batch, length, heads * size] in place, until there are `wanted`.
Term RepeatHeads(Emitter& e, const Term& x, const Term& size, const Term& wanted) {
  const Term heads = e.Size(x, 2) / size, tokens = e.Slice(e.Shape(x), 0, 0, 2);
  const Term apart = e.ReshapeExactly(x, e.Concat({tokens, heads, e.Ints({1}), size}));
  const Term copies = e.Op("Expand", {apart, e.Concat({wanted / heads, e.Ints({1})})});
  return e.ReshapeExactly(copies, e.Concat({tokens, wanted * size}));
}

// Here the queries and the keys may each have fewer heads than the states.
Term LinearAttention(Emitter& e) {
  enum { kQuery, kKey, kValue, kState, kDecay, kBeta };
  RefuseFeatures(e.node(), {"state_window"});
  const int64_t query_heads = PositiveInt(e.node(), "q_num_heads");
  const int64_t heads = PositiveInt(e.node(), "kv_num_heads");
  const int rule = e.node().Choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  Terms inputs = e.Inputs();
  inputs.resize(kBeta + 1);
  for (const int index : {kQuery, kKey, kValue}) CheckRank(inputs[index], 3);
  // ONNX Runtime ignores the gates that the rule does not read.
  if (rule % 2 == 0) inputs[kDecay] = {};
  if (rule < 2) inputs[kBeta] = {};
  const Term size = e.Size(inputs[kQuery], 2) / e.Int(query_heads);
  inputs[kKey] = RepeatHeads(e, inputs[kKey], size, e.Ints({heads}));
  if (query_heads < heads) inputs[kQuery] = RepeatHeads(e, inputs[kQuery], size, e.Ints({heads}));
  const Terms results = Recur(e, inputs, std::max(query_heads, heads), heads);
  e.SetOutput(1, results[1]);
  return results[0];
}

// Its head counts come from shapes, but the standard operator's are attributes. So each head is
// made a sample of its own.
class GatedDeltaNetBody {
 public:
  explicit GatedDeltaNetBody(Emitter& e) : e_(e), state_(e.Input(kState)) {
    RefuseFeatures(e.node(), {"state_update_capacity", "capture_count"});
    CheckPaired(e.node(), kKey, kValue);
    const Term query = e.Input(kQuery);
    token_axes_ = query.rank() - (e.Input(kKey) ? 2 : 1);
    if (token_axes_ != 1 && (token_axes_ != 2 || e.Input(kStarts))) {
      Fail<ShapeError>("the query is {}. Give it one axis of tokens, or without cu_seqlens two.",
                       query.type);
    }
    if (!state_ && (!e.Input(kKey) || (token_axes_ == 1 && !e.Input(kStarts)))) {
      Fail<ModelError>("only initial_state can give its heads or its batch. Give that input.");
    }
    if (state_) CheckRank(state_, 4);
    token_shape_ = e.Slice(e.Shape(query), 0, 0, token_axes_);
    tokens_ = e.Reduce("ReduceProd", token_shape_, {0});
    heads_ = e.Input(kKey) ? e.Size(e.Input(kValue), -2) : e.Size(state_, 1);
    value_size_ = e.Input(kKey) ? e.Size(e.Input(kValue), -1) : e.Size(state_, 2);
    key_size_ = e.Input(kKey) ? e.Size(query, -1) : e.Size(state_, 3);
    CountSamples();
  }

  Term Emit() {
    Terms qkv = Operands();
    for (const int i : {kQuery, kKey}) {
      if (e_.node().Int("qk_l2_norm") != 0) {
        qkv[i] = qkv[i] / e_.Op("Sqrt", {e_.Reduce("ReduceSumSquare", qkv[i], {2}) + 1e-12});
      }
      qkv[i] = RepeatHeads(e_, e_.Unsqueeze(e_.Op("Flatten", {qkv[i]}), {0}), key_size_, heads_);
    }
    Term beta = Wide(e_.Input(kBeta));
    if (beta && e_.node().Choice("beta_activation", {"none", "sigmoid"}) == 1) {
      beta = e_.Op("Sigmoid", {beta});
    }
    const Term planes = e_.Concat({batch_ * heads_, e_.Ints({1})});
    Term state;
    if (state_) {
      state = e_.ReshapeExactly(state_, e_.Concat({planes, value_size_, key_size_}));
      state = e_.Transpose(state, {0, 1, 3, 2});
    }
    const Term decay = Decay();
    const Terms results = Recur(
        e_,
        {ByHead(qkv[0], key_size_), ByHead(qkv[1], key_size_), ByHead(qkv[2], value_size_), state,
         decay ? ByHead(decay, DecaySize()) : decay, beta ? ByHead(beta, e_.Ints({1})) : beta},
        1, 1);
    if (e_.HasOutput(1)) {
      e_.SetOutput(1, e_.ReshapeExactly(e_.Transpose(results[1], {0, 1, 3, 2}),
                                        e_.Concat({batch_, heads_, value_size_, key_size_})));
    }
    if (e_.HasOutput(2)) e_.SetOutput(2, e_.Zeros(e_.Concat({batch_, e_.Ints({0})}), kFloat32));
    return e_.CastLike(ByToken(results[0]), e_.Input(kQuery));
  }

 private:
  enum { kQuery, kKey, kValue, kStarts, kDecay, kBeta, kState, kRateLog, kGateBias };

  // Samples of uneven lengths are padded with tokens of zeros, which leave the state as it is.
  void CountSamples() {
    if (!e_.Input(kStarts)) {
      batch_ = e_.Size(token_axes_ == 2 ? e_.Input(kQuery) : state_, 0);
      length_ = token_axes_ == 2 ? e_.Size(e_.Input(kQuery), 1) : tokens_ / batch_;
      return;
    }
    const Term bounds = e_.Cast(e_.Input(kStarts), kInt64);
    const Term starts = e_.Slice(bounds, 0, 0, -1), ends = e_.Slice(bounds, 0, 1, INT64_MAX);
    batch_ = e_.Size(e_.Input(kStarts), 0) - 1;
    length_ = e_.Op("Min", {e_.Reduce("ReduceMax", ends - starts, {0}), tokens_});
    const Term places = e_.Unsqueeze(starts, {1}) + e_.Iota(length_);
    // Bounds that do not rise from 0 to the count of tokens leave none, which then fails to
    // reshape.
    const Term steps = e_.Concat({bounds, tokens_}) - e_.Concat({e_.Ints({0}), bounds});
    const Term rises = e_.Reduce("ReduceMin", steps, {0}) > -1;
    is_real_ = e_.Test("And", {places < e_.Unsqueeze(ends, {1}), rises});
    sources_ = e_.Where(is_real_, places, tokens_);
  }

  // Each as [tokens, heads, size].
  Terms Operands() {
    Terms qkv = {Wide(e_.Input(kQuery)), Wide(e_.Input(kKey)), Wide(e_.Input(kValue))};
    Term key_heads;
    if (qkv[kKey]) {
      key_heads = e_.Size(e_.Input(kQuery), -2);
    } else {
      const Term values = heads_ * value_size_, keys = (e_.Size(e_.Input(kQuery), -1) - values) / 2;
      qkv = SplitThree(e_, qkv[kQuery], e_.Concat({keys, keys, values}));
      key_heads = keys / key_size_;
    }
    for (const int i : {kQuery, kKey}) {
      qkv[i] = e_.ReshapeExactly(qkv[i], e_.Concat({tokens_, key_heads, key_size_}));
    }
    return qkv;
  }

  Term DecaySize() { return e_.Input(kDecay).rank() > token_axes_ + 1 ? key_size_ : e_.Ints({1}); }

  Term Decay() {
    const int kind =
        e_.node().Choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
    Term raw = Wide(e_.Input(kDecay));
    if (kind == 0 || !raw) return raw;
    if (!e_.Input(kRateLog) || !e_.Input(kGateBias)) {
      Fail<ModelError>("gate_activation is {}. Give a_log and dt_bias.",
                       Quoted(e_.node().String("gate_activation")));
    }
    const auto per_head = [&](int input) {
      return e_.Op("Reshape", {e_.Input(input), e_.Concat({heads_, e_.Ints({-1})})});
    };
    const Term rates = e_.Op("Exp", {per_head(kRateLog)});
    const Term x =
        e_.ReshapeExactly(raw, e_.Concat({tokens_, heads_, DecaySize()})) + per_head(kGateBias);
    if (kind <= 2) return e_.Op("Softplus", {x}) * e_.Op("Neg", {rates});
    return e_.Op("Sigmoid", {x * rates}) * e_.node().Float("gate_lower_bound");
  }

  // From [tokens, heads, size] to [batch * heads, length, size], and back.
  Term ByHead(Term x, const Term& size) {
    if (sources_) {
      x = e_.ReshapeExactly(x, e_.Concat({tokens_, heads_ * size}));
      x = e_.Gather(e_.Op("Pad", {x, e_.Ints({0, 0, 1, 0})}), sources_);
    }
    x = SwapMiddle(e_, e_.ReshapeExactly(x, e_.Concat({batch_, length_, heads_, size})));
    return e_.ReshapeExactly(x, e_.Concat({batch_ * heads_, length_, size}));
  }
  Term ByToken(Term y) {
    y = SwapMiddle(e_, e_.ReshapeExactly(y, e_.Concat({batch_, heads_, length_, value_size_})));
    if (sources_) {
      y = e_.Op("Compress", {e_.Op("Flatten", {y}, {{"axis", 2}}), e_.Reshape(is_real_, {-1})},
                {{"axis", 0}});
    }
    return e_.ReshapeExactly(y, e_.Concat({token_shape_, heads_, value_size_}));
  }

  Emitter& e_;
  Term state_;
  int token_axes_;
  Term token_shape_, tokens_, batch_, length_, heads_, key_size_, value_size_;
  Term is_real_, sources_;  // With cu_seqlens, for each place in [batch, length].
};

Term CausalConvWithState(Emitter& e) {
  RefuseFeatures(e.node(), {"state_window", "state_update_capacity", "state_update", "state_length",
                            "input_channel_offset", "input_channels"});
  const bool channels_last = e.node().Int("channels_last") != 0;
  if (const int64_t own = e.node().Int("state_channels_last"); own != -1 && own != channels_last) {
    Fail<UnsupportedError>("state_channels_last is {}. Lay the state out as the input.", own);
  }
  if (e.node().Int("ndim") != 1) Fail<UnsupportedError>("ndim is {}. Use 1.", e.node().Int("ndim"));
  Terms inputs = e.Inputs();
  inputs.resize(4);
  const Term x = inputs[0];
  for (const int index : {0, 3}) {
    if (!channels_last || !inputs[index]) continue;
    const Term shape = e.Concat({e.Slice(e.Shape(inputs[index]), 0, 0, 2), e.Size(inputs[1], 0)});
    inputs[index] = e.Transpose(e.ReshapeExactly(inputs[index], shape), {0, 2, 1});
  }
  Terms results =
      e.Add(Node("CausalConvWithState", {}, {}, Forward(e, {"activation", "dilation"})), inputs, 2);
  for (Term& y : results) {
    if (!channels_last) break;
    y = e.Transpose(y, {0, 2, 1});
    y = e.ReshapeExactly(
        y, e.Concat({e.Slice(e.Shape(y), 0, 0, 2), e.Slice(e.Shape(x), 0, 2, INT64_MAX)}));
  }
  e.SetOutput(1, results[1]);
  return results[0];
}

Term LinearAttentionGate(Emitter& e) {
  const Term a = e.Input(0), b = e.Input(3);
  if (e.HasOutput(1)) {
    if (!b) Fail<ModelError>("it has the output beta, but not the input b. Give that input.");
    e.SetOutput(1, e.Op("Sigmoid", {b}));
  }
  return e.CastLike(e.Op("Softplus", {Wide(a) + e.Input(1)}) * e.Input(2), a);
}

Term GatedRMSNorm(Emitter& e) {
  const Term x = e.Input(0), gate = Wide(e.Input(2)), size = e.Size(e.Input(1), 0);
  const Term shape = e.Concat({e.Slice(e.Shape(x), 0, 0, -1), e.Size(x, -1) / size, size});
  const Term heads = e.Op("RMSNormalization", {e.ReshapeExactly(Wide(x), shape), Wide(e.Input(1))},
                          Forward(e, {"epsilon"}));
  Term factor = e.Op("Sigmoid", {gate});
  if (e.node().Choice("activation", {"sigmoid", "silu", "swish"}) != 0) factor = gate * factor;
  return e.CastLike(e.ReshapeExactly(heads, e.Shape(x)) * factor, x);
}

Term GatedAdd(Emitter& e) {
  RefuseFeatures(e.node(), {"gate_weight"});
  return e.Input(0) + e.Input(1) * e.Input(2);
}

Schema RecurrenceSchema(std::string_view name, std::string_view doc, unsigned flags) {
  return ContribSchema(name, doc)
      .Input("query", "T")
      .Input("key", "T", flags)
      .Input("value", "T", flags)
      .Output("output", "T")
      .Allow("T", kContribFloats)
      .Attr("chunk_size", 64)
      .Attr("scale", 0.0)
      .Attr("update_rule", "gated_delta");
}

void DefineRecurrences(Registry& registry) {
  Define(
      registry,
      RecurrenceSchema("LinearAttention",
                       "The standard operator, whose states may share queries and keys.", kSingle)
          .Input("past_state", "S", kOptional)
          .Input("decay", "T", kOptional)
          .Input("beta", "T", kOptional)
          .Output("present_state", "S")
          .Allow("S", kContribFloats)
          .RequiredAttr("kv_num_heads", AttrType::kInt)
          .RequiredAttr("q_num_heads", AttrType::kInt)
          .Attr("state_window", 0),
      LinearAttention, kLinearAttentionOpset);
  Define(
      registry,
      RecurrenceSchema("GatedDeltaNet", "LinearAttention with its gates, and a transposed state.",
                       kOptional)
          .Input("cu_seqlens", "tensor(int32)", kOptional)
          .Input("decay", "TG", kOptional)
          .Input("beta", "TG", kOptional)
          .Input("initial_state", "tensor(float)", kOptional)
          .Input("a_log", "tensor(float)", kOptional)
          .Input("dt_bias", "tensor(float)", kOptional)
          .Input("capture_count", "tensor(int32)", kOptional)
          .Input("state_update_active", "tensor(int32)", kOptional)
          .Output("final_state", "tensor(float)", kOptional)
          .Output("state_update", "tensor(float)", kOptional)
          .Allow("TG", kContribFloats)
          .Attr("beta_activation", "none")
          .Attr("gate_activation", "none")
          .Attr("gate_lower_bound", -5.0)
          .Attr("qk_l2_norm", 0)
          .Attr("state_update_capacity", 0),
      [](Emitter& e) { return GatedDeltaNetBody(e).Emit(); }, kLinearAttentionOpset);
  Define(registry,
         FloatSchema("CausalConvWithState", "The standard operator, whose channels may be last.",
                     "input", "output")
             .Input("weight", "T")
             .Input("bias", "T", kOptional)
             .Input("past_state", "T", kOptional)
             .Output("present_state", "T")
             .Output("state_update", "T", kOptional)
             .Attr("activation", "none")
             .Attr("channels_last", 0)
             .Attr("dilation", 1)
             .Attr("input_channel_offset", 0)
             .Attr("input_channels", 0)
             .Attr("ndim", 1)
             .Attr("state_channels_last", -1)
             .Attr("state_length", 0)
             .Attr("state_update_capacity", 0)
             .Attr("state_window", 0),
         CausalConvWithState, kDilationOpset);
}

void DefineGates(Registry& registry) {
  Define(registry,
         FloatSchema("LinearAttentionGate", "The decay and the update rate for LinearAttention.",
                     "a", "decay")
             .Input("dt_bias", "tensor(float)")
             .Input("decay_scale", "tensor(float)")
             .Input("b", "T", kOptional)
             .Output("beta", "T", kOptional),
         LinearAttentionGate);
  Define(registry,
         FloatSchema("GatedRMSNorm", "RMSNormalization of each head, times an activated gate.", "X",
                     "Y")
             .Input("scale", "T")
             .Input("gate", "T")
             .Attr("activation", "silu")
             .Attr("epsilon", 1e-5),
         GatedRMSNorm);
  Define(registry,
         FloatSchema("GatedAdd", "X + Y * gate.", "X", "output")
             .Input("Y", "T")
             .Input("gate", "T")
             .Input("gate_weight", "T", kOptional),
         GatedAdd);
}

[[maybe_unused]] const bool kAdded = AddBuiltInOps(DefineRecurrences) && AddBuiltInOps(DefineGates);

}  // namespace
}  // namespace sard::ops
