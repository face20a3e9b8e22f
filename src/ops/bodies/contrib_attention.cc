// ONNX Runtime's kinds of attention, in terms of the standard Attention and RotaryEmbedding.
#include <cmath>

#include "base/arithmetic.h"
#include "ops/bodies/contrib_body.h"
#include "ops/group_query_attention.h"

namespace sard::ops {
namespace {

Term SwapMiddle(Emitter& e, const Term& x) { return e.Transpose(x, {0, 2, 1, 3}); }

// [batch, length, heads * size] to [batch, heads, length, size], and back.
Term HeadsFirst(Emitter& e, const Term& x, int64_t heads) {
  return SwapMiddle(e, e.Reshape(x, {0, 0, heads, -1}));
}
Term HeadsLast(Emitter& e, const Term& x) { return e.Reshape(SwapMiddle(e, x), {0, 0, -1}); }

// Part of the last axis.
Term Columns(Emitter& e, const Term& x, const Term& start, const Term& end) {
  return e.Op("Slice", {x, start, end, e.Ints({-1})});
}

// Cuts the last axis into the query's, the key's and the value's share.
Terms SplitThree(Emitter& e, const Term& x, const Term& sizes) {
  Terms parts = e.Add(Node("Split", {}, {}, {{"axis", -1}}), {x, sizes}, 3);
  for (Term& part : parts) part.type = ValueType(x.type.element_type());
  return parts;
}

// Where a mask lets a query see a key, as [batch, 1, queries or 1, keys].
Term Visible(Emitter& e, const Term& mask, const Term& batch, const Term& keys) {
  if (mask.rank() == 2) return e.Unsqueeze(mask, {1, 2}) > 0;
  if (mask.rank() == 3) return e.Unsqueeze(mask, {1}) > 0;
  if (mask.rank() != 1) {
    Fail<UnsupportedError>("the mask is {}. Give it 1, 2 or 3 axes.", mask.type);
  }
  // Each sample's end, and then perhaps each one's start. Any other length fails to reshape.
  const auto per_sample = [&](const Term& x) {
    return e.Cast(e.ReshapeExactly(x, e.Concat({batch, e.Ints({1, 1, 1})})), kInt64);
  };
  const Term places = e.Iota(keys);
  if (mask.dim(0) == e.Input(0).dim(0)) return places < per_sample(mask);
  const Term missing = e.Op("Max", {batch * 2 - e.Size(mask, 0), e.Ints({0})});
  const Term starts =
      e.Op("Pad", {Columns(e, mask, batch, e.Ints({INT64_MAX})), e.Concat({e.Ints({0}), missing})});
  return e.Test("And", {places < per_sample(Columns(e, mask, e.Ints({0}), batch)),
                        e.Test("Not", {places < per_sample(starts)})});
}

// What Attention, QAttention and MultiHeadAttention come to, once they have their three operands.
struct Operands {
  Terms qkv;
  Term length = {};  // Of the new keys. It is needed only with a mask.
  Term mask = {};
  Term bias = {};
  Term past_key = {};
  Term past_value = {};
  bool wants_present = false;
};

// Gives the output, and the present key and value if they are wanted.
Terms Attend(Emitter& e, const Operands& in, const Term& like) {
  Term bias = in.bias;
  if (in.mask) {
    const Term keys = in.past_key ? in.length + e.Size(in.past_key, 2) : in.length;
    const Term visible = Visible(e, in.mask, e.Size(e.Input(0), 0), keys);
    const Term hidden = e.Like(e.node().Float("mask_filter_value", -10000), like);
    bias = PlusIfGiven(e.Where(visible, e.Like(0, like), hidden), bias);
    // ONNX Runtime's standard Attention does not broadcast a mask over the queries.
    if (!in.bias) bias = e.Op("Expand", {bias, e.Concat({e.Size(e.Input(0), 1), e.Ints({1})})});
  }
  const int64_t heads = PositiveInt(e.node(), "num_heads");
  Node node("Attention", {}, {}, {{"q_num_heads", heads}, {"kv_num_heads", heads}});
  if (e.node().Int("unidirectional") != 0) node.SetAttribute({"is_causal", 1});
  if (const auto scale = ContribScale(e.node())) node.SetAttribute({"scale", *scale});
  return e.Add(std::move(node), {in.qkv[0], in.qkv[1], in.qkv[2], bias, in.past_key, in.past_value},
               in.wants_present || in.past_key ? 3 : 1);
}

Term MultiHeadAttention(Emitter& e) {
  enum { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  RefuseFeatures(e.node(), {"past_sequence_length", "cache_indirection", "qk"});
  CheckPaired(e.node(), kPastKey, kPastValue);
  const Term query = e.Input(kQuery), key = e.Input(kKey), value = e.Input(kValue);
  if (value && !key) Fail<ModelError>("it has a value but no key. Give both.");
  // A packed input is [batch, length, heads, parts, size].
  const auto part = [&](const Term& packed, int64_t index) {
    return e.Reshape(e.Gather(packed, e.Int(index), 3), {0, 0, -1});
  };
  Terms qkv = !key     ? Terms{part(query, 0), part(query, 1), part(query, 2)}
              : !value ? Terms{query, part(key, 0), part(key, 1)}
                       : Terms{query, key, value};
  // A key that has been split into heads comes from a cache, and has had its bias.
  const bool is_cached = value && key.rank() == 4;
  if (const Term bias = e.Input(kBias)) {
    const Term width = e.Size(qkv[0], 2);
    const Terms shares = SplitThree(e, bias, e.Concat({width, width, e.Size(bias, 0) - width * 2}));
    for (size_t i = 0; i < (is_cached ? 1 : 3); ++i) qkv[i] = qkv[i] + shares[i];
  }
  const Term source = key ? key : query;
  const int axis = is_cached ? 2 : 1;
  if (e.node().Int("unidirectional") != 0 && SurelyDifferent(source.dim(axis), query.dim(1))) {
    Fail<UnsupportedError>(
        "it is unidirectional, with {} queries and {} new keys. Make them equal.", query.dim(1),
        source.dim(axis));
  }
  if (is_cached) qkv[0] = HeadsFirst(e, qkv[0], PositiveInt(e.node(), "num_heads"));
  const Terms results = Attend(e,
                               {.qkv = qkv,
                                .length = e.Input(kMask) ? e.Size(source, axis) : Term(),
                                .mask = e.Input(kMask),
                                .bias = e.Input(kScoreBias),
                                .past_key = e.Input(kPastKey),
                                .past_value = e.Input(kPastValue),
                                .wants_present = e.HasOutput(1) || e.HasOutput(2)},
                               query);
  for (size_t i = 1; i < results.size(); ++i) e.SetOutput(i, results[i]);
  return is_cached ? HeadsLast(e, results[0]) : results[0];
}

// Self-attention on the projected input. The past and the present stack the key on the value.
Term AttendToSelf(Emitter& e, const Term& projected, const Term& mask, const Term& past,
                  const Term& bias) {
  RefuseFeatures(e.node(), {"do_rotary", "past_present_share_buffer", "past_sequence_length"});
  const IntList given = e.node().Ints("qkv_hidden_sizes");
  const auto equal_sizes = [&] {
    const Term width = e.Size(e.Input(1), 1) / 3;
    return e.Concat({width, width, width});
  };
  const Terms results =
      Attend(e,
             {.qkv = SplitThree(e, projected, given.empty() ? equal_sizes() : e.Ints(given)),
              .length = mask ? e.Size(e.Input(0), 1) : Term(),
              .mask = mask,
              .bias = bias,
              .past_key = past ? e.Gather(past, e.Int(0)) : Term(),
              .past_value = past ? e.Gather(past, e.Int(1)) : Term(),
              .wants_present = e.HasOutput(1)},
             projected);
  if (e.HasOutput(1)) {
    e.SetOutput(1, e.Concat({e.Unsqueeze(results[1], {0}), e.Unsqueeze(results[2], {0})}));
  }
  return results[0];
}

Term Attention(Emitter& e) {
  const Term projected = PlusIfGiven(e.Op("MatMul", {e.Input(0), e.Input(1)}), e.Input(2));
  return AttendToSelf(e, projected, e.Input(3), e.Input(4), e.Input(5));
}

Term QAttention(Emitter& e) {
  const Terms operands = {e.Input(0), e.Input(1), e.Input(6), e.Input(7)};
  const Term projected = ScaledProduct(e, operands, e.Input(3), e.Input(4)) + e.Input(2);
  return AttendToSelf(e, projected, e.Input(5), e.Input(8), {});
}

Term RotaryEmbedding(Emitter& e) {
  RefuseFeatures(e.node(), {"is_packed_batching"});
  if (const float scale = e.node().Float("scale", 1); scale != 1) {
    Fail<UnsupportedError>("scale is {}. Multiply the caches by it, and leave it out.", scale);
  }
  const Term x = e.Input(0), cosines = e.Input(2);
  const bool is_packed = x.rank() == 3;
  Term positions = e.Input(1);
  if (positions.rank() < 2) {  // It is the first position of all samples.
    const Term length = e.Size(x, is_packed ? 1 : 2);
    positions = e.Reshape(positions, {1}) + e.Iota(length);
    positions = e.Op("Expand", {positions, e.Concat({e.Size(x, 0), length})});
  }
  std::vector<Attribute> attributes = Forward(e, {"interleaved", "rotary_embedding_dim"});
  const auto turn = [&](const Term& heads) {
    return e.Op("RotaryEmbedding", {heads, cosines, e.Input(3), positions}, std::move(attributes));
  };
  if (!is_packed) return turn(x);
  // Without a count, the heads are as wide as the caches turn.
  const Dim heads = e.node().Int("num_heads", 0) != 0 ? Dim(e.node().Int("num_heads"))
                                                      : FloorDiv(x.dim(2), 2 * cosines.dim(1));
  if (heads.is_number()) {
    attributes.emplace_back("num_heads", heads.number());
    return turn(x);
  }
  const Term shape = e.Concat({e.Ints({0, 0, -1}), e.Size(cosines, 1) * 2});
  const Term turned = turn(SwapMiddle(e, e.Op("Reshape", {x, shape})));
  return e.ReshapeExactly(SwapMiddle(e, turned), e.Shape(x));
}

// GroupQueryAttention has kernels of its own, so this body serves only to rewrite files.
class GroupQueryBody {
 public:
  using Op = GroupQueryAttention;

  explicit GroupQueryBody(Emitter& e)
      : e_(e),
        op_(Op::Parse(e.node())),
        query_(e.Input(Op::kQuery)),
        length_(e.Size(query_, 1)),
        total_(e.Reshape(e.Cast(e.Input(Op::kTotalLength), kInt64), {1})),
        is_first_(e.Test("Equal", {length_, total_})),
        last_(e.Reshape(e.Cast(e.Input(Op::kLastPositions), kInt64), {-1, 1, 1, 1})),
        past_(e.Where(is_first_, e.Int(0), last_ + 1 - length_)),
        places_(past_ + e.Unsqueeze(e.Iota(length_), {1})) {}

  Term Emit() {
    Terms qkv = {query_, e_.Input(Op::kKey), e_.Input(Op::kValue)};
    if (!qkv[1]) {
      const Term heads = e_.Ints({op_.query_heads, op_.key_heads, op_.key_heads});
      const Term size = e_.Size(query_, 2) / e_.Reduce("ReduceSum", heads, {});
      qkv = SplitThree(e_, query_, heads * size);
    }
    for (size_t i = 0; i < 3; ++i) {
      qkv[i] = HeadsFirst(e_, qkv[i], i == 0 ? op_.query_heads : op_.key_heads);
      if (op_.rotary && i < 2) qkv[i] = Turned(qkv[i]);
      if (i == 0) continue;
      const Term cache = Appended(e_.Input(Op::kPastKey + i - 1), qkv[i]);
      e_.SetOutput(i, cache);
      qkv[i] = e_.Op("Slice", {cache, e_.Ints({0}), total_, e_.Ints({2})});
    }
    Term bias = Bias();
    if (op_.smooth || e_.Input(Op::kSinks)) AddSink(qkv, bias);
    Node node("Attention", {}, {}, Forward(e_, {"softcap"}));
    if (op_.scale) node.SetAttribute({"scale", *op_.scale});
    return HeadsLast(e_, e_.Add(std::move(node), {qkv[0], qkv[1], qkv[2], bias}, 1)[0]);
  }

 private:
  Term Turned(const Term& x) {
    Term positions = e_.Squeeze(places_, {1, 3});
    if (const Term given = e_.Input(Op::kPositions)) {
      const Term first = e_.Gather(e_.Reshape(given, {-1}), e_.Int(0));
      positions = e_.Where(is_first_, positions + first, given);
    }
    const Term cosines = e_.Input(Op::kCosines);
    return e_.Op("RotaryEmbedding", {x, cosines, e_.Input(Op::kSines), positions},
                 {{"interleaved", int{op_.interleaved}},
                  {"rotary_embedding_dim", CheckedMul(cosines.size(1), 2)}});
  }

  Term Appended(const Term& past, const Term& fresh) {
    Term cache = e_.Slice(fresh, 2, 0, 0);
    Term missing = total_;
    if (past) {
      const Term capacity = e_.Size(past, 2);
      cache = e_.Where(e_.Unsqueeze(e_.Iota(capacity), {1}) < past_, past, e_.Like(0, past));
      missing = e_.Op("Max", {total_, capacity}) - capacity;
    }
    cache = e_.Op("Pad", {cache, e_.Concat({e_.Ints(IntList(6)), missing, e_.Ints({0})})});
    return e_.Op("ScatterElements", {cache, e_.Op("Expand", {places_, e_.Shape(fresh)}), fresh},
                 {{"axis", 2}});
  }

  // Padding sees what the last token sees, as a query that sees nothing gives NaN.
  Term Bias() {
    const Term keys = e_.Iota(total_);
    const Term own =
        op_.causal ? e_.Op("Min", {places_, last_}) : e_.Op("Expand", {last_, e_.Shape(places_)});
    Term hidden = own < keys;
    if (op_.window > 0) {
      hidden = e_.Test("Or", {hidden, keys < own - e_.Int(op_.window - 1)});
    }
    const Term bias = e_.Where(hidden, e_.Like(-INFINITY, query_), e_.Like(0, query_));
    const Term given = e_.Input(Op::kBias);
    return given ? bias + Columns(e_, given, e_.Ints({0}), total_) : bias;
  }

  // A key of zeros scores 0, so the bias alone weighs it.
  void AddSink(Terms& qkv, Term& bias) {
    const Term one_more = e_.Ints({0, 0, 0, 0, 0, 0, 1, 0});
    for (const size_t i : {1, 2}) qkv[i] = e_.Op("Pad", {qkv[i], one_more});
    bias = e_.Op("Pad", {bias, e_.Ints({0, 0, 0, 0, 0, 0, 0, 1})});
    const Term sinks = e_.Input(Op::kSinks);
    if (!sinks) return;
    const Term is_sink = e_.Test("Equal", {e_.Iota(total_ + 1), total_});
    bias = e_.Where(is_sink, e_.Unsqueeze(sinks, {1, 2}), bias);
  }

  Emitter& e_;
  Op op_;
  Term query_;
  Term length_;
  Term total_;
  Term is_first_;
  Term last_;  // These two are [batch, 1, 1, 1].
  Term past_;
  Term places_;  // Of the new tokens in the cache, as [batch, 1, length, 1].
};

Schema AttentionSchema(std::string_view name, std::string_view doc) {
  return ContribSchema(name, doc)
      .Output("output", "T")
      .Allow("T", kContribFloats)
      .Allow("M", kInt32)
      .Attr("mask_filter_value", AttrType::kFloat)
      .RequiredAttr("num_heads", AttrType::kInt)
      .Attr("scale", AttrType::kFloat)
      .Attr("unidirectional", 0);
}

void DefineAttention(Registry& registry) {
  Define(registry,
         AttentionSchema("MultiHeadAttention", "Attention with biases and a padding mask.")
             .Input("query", "T")
             .Input("key", "T", kOptional)
             .Input("value", "T", kOptional)
             .Input("bias", "T", kOptional)
             .Input("key_padding_mask", "M", kOptional)
             .Input("attention_bias", "T", kOptional)
             .Input("past_key", "T", kOptional)
             .Input("past_value", "T", kOptional)
             .Input("past_sequence_length", "M", kOptional)
             .Input("cache_indirection", "M", kOptional)
             .Output("present_key", "T", kOptional)
             .Output("present_value", "T", kOptional)
             .Output("qk", "T", kOptional),
         MultiHeadAttention);
  const auto on_self = [](std::string_view name, std::string_view doc) {
    return AttentionSchema(name, doc)
        .Output("present", "T", kOptional)
        .Attr("do_rotary", AttrType::kInt)
        .Attr("past_present_share_buffer", AttrType::kInt);
  };
  Define(registry,
         on_self("Attention", "Self-attention, with the projection of its input.")
             .Input("input", "T")
             .Input("weights", "T")
             .Input("bias", "T", kOptional)
             .Input("mask_index", "M", kOptional)
             .Input("past", "T", kOptional)
             .Input("attention_bias", "T", kOptional)
             .Input("past_sequence_length", "M", kOptional)
             .Attr("qkv_hidden_sizes", AttrType::kInts)
             .Attr("rotary_embedding_dim", AttrType::kInt),
         Attention);
  Define(registry,
         on_self("QAttention", "Self-attention, with a quantized projection of its input.")
             .Input("input", "T1")
             .Input("weight", "T2")
             .Input("bias", "T")
             .Input("input_scale", "T")
             .Input("weight_scale", "T")
             .Input("mask_index", "M", kOptional)
             .Input("input_zero_point", "T1", kOptional)
             .Input("weight_zero_point", "T2", kOptional)
             .Input("past", "T", kOptional)
             .Allow("T1", kByteTypes)
             .Allow("T2", kByteTypes),
         QAttention);
  Define(registry,
         ContribSchema("RotaryEmbedding", "The standard operator, or positions from an offset.")
             .Input("input", "T")
             .Input("position_ids", "tensor(int64)")
             .Input("cos_cache", "T")
             .Input("sin_cache", "T")
             .Output("output", "T")
             .Allow("T", kContribFloats)
             .Attr("interleaved", AttrType::kInt)
             .Attr("is_packed_batching", AttrType::kInt)
             .Attr("num_heads", AttrType::kInt)
             .Attr("rotary_embedding_dim", AttrType::kInt)
             .Attr("scale", AttrType::kFloat),
         RotaryEmbedding);
}

[[maybe_unused]] const bool kAdded =
    AddBuiltInOps(DefineAttention) &&
    AddBodies({{"GroupQueryAttention", 23, [](Emitter& e) { return GroupQueryBody(e).Emit(); },
                kContribDomain}});

}  // namespace
}  // namespace sard::ops
