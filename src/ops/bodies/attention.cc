// Bodies of attention, and of the operators that surround it in language models.
#include <cmath>

#include "ops/bodies/emitter.h"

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

// Each side takes the root of the scale, so that half precision does not overflow.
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

Term Masked(Emitter& e, Term scores, const Term& query, const Term& key) {
  const auto hide = [&](const Term& visible) {
    return e.Where(visible, e.Like(0, query), e.Like(-INFINITY, query));
  };
  if (const Term mask = e.Input(3)) {
    Term bias = mask.element_type() == kBool ? hide(mask) : e.CastLike(mask, query);
    const bool may_be_short = e.node().version() >= 24 && mask.rank() > 0 &&
                              mask.dim(-1) != key.dim(2) && !mask.dim(-1).Is(1);
    if (may_be_short) {
      const Term length = e.Size(mask, -1);
      // A length of 1 broadcasts.
      const Term missing = (e.Size(key, 2) - length) * e.Cast(length > 1, kInt64);
      const Term pads = e.Concat({e.Ints({0}), missing});
      bias = e.Op("Pad", {bias, pads, e.Like(-INFINITY, query), e.Ints({-1})});
    }
    scores = scores + bias;
  }
  if (e.node().Int("is_causal") != 0) {
    Term ends = e.Unsqueeze(e.Iota(e.Size(query, 2)), {1}) + 1;
    if (e.Input(4)) ends = ends + e.Size(e.Input(4), 2);
    scores = scores + hide(e.Iota(e.Size(key, 2)) < ends);
  }
  if (e.Input(6)) {
    const Term ends = e.Unsqueeze(e.Input(6), {1, 2, 3});
    scores = scores + hide(e.Iota(e.Size(key, 2)) < ends);
  }
  return scores;
}

Term Attention(Emitter& e) {
  const Term query = HeadsFirst(e, e.Input(0), "q_num_heads");
  const Term key = WithPast(e, e.Input(4), HeadsFirst(e, e.Input(1), "kv_num_heads"));
  const Term value = WithPast(e, e.Input(5), HeadsFirst(e, e.Input(2), "kv_num_heads"));
  e.SetOutput(1, key);
  e.SetOutput(2, value);

  const auto stage = [&](int mode, const Term& x) {
    if (e.node().Int("qk_matmul_output_mode") == mode) e.SetOutput(3, x);
    return x;
  };
  Term scores = stage(0, Scores(e, query, key));
  const double cap = e.node().Float("softcap");
  scores = stage(1, cap > 0 ? e.Op("Tanh", {scores / cap}) * cap : scores);
  scores = stage(2, Masked(e, scores, query, key));
  const ElementType precision = e.node().Type("softmax_precision");
  if (precision != kUndefined) scores = e.Cast(scores, precision);
  const Term weights = stage(3, e.CastLike(e.Op("Softmax", {scores}), query));

  const Term y = e.Op("MatMul", {weights, e.CastLike(ShareHeads(e, value, query), query)});
  return e.Input(0).rank() == 4 ? y : e.Reshape(e.Transpose(y, SwapMiddle()), {0, 0, -1});
}

Term FlexAttention(Emitter& e) {
  const Term query = e.Input(0);
  ElementType type = e.node().Type("softmax_precision");
  if (type == kUndefined) type = query.element_type() == kFloat64 ? kFloat64 : kFloat32;
  const auto modify = [&](std::string_view name, const Term& x) {
    return e.node().Has(name) ? e.Embed(e.node().GraphAttr(name), {x})[0] : x;
  };
  const Term scores = modify("score_mod", e.Cast(Scores(e, query, e.Input(1)), type));
  const Term weights = modify("prob_mod", e.Op("Softmax", {scores}, {{"axis", -1}}));
  const Term value = e.Cast(ShareHeads(e, e.Input(2), query), type);
  return e.CastLike(e.Op("MatMul", {weights, value}), query);
}

