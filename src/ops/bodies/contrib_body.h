// Defining one of ONNX Runtime's own operators by standard ones alone. Its body is its shape rule,
// its cost and its kernel, and the tuned back end fuses it as it would any other graph.
#pragma once

#include "ops/bodies/emitter.h"
#include "ops/built_in.h"
#include "ops/contrib.h"

namespace sard::ops {

// Most bodies need no more than Attention and RMSNormalization. See FindBodyOpset for older models.
inline constexpr int kContribBodyOpset = 23;

inline void Define(Registry& registry, Schema schema, Term (*formula)(Emitter&),
                   int opset = kContribBodyOpset) {
  registry.Register(schema.Body(BodyOf(formula), Since(opset)));
}

inline Schema FloatSchema(std::string_view name, std::string_view doc, std::string_view input,
                          std::string_view output) {
  return ContribSchema(name, doc).Input(input, "T").Output(output, "T").Allow("T", kAllFloats);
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

inline Term CastIfGiven(const Term& x, ElementType type) {
  return x ? x.emitter->Cast(x, type) : x;
}

inline void CheckRank(const Term& x, int rank) {
  if (x.rank() == rank) return;
  Fail<ShapeError>("{} is {}. Give it {} axes.", Quoted(x.name), x.type, rank);
}

// `x`, checked to have the size `wanted` along `axis`, where a later step would broadcast or pad
// it. Unless both are numbers, a Reshape to `size`, which holds the same size, checks it in each
// run.
inline Term Expect(Emitter& e, const Term& x, int axis, const Dim& wanted, const Term& size) {
  if (SurelyDifferent(x.dim(axis), wanted)) {
    Fail<ShapeError>(
        "{} is {}, which does not fit the other inputs and the attributes. Give its "
        "axis {} the size {}.",
        Quoted(x.name), x.type, axis, wanted);
  }
  if (x.dim(axis).is_number() && wanted.is_number()) return x;
  Terms sizes;
  for (int i = 0; i < x.rank(); ++i) sizes.push_back(i == x.Axis(axis) ? size : e.Size(x, i));
  Term checked = e.ReshapeExactly(x, e.Concat(sizes));
  checked.type = x.type;
  return checked;
}

// A part of one axis, between bounds that are vectors of one element.
inline Term Span(Emitter& e, const Term& x, int axis, const Term& start, const Term& end) {
  return e.Op("Slice", {x, start, end, e.Ints({axis})});
}

// Cuts the last axis into the query's, the key's and the value's share.
inline Terms SplitThree(Emitter& e, const Term& x, const Term& sizes) {
  Terms parts = e.Add(Node("Split", {}, {}, {{"axis", -1}}), {x, sizes}, 3);
  for (Term& part : parts) part.type = ValueType(x.type.element_type());
  return parts;
}

inline Term SwapMiddle(Emitter& e, const Term& x) { return e.Transpose(x, {0, 2, 1, 3}); }

// [batch, heads, length, size] to [batch, length, heads * size].
inline Term HeadsLast(Emitter& e, const Term& x) { return e.Reshape(SwapMiddle(e, x), {0, 0, -1}); }

// The codes of `bits` bits that fill each byte from its low bits up, as floats along the last axis.
inline Term Unpacked(Emitter& e, const Term& bytes, int rank, int bits) {
  if (bits == 8) return e.Cast(bytes, kFloat32);
  IntList units, shape(rank, 0);
  for (int shift = 0; shift < 8; shift += bits) units.push_back(1 << shift);
  shape.back() = -1;
  const Term shifted = e.Unsqueeze(e.Cast(bytes, kInt64), {rank}) / e.Ints(units);
  return e.Reshape(e.Cast(e.Op("Mod", {shifted, e.Int(1 << bits)}), kFloat32), shape);
}

// The product of two quantised matrices, as a dynamically quantised graph spells it.
inline Term ScaledProduct(Emitter& e, const Terms& operands_and_zeros, const Term& a_scale,
                          const Term& b_scale) {
  const Term sums = e.Add(Node("MatMulInteger", {}, {}), operands_and_zeros, 1)[0];
  const Term scale = e.Cast(a_scale, kFloat32) * e.Cast(b_scale, kFloat32);
  return e.CastLike(e.Cast(sums, kFloat32) * scale, a_scale);
}

}  // namespace sard::ops
