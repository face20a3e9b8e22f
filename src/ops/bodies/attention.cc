// Bodies of attention, and of the operators that surround it in language models.
#include "ops/attention.h"

#include <cmath>

#include "base/arithmetic.h"
#include "ops/bodies/attention_mask.h"
#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

const IntList& SwapMiddle() {
  static const IntList kPermutation = {0, 2, 1, 3};
  return kPermutation;
}

int64_t HeadCount(Emitter& e, std::string_view attribute) {
  const int64_t heads = e.node().Int(attribute, 0);
  if (heads <= 0) {
    Fail<ModelError>("{} is {}. Set it to the number of heads.", attribute, heads);
  }
  return heads;
}

// [batch, sequence, heads * size] to [batch, sequence, heads, size].
Term SplitHeads(Emitter& e, const Term& x, int64_t heads) {
  const Dim size = FloorDiv(x.dim(2), heads);
  Term split = e.Reshape(x, {0, 0, heads, size.is_number() ? size.number() : -1});
  split.type.set_dims({x.dim(0), x.dim(1), heads, size});
  return split;
}

// To [batch, heads, sequence, size].
Term HeadsFirst(Emitter& e, const Term& x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  const Term split = SplitHeads(e, x, HeadCount(e, attribute));
  Term moved = e.Transpose(split, SwapMiddle());
  moved.type.set_dims({split.dim(0), split.dim(2), split.dim(1), split.dim(3)});
  return moved;
}

// Repeats each head of a key or value for the query heads that share it.
Term ShareHeads(Emitter& e, const Term& x, const Term& query) {
  if (x.dim(1) == query.dim(1)) return x;
  const Term heads = e.Size(query, 1);
  const Term group = heads / e.Size(x, 1);
  return e.Gather(x, e.Iota(heads) / group, 1);
}

// Each side takes the root of the scale, so that their product does not overflow.
Term Scores(Emitter& e, const Term& query, const Term& key) {
  const bool is_given = e.node().Has("scale");
  const double scale = is_given ? e.node().Float("scale") : 1;
  Term root;
  if (is_given || query.dim(3).is_number()) {
    root = e.Like(is_given ? std::sqrt(std::abs(scale)) : std::pow(query.size(3), -0.25), query);
  } else {
    const Term size = e.Cast(e.Size(query, 3), kFloat64);
    root = e.CastLike(e.Op("Pow", {size, e.Like(-0.25, size)}), query);
  }
  const Term keys = e.Transpose(ShareHeads(e, key, query), {0, 1, 3, 2});
  const Term scores = e.Op("MatMul", {query * root, keys * root});
  return scale < 0 ? e.Op("Neg", {scores}) : scores;
}

Term WithPast(Emitter& e, const Term& past, const Term& x) {
  if (!past) return x;
  Term all = e.Concat({past, x}, 2);
  all.type.set_dims({x.dim(0), x.dim(1), past.dim(2) + x.dim(2), x.dim(3)});
  return all;
}

Term AttentionBody(Emitter& e) {
  const Attention op = Attention::Parse(e.node());
  const Term given = HeadsFirst(e, e.Input(0), "q_num_heads"), query = Widened(e, given);
  const Term key = WithPast(e, e.Input(4), HeadsFirst(e, e.Input(1), "kv_num_heads"));
  const Term value = WithPast(e, e.Input(5), HeadsFirst(e, e.Input(2), "kv_num_heads"));
  e.SetOutput(1, key);
  e.SetOutput(2, value);

  using enum Attention::Stage;
  const auto shows = [&](Attention::Stage stage) {
    return e.HasOutput(3) && op.scores_stage == stage;
  };
  const auto reach = [&](Attention::Stage stage, const Term& x) {
    if (shows(stage)) e.SetOutput(3, e.CastLike(x, given));
    return x;
  };
  const AttentionMask mask(e, query, key);
  Term scores = reach(kProduct, Scores(e, query, Widened(e, key)));
  scores =
      reach(kCapped, op.softcap > 0 ? e.Op("Tanh", {scores / op.softcap}) * op.softcap : scores);
  scores = reach(kMasked, mask.Apply(scores));
  if (op.precision == kFloat64 || op.RoundsSoftmax(given.element_type())) {
    scores = e.Cast(scores, op.precision);
  }
  const Term weights = e.CastLike(e.Op("Softmax", {scores}), query);
  if (shows(kProbabilities)) reach(kProbabilities, mask.Blank(weights));

  const Term values = e.CastLike(ShareHeads(e, value, query), query);
  const Term y = e.CastLike(mask.Mix(weights, values), given);
  return e.Input(0).rank() == 4 ? y : e.Reshape(e.Transpose(y, SwapMiddle()), {0, 0, -1});
}

