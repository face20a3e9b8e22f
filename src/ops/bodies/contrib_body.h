// Defining one of ONNX Runtime's own operators by standard ones alone. Its body is its shape rule,
// its cost and its kernel, and the tuned back end fuses it as it would any other graph.
#pragma once

#include "ops/bodies/emitter.h"
#include "ops/built_in.h"
#include "ops/contrib.h"

namespace sard::ops {

// The bodies use Attention and RMSNormalization. See FindBodyOpset for models older than those.
inline void Define(Registry& registry, Schema schema, Term (*formula)(Emitter&)) {
  registry.Register(schema.Body(BodyOf(formula), Since(23)));
}

// Those of the named attributes that the node has, or has defaults for.
inline std::vector<Attribute> Forward(const Emitter& e,
                                      std::initializer_list<std::string_view> names) {
  std::vector<Attribute> attributes;
  for (const std::string_view name : names) {
    if (const Attribute* attribute = e.node().Find(name)) attributes.push_back(*attribute);
  }
  return attributes;
}

inline Term PlusIfGiven(const Term& x, const Term& addend) { return addend ? x + addend : x; }

// The product of two quantised matrices, as a dynamically quantised graph spells it.
inline Term ScaledProduct(Emitter& e, const Terms& operands_and_zeros, const Term& a_scale,
                          const Term& b_scale) {
  const Term sums = e.Add(Node("MatMulInteger", {}, {}), operands_and_zeros, 1)[0];
  const Term scale = e.Cast(a_scale, kFloat32) * e.Cast(b_scale, kFloat32);
  return e.CastLike(e.Cast(sums, kFloat32) * scale, a_scale);
}

}  // namespace sard::ops
