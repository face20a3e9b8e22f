// ONNX Runtime's kinds of attention, in terms of the standard Attention and RotaryEmbedding.
#include <algorithm>

#include "base/arithmetic.h"
#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

// [batch, length, heads * size] to [batch, heads, length, size].
Term HeadsFirst(Emitter& e, const Term& x, int64_t heads) {
  return SwapMiddle(e, e.Reshape(x, {0, 0, heads, -1}));
}

// Where a mask lets a query see a key, as [batch, 1, queries or 1, keys].
Term Visible(Emitter& e, const Term& mask, const Term& batch, const Term& keys) {
  const Term places = e.Iota(keys);
  if (mask.rank() == 2 || mask.rank() == 3) {
    // A mask of one column hides nothing, whatever it holds. Any other must be as wide as the keys,
    // or it fails to broadcast.
    const Term is_column = e.Cast(e.Test("Equal", {e.Size(mask, -1), e.Ints({1})}), kInt64);
    const Term kept = e.Unsqueeze(mask, Sequence(1, 5 - mask.rank())) > 0;
    return e.Test("Or", {kept, places < is_column * keys});
  }
  if (mask.rank() != 1) {
    Fail<UnsupportedError>("the mask is {}. Give it 1, 2 or 3 axes.", mask.type);
  }
  // Each sample's end, and then perhaps each one's start. Any other length fails to reshape.
  const auto per_sample = [&](const Term& x) {
    return e.Cast(e.ReshapeExactly(x, e.Concat({batch, e.Ints({1, 1, 1})})), kInt64);
  };
  if (mask.dim(0) == e.Input(0).dim(0)) return places < per_sample(mask);
  const Term missing = e.Op("Max", {batch * 2 - e.Size(mask, 0), e.Ints({0})});
  const Term starts =
      e.Op("Pad", {Span(e, mask, 0, batch, e.Ints({INT64_MAX})), e.Concat({e.Ints({0}), missing})});
  return e.Test("And", {places < per_sample(Span(e, mask, 0, e.Ints({0}), batch)),
                        e.Test("Not", {places < per_sample(starts)})});
}

// What Attention, QAttention and MultiHeadAttention come to, once they have their three operands.
struct Operands {
  Terms qkv;
  Term source;  // The input that the new keys come from, and its axis that counts them.
  int axis = 1;
  Term mask = {};
  Term bias = {};
  Term past_key = {};
  Term past_value = {};
  bool wants_present = false;
};

// Gives the output, and the present key and value if they are wanted.
Terms Attend(Emitter& e, const Operands& in, const Term& like) {
  Term bias = in.bias;
  const auto count_keys = [&] {
    const Term fresh = e.Size(in.source, in.axis);
    return in.past_key ? fresh + e.Size(in.past_key, 2) : fresh;
  };
  // The standard operator would hide the keys that a short bias leaves out.
  if (bias) {
    const Dim keys = in.source.dim(in.axis) + (in.past_key ? in.past_key.dim(2) : Dim(0));
    bias = Expect(e, bias, -1, keys, count_keys());
  }
  if (in.mask) {
    const Term visible = Visible(e, in.mask, e.Size(e.Input(0), 0), count_keys());
    const Term hidden = e.Like(e.node().Float("mask_filter_value", -10000), like);
    bias = PlusIfGiven(e.Where(visible, e.Like(0, like), hidden), bias);
    // ONNX Runtime's standard Attention does not broadcast a mask over the queries.
    if (!in.bias) bias = e.Op("Expand", {bias, e.Concat({e.Size(e.Input(0), 1), e.Ints({1})})});
  }
  const int64_t heads = PositiveInt(e.node(), "num_heads");
  Node node("Attention", {}, {}, {{"q_num_heads", heads}, {"kv_num_heads", heads}});
  if (e.node().Int("unidirectional") == 1) node.SetAttribute({"is_causal", 1});
  if (const auto scale = ContribScale(e.node())) node.SetAttribute({"scale", *scale});
  return e.Add(std::move(node), {in.qkv[0], in.qkv[1], in.qkv[2], bias, in.past_key, in.past_value},
               in.wants_present || in.past_key ? 3 : 1);
}

