// The gated activations. They run as their bodies, which the back ends fuse.
#include "ops/bodies/numerics.h"
#include "ops/built_in.h"
#include "ops/checks.h"

namespace sard::ops {
namespace {

void InferGate(const OpNode& node, ShapeContext& ctx) {
  node.Choice("approximate", {"none", "tanh"});
  if (ctx.HasRank(0)) CheckDims(ctx, 1, ctx.Input(0).dims());
  ctx.CopyDims(ctx.HasRank(0) ? 0 : 1, 0);
}

Term SwiGlu(Emitter& e) {
  return e.Op("Swish", {e.Input(0)}, {{"alpha", e.node().Float("alpha")}}) * e.Input(1);
}

Term GeGlu(Emitter& e) {
  const Term gate =
      e.Op("Gelu", {Widened(e, e.Input(0))}, {{"approximate", e.node().String("approximate")}});
  return e.CastLike(gate * Widened(e, e.Input(1)), e.Input(0));
}

void DefineGates(Registry& registry) {
  const auto define = [&](Schema schema, Term (*formula)(Emitter&)) {
    schema.Input("A", "T", kDiff)
        .Input("B", "T", kDiff)
        .Output("Y", "T", kDiff)
        .Allow("T", kAllFloats)
        .Infer(InferGate)
        .Body(BodyOf(formula), Since(schema.versions()[0]));
    registry.Register(schema);
  };
  define(Schema("SwiGLU", {28}, "Swish(A) * B.").Attr("alpha", 1.0), SwiGlu);
  define(Schema("GeGLU", {29}, "Gelu(A) * B.").Attr("approximate", "none"), GeGlu);
}

[[maybe_unused]] const bool kAdded = AddBuiltInOps(DefineGates);

}  // namespace
}  // namespace sard::ops
