// MoE and QMoE have kernels of their own, so this body serves only to rewrite files. It scans the
// experts that some token chose, and gives each only its own tokens.
#include "ops/mixture_of_experts.h"

#include <cmath>

#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

using Op = MixtureOfExperts;

// The experts of each token and their weights, both as [tokens, k].
Terms Route(Emitter& e, const Op& op) {
  const Term scores = e.Cast(e.Input(Op::kScores), kFloat32);
  // TopK prefers the earlier of equal scores, and the operator the later.
  const Terms best =
      e.Add(Node("TopK", {}, {}), {e.Slice(scores, 1, -1, INT64_MIN, -1), e.Ints({op.k})}, 2);
  const Term experts = e.Size(scores, 1) - 1 - best[1];
  const auto chosen = [&](const Term& x) {
    return e.Op("GatherElements", {x, experts}, {{"axis", 1}});
  };
  if (const Term mixing = e.Input(Op::kMixingWeights)) {
    const Term weights = chosen(e.Cast(mixing, kFloat32));
    if (!op.normalizes) return {experts, weights};
    const Term total = e.Reduce("ReduceSum", weights, {1}), zero = e.Like(0, weights);
    return {experts, e.Where(e.Test("Equal", {total, zero}), zero, weights / total)};
  }
  return {experts,
          op.normalizes ? e.Op("Softmax", {chosen(scores)}) : chosen(e.Op("Softmax", {scores}))};
}

Term Weights(Emitter& e, const Op& op, const Op::Layer& layer, const Term& expert) {
  const auto own = [&](int input) { return e.Gather(e.Input(input), expert); };
  if (layer.bits == 0) return e.Cast(own(layer.weights), kFloat32);
  const Term codes = Unpacked(e, own(layer.weights), 2, layer.bits);
  const auto spread = [&](const Term& x) {
    if (op.block_size != 0) return e.Gather(x, e.Iota(e.Size(codes, 1)) / e.Int(op.block_size), 1);
    return Span(e, e.Reshape(x, {-1, 1}), 0, e.Ints({0}), e.Size(codes, 0));
  };
  const Term zeros =
      e.Input(layer.zero_points)
          ? spread(Unpacked(e, own(layer.zero_points), op.block_size != 0 ? 2 : 1, layer.bits))
          : e.Like(1 << (layer.bits - 1), codes);
  return (codes - zeros) * spread(e.Cast(own(layer.scales), kFloat32));
}

Term Apply(Emitter& e, const Op& op, const Op::Layer& layer, const Term& expert, const Term& x) {
  const Term bias = e.Input(layer.bias) ? e.Gather(e.Input(layer.bias), expert) : Term();
  return e.Op("Gemm", {x, Weights(e, op, layer, expert), CastIfGiven(bias, kFloat32)},
              {{"transB", 1}});
}

Term Activated(Emitter& e, const Op& op, Term x) {
  Term gated;
  if (op.is_gated()) {
    const Term half = e.Size(x, 1) / 2, end = e.Ints({INT64_MAX});
    gated = op.interleaved ? e.Slice(x, 1, 1, INT64_MAX, 2) : Span(e, x, 1, half, end);
    x = op.interleaved ? e.Slice(x, 1, 0, INT64_MAX, 2) : Span(e, x, 1, e.Ints({0}), half);
  }
  const auto gelu = [&] { return e.Op("Gelu", {x}, {{"approximate", "tanh"}}); };
  switch (op.activation) {
    case Op::Activation::kRelu: return e.Op("Relu", {x});
    case Op::Activation::kSquaredRelu: return e.Op("Pow", {e.Op("Relu", {x}), e.Like(2, x)});
    case Op::Activation::kSilu: return x * e.Op("Sigmoid", {x});
    case Op::Activation::kIdentity: return x;
    case Op::Activation::kGelu: return gelu();
    case Op::Activation::kGeGlu: return gelu() * gated;
    case Op::Activation::kSwiGlu: break;
  }
  if (op.limit != INFINITY) {
    x = e.Op("Min", {x, e.Like(op.limit, x)});
    gated = e.Op("Clip", {gated, e.Like(-op.limit, x), e.Like(op.limit, x)});
  }
  return x * e.Op("Sigmoid", {x * op.alpha}) * (gated + op.beta);
}

Term Mix(Emitter& e) {
  const Op op = Op::Parse(e.node());
  const Term input = e.Input(Op::kX);
  const Term x = e.Op("Flatten", {e.Cast(input, kFloat32)}, {{"axis", input.rank() - 1}});
  const Terms routes = Route(e, op);
  const auto step = [&](const Terms& in) -> Terms {
    const Term &sums = in[0], &expert = in[1];
    const Term hits = e.Op("NonZero", {e.Test("Equal", {routes[0], expert})});
    const Term tokens = e.Gather(hits, e.Int(0));
    const Term weights = e.Op("GatherND", {routes[1], e.Transpose(hits, {1, 0})});
    const Term inner = Activated(e, op, Apply(e, op, op.layers[0], expert, e.Gather(x, tokens)));
    const Term share = Apply(e, op, op.layers[1], expert, inner) * e.Unsqueeze(weights, {1});
    const Term rows = e.Gather(sums, tokens) + share;
    return {e.Op("ScatterND", {sums, e.Unsqueeze(tokens, {1}), rows})};
  };
  Graph body = e.Subgraph("expert", {ValueType(kFloat32), ValueType(kInt64)}, step);
  const Term sums = e.Op("Scan", {e.Zeros(e.Shape(x), kFloat32), e.Op("Unique", {routes[0]})},
                         {{"body", std::move(body)}, {"num_scan_inputs", 1}});
  return e.CastLike(e.ReshapeExactly(sums, e.Shape(input)), input);
}

[[maybe_unused]] const bool kAdded = AddBodies({{"MoE", kContribBodyOpset, Mix, kContribDomain},
                                                {"QMoE", kContribBodyOpset, Mix, kContribDomain}});

}  // namespace
}  // namespace sard::ops