Term FlexAttentionBody(Emitter& e) {
  const Term query = e.Input(0);
  ElementType type = e.node().Type("softmax_precision");
  if (type == kUndefined) type = query.element_type() == kFloat64 ? kFloat64 : kFloat32;
  const auto modify = [&](std::string_view name, const Term& x) {
    return e.node().Has(name) ? e.Embed(e.node().GraphAttr(name), {x})[0] : x;
  };
  const Term scores =
      modify("score_mod", e.Cast(Scores(e, Widened(e, query), Widened(e, e.Input(1))), type));
  const Term weights = modify("prob_mod", e.Op("Softmax", {scores}, {{"axis", -1}}));
  const Term value = e.Cast(ShareHeads(e, e.Input(2), query), type);
  return e.CastLike(e.Op("MatMul", {weights, value}), query);
}

// Scan, Conv and a Reshape with -1 need a token. So an empty axis of `x`, which stands for that of
// input 0, gets one of zeros, and its result is dropped.
Term WithSpareToken(Emitter& e, const Term& x, int axis) {
  if (e.Input(0).dim(axis).LowerBound() > 0) return x;
  const Term count = e.Cast(e.Size(e.Input(0), axis) < 1, kInt64);
  return e.Op("Pad", {x, e.Concat({e.Ints({0}), count}), {}, e.Ints({axis})});
}

Term WithoutSpareToken(Emitter& e, const Term& y, int axis) {
  if (e.Input(0).dim(axis).LowerBound() > 0) return y;
  return e.Op("Slice", {y, e.Ints({0}), e.Size(e.Input(0), axis), e.Ints({axis})});
}

Term LinearAttentionBody(Emitter& e) {
  const LinearAttention op = LinearAttention::Parse(e.node());
  const int64_t heads = op.value_heads;
  const ElementType type = e.Input(0).element_type() == kFloat64 ? kFloat64 : kFloat32;
  // Each is [sequence, batch, heads, rows, columns], so that a step is made of matrices.
  const auto steps = [&](const Term& x, int64_t count, int64_t rows, int64_t columns) {
    const Term tokens = WithSpareToken(e, e.Cast(x, type), 1);
    return e.Transpose(e.Reshape(tokens, {0, 0, count, rows, columns}), {1, 0, 2, 3, 4});
  };
  const auto shared = [&](const Term& x) {
    if (heads == op.key_heads) return x;
    return e.Gather(x, e.Iota(e.Ints({heads})) / e.Int(heads / op.key_heads), 2);
  };
  const Term key_size = e.Size(e.Input(1), 2) / e.Int(op.key_heads);
  const Term past = e.Input(3), decay = e.Input(4), beta = e.Input(5);
  const Term first = past ? e.Cast(past, type)
                          : e.Zeros(e.Concat({e.Size(e.Input(0), 0), e.Ints({heads}), key_size,
                                              e.Size(e.Input(2), 2) / e.Int(heads)}),
                                    type);
  Terms inputs = {first, shared(steps(e.Input(0), op.key_heads, op.query_heads / op.key_heads, -1)),
                  shared(steps(e.Input(1), op.key_heads, 1, -1)), steps(e.Input(2), heads, 1, -1)};
  if (decay) inputs.push_back(e.Op("Exp", {steps(decay, heads, -1, 1)}));
  if (beta) inputs.push_back(steps(beta, -1, 1, 1));

  const auto step = [&](const Terms& in) -> Terms {
    const Term &query = in[1], &key = in[2];
    Term state = decay ? in[0] * in[4] : in[0];
    const Term value = beta ? (in[3] - e.Op("MatMul", {key, state})) * in.back() : in[3];
    state = state + e.Transpose(key, {0, 1, 3, 2}) * value;
    Terms outputs = {state, e.Op("MatMul", {query, state})};
    if (e.HasOutput(2)) outputs.push_back(e.Op("Identity", {state}));
    // ONNX Runtime needs the ranks.
    for (Term& y : outputs)
      y.type.set_dims({Dim::Unknown(), heads, Dim::Unknown(), Dim::Unknown()});
    return outputs;
  };
  Graph body = e.Subgraph("step", std::vector(inputs.size(), ValueType(type)), step);
  const int64_t num_scanned = static_cast<int64_t>(inputs.size()) - 1;
  const Terms results =
      e.Add(Node("Scan", {}, {}, {{"body", std::move(body)}, {"num_scan_inputs", num_scanned}}),
            inputs, e.HasOutput(2) ? 3 : 2);
  if (e.HasOutput(1)) e.SetOutput(1, e.CastLike(results[0], past ? past : e.Input(0)));
  if (e.HasOutput(2)) {
    e.SetOutput(2, e.CastLike(WithoutSpareToken(e, e.Transpose(results[2], {1, 0, 2, 3, 4}), 1),
                              past ? past : e.Input(0)));
  }

  const Term y =
      WithoutSpareToken(e, e.Reshape(e.Transpose(results[1], {1, 0, 2, 3, 4}), {0, 0, -1}), 1);
  const double scale = e.node().Float("scale");
  return e.CastLike(
      scale != 0 ? y * e.Number(scale, type) : y / e.Op("Sqrt", {e.Cast(key_size, type)}),
      e.Input(0));
}