Term LinearAttention(Emitter& e) {
  const int64_t query_heads = HeadCount(e, "q_num_heads"), heads = HeadCount(e, "kv_num_heads");
  const ElementType type = e.Input(0).element_type() == kFloat64 ? kFloat64 : kFloat32;
  // Each is [sequence, batch, heads, rows, columns], so that a step is made of matrices.
  const auto steps = [&](const Term& x, int64_t count, int64_t rows, int64_t columns) {
    return e.Transpose(e.Reshape(e.Cast(x, type), {0, 0, count, rows, columns}), {1, 0, 2, 3, 4});
  };
  const Term key_size = e.Size(e.Input(1), 2) / e.Int(heads);
  const Term past = e.Input(3), decay = e.Input(4), beta = e.Input(5);
  const Term first = past ? e.Cast(past, type)
                          : e.Zeros(e.Concat({e.Size(e.Input(0), 0), e.Ints({heads}), key_size,
                                              e.Size(e.Input(2), 2) / e.Int(heads)}),
                                    type);
  Terms inputs = {first, steps(e.Input(0), heads, query_heads / heads, -1),
                  steps(e.Input(1), heads, 1, -1), steps(e.Input(2), heads, 1, -1)};
  if (decay) inputs.push_back(e.Op("Exp", {steps(decay, heads, -1, 1)}));
  if (beta) inputs.push_back(steps(beta, -1, 1, 1));

  const auto step = [&](const Terms& in) -> Terms {
    const Term &query = in[1], &key = in[2];
    Term state = decay ? in[0] * in[4] : in[0];
    const Term value = beta ? (in[3] - e.Op("MatMul", {key, state})) * in.back() : in[3];
    state = state + e.Transpose(key, {0, 1, 3, 2}) * value;
    Terms outputs = {state, e.Op("MatMul", {query, state})};
    // ONNX Runtime needs the ranks.
    for (Term& y : outputs)
      y.type.set_dims({Dim::Unknown(), heads, Dim::Unknown(), Dim::Unknown()});
    return outputs;
  };
  Graph body = e.Subgraph("step", std::vector(inputs.size(), ValueType(type)), step);
  const int64_t num_scanned = static_cast<int64_t>(inputs.size()) - 1;
  const Terms results =
      e.Add(Node("Scan", {}, {}, {{"body", std::move(body)}, {"num_scan_inputs", num_scanned}}),
            inputs, 2);
  if (e.HasOutput(1)) e.SetOutput(1, e.CastLike(results[0], past ? past : e.Input(0)));

  const Term y = e.Reshape(e.Transpose(results[1], {1, 0, 2, 3, 4}), {0, 0, -1});
  const double scale = e.node().Float("scale");
  return e.CastLike(
      scale != 0 ? y * e.Number(scale, type) : y / e.Op("Sqrt", {e.Cast(key_size, type)}),
      e.Input(0));
}

Term RotaryEmbedding(Emitter& e) {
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
  const int64_t memory = weight.size(2) - 1;
  const Term padded =
      e.Input(3) ? e.Concat({e.Input(3), x}, 2) : e.Op("Pad", {x, e.Ints({0, 0, memory, 0, 0, 0})});
  e.SetOutput(1, e.Slice(padded, 2, -memory, memory == 0 ? 0 : INT64_MAX));
  const Term y = e.Op("Conv", {padded, weight, e.Input(2)}, {{"group", weight.size(0)}});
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
    {"Attention", 23, Attention},
    {"CausalConvWithState", 27, CausalConvWithState},
    {"FlexAttention", 11, FlexAttention, "ai.onnx.preview"},
    {"LinearAttention", 27, LinearAttention},
    {"RotaryEmbedding", 23, RotaryEmbedding},
    {"TensorScatter", 24, TensorScatter},
});

}  // namespace
}  // namespace sard::ops