Term MultiHeadAttention(Emitter& e) {
  enum { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  RefuseFeatures(e.node(), {"past_sequence_length", "cache_indirection", "qk"});
  CheckPaired(e.node(), kPastKey, kPastValue);
  // ONNX Runtime joins the past to the new keys only in those outputs, and misreads it without
  // them.
  if (e.Input(kPastKey) && !(e.HasOutput(1) && e.HasOutput(2))) {
    Fail<ModelError>(
        "it has a past, but not both present_key and present_value. Add those outputs.");
  }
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
  if (e.node().Int("unidirectional") == 1 && key) {
    if (SurelyDifferent(key.dim(axis), query.dim(1))) {
      Fail<UnsupportedError>(
          "it is unidirectional, with {} queries and {} new keys. Make them equal.", query.dim(1),
          key.dim(axis));
    }
    qkv[0].type = query.type;
    qkv[0] = Expect(e, qkv[0], 1, key.dim(axis), e.Size(key, axis));
  }
  if (is_cached) qkv[0] = HeadsFirst(e, qkv[0], PositiveInt(e.node(), "num_heads"));
  const Terms results = Attend(e,
                               {.qkv = qkv,
                                .source = source,
                                .axis = axis,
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
              .source = e.Input(0),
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

// Only the value 1 asks for interleaved pairs.
std::vector<Attribute> RotaryAttributes(const Emitter& e) {
  std::vector<Attribute> attributes = Forward(e, {"rotary_embedding_dim"});
  if (e.node().Int("interleaved", 0) == 1) attributes.emplace_back("interleaved", 1);
  return attributes;
}

Term RotaryEmbedding(Emitter& e) {
  RefuseFeatures(e.node(), {"is_packed_batching"});
  if (const float scale = e.node().Float("scale", 1); scale != 1) {
    Fail<UnsupportedError>("scale is {}. Multiply the caches by it, and leave it out.", scale);
  }
  const Term x = e.Input(0), cosines = e.Input(2);
  const bool is_packed = x.rank() == 3;
  Term positions = e.Input(1);
  const Term length = e.Size(x, is_packed ? 1 : 2);
  if (positions.rank() < 2) {  // It is the first position of all samples.
    positions = e.Reshape(positions, {1}) + e.Iota(length);
    positions = e.Op("Expand", {positions, e.Concat({e.Size(x, 0), length})});
  } else {
    positions = Expect(e, positions, 1, x.dim(is_packed ? 1 : 2), length);
  }
  std::vector<Attribute> attributes = RotaryAttributes(e);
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

// Each pair of a head takes its angle from one of a token's three positions: time, height, width.
Term MRotaryEmbedding(Emitter& e) {
  RefuseFeatures(e.node(), {"is_packed_batching"});
  const IntList sections = e.node().Ints("mrope_section");
  if (sections.size() != 3 || *std::min_element(sections.begin(), sections.end()) < 0) {
    Fail<ModelError>("mrope_section is {}. Give three counts of 0 or more.", sections);
  }
  const int64_t layout = e.node().Int("mrope_layout", 0);
  if (layout != 0 && layout != 1) Fail<ModelError>("mrope_layout is {}. Use 0 or 1.", layout);
  CheckRank(e.Input(1), 3);
  const int64_t pairs = CheckedAdd(CheckedAdd(sections[0], sections[1]), sections[2]);
  const Term places = e.Iota(e.Size(e.Input(2), -1));
  const auto is_from = [&](int stream) {
    if (layout == 0) return e.Int(sections[0] + (stream - 1) * sections[1] - 1) < places;
    return e.Test("And", {e.Test("Equal", {e.Op("Mod", {places, e.Int(3)}), e.Int(stream)}),
                          places / 3 < e.Int(sections[stream])});
  };
  const Term from_height = is_from(1), from_width = is_from(2);
  const Term positions = Expect(e, e.Input(1), 0, 3, e.Ints({3}));
  const float scale = e.node().Float("scale", 1);
  const auto angles = [&](const Term& cache) {
    const Term table = Expect(e, cache, -1, pairs, e.Ints({pairs}));
    Terms rows;
    for (const int stream : {0, 1, 2}) {
      rows.push_back(e.Gather(table, e.Gather(positions, e.Int(stream))));
    }
    const Term chosen = e.Where(from_width, rows[2], e.Where(from_height, rows[1], rows[0]));
    return scale == 1 ? chosen : chosen * scale;
  };
  std::vector<Attribute> attributes = RotaryAttributes(e);
  if (e.Input(0).rank() == 3) attributes.emplace_back("num_heads", e.node().Int("num_heads", 0));
  return e.Op("RotaryEmbedding", {e.Input(0), angles(e.Input(2)), angles(e.Input(3))},
              std::move(attributes));
}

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
  const auto rotary = [](std::string_view name, std::string_view doc) {
    return ContribSchema(name, doc)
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
        .Attr("scale", AttrType::kFloat);
  };
  Define(registry, rotary("RotaryEmbedding", "The standard operator, or positions from an offset."),
         RotaryEmbedding);
  Define(registry,
         rotary("MRotaryEmbedding", "RotaryEmbedding with positions in time, height and width.")
             .Attr("mrope_layout", AttrType::kInt)
             .RequiredAttr("mrope_section", AttrType::kInts),
         MRotaryEmbedding);
}

[[maybe_unused]] const bool kAdded = AddBuiltInOps(DefineAttention);

}  // namespace
}  // namespace sard::ops