Term RotaryEmbeddingBody(Emitter& e) {
  const bool is_packed = e.Input(0).rank() == 3;
  const Term x = is_packed ? SplitHeads(e, e.Input(0), HeadCount(e, "num_heads")) : e.Input(0);
  const auto angles = [&](const Term& cache) {
    return e.Unsqueeze(e.Input(3) ? e.Gather(cache, e.Input(3)) : cache, {is_packed ? 2 : 1});
  };
  const Term cos = angles(e.Input(1)), sin = angles(e.Input(2));
  const int64_t part = e.node().Int("rotary_embedding_dim");
  const int64_t end = part == 0 ? INT64_MAX : part;
  const bool interleaves = e.node().Int("interleaved") != 0;
  Term real, imaginary;
  if (interleaves) {
    real = e.Slice(x, 3, 0, end, 2);
    imaginary = e.Slice(x, 3, 1, end, 2);
  } else {
    const Term half = e.Size(e.Input(1), -1), axis = e.Ints({3});
    real = e.Op("Slice", {x, e.Ints({0}), half, axis});
    imaginary = e.Op("Slice", {x, half, e.Ints({end}), axis});
  }
  const Terms products = {real * cos, imaginary * sin, real * sin, imaginary * cos};
  Terms parts = {products[0] - products[1], products[2] + products[3]};
  if (interleaves) {
    const Term pairs = e.Concat({e.Unsqueeze(parts[0], {4}), e.Unsqueeze(parts[1], {4})}, 4);
    parts = {e.Reshape(pairs, {0, 0, 0, -1})};
  }
  if (part != 0) parts.push_back(e.Slice(x, 3, part, INT64_MAX));
  const Term y = parts.size() == 1 ? parts[0] : e.Concat(parts, 3);
  return is_packed ? e.Reshape(y, {0, 0, -1}) : y;
}

Term CausalConvWithState(Emitter& e) {
  const Term x = e.Input(0), weight = e.Input(1);
  const int64_t dilation = e.node().Int("dilation", 1);
  const int64_t memory = CheckedMul(weight.size(2) - 1, dilation);
  const Term padded =
      e.Input(3) ? e.Concat({e.Input(3), x}, 2) : e.Op("Pad", {x, e.Ints({0, 0, memory, 0, 0, 0})});
  e.SetOutput(1, e.Slice(padded, 2, -memory, memory == 0 ? 0 : INT64_MAX));
  const Term all = e.Op("Conv", {WithSpareToken(e, padded, 2), weight, e.Input(2)},
                        {{"group", weight.size(0)}, {"dilations", IntList{dilation}}});
  const Term y = WithoutSpareToken(e, all, 2);
  const bool is_plain = e.node().Choice("activation", {"none", "silu", "swish"}) == 0;
  return is_plain ? y : y * e.Op("Sigmoid", {y});
}

Term TensorScatter(Emitter& e) {
  const Term cache = e.Input(0), update = e.Input(1);
  const int axis = cache.Axis(e.node().Int("axis"));
  Term places = e.Unsqueeze(e.Iota(e.Size(update, axis)), Sequence(1, cache.rank() - axis));
  if (e.Input(2)) places = places + e.Unsqueeze(e.Input(2), Sequence(1, cache.rank()));
  if (e.node().Choice("mode", {"linear", "circular"}) == 1) {
    places = e.Op("Mod", {places, e.Size(cache, axis)});
  }
  return e.Op("ScatterElements", {cache, e.Op("Expand", {places, e.Shape(update)}), update},
              {{"axis", axis}});
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"Attention", 23, AttentionBody},
    {"CausalConvWithState", 27, CausalConvWithState},
    {"FlexAttention", 11, FlexAttentionBody, "ai.onnx.preview"},
    {"LinearAttention", 27, LinearAttentionBody},
    {"RotaryEmbedding", 23, RotaryEmbeddingBody},
    {"TensorScatter", 24, TensorScatter},
});

}  // namespace
}  // namespace sard::ops
