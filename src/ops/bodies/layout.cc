// Bodies of the operators that are about positions: ranges, windows, grids, crops and sequences.
#include <numbers>

#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

Term Range(Emitter& e) {
  const ElementType type = e.Input(0).element_type();
  const ElementType wide = IsInteger(type) ? kInt64 : type == kFloat64 ? kFloat64 : kFloat32;
  const Term start = e.Cast(e.Input(0), wide), delta = e.Cast(e.Input(2), wide);
  const Term span = e.Cast(e.Input(1), wide) - start;
  const Term count = IsInteger(type) ? (span - e.Op("Sign", {delta}) + delta) / delta
                                     : e.Cast(e.Op("Ceil", {span / delta}), kInt64);
  const Term length = e.Reshape(count * e.Cast(count > 0, kInt64), {1});
  // The places of so many ones count from 0, with no Loop.
  const Term ones = e.Op("Expand", {e.Number(1, kFloat32), length});
  Term places = e.Squeeze(e.Op("NonZero", {ones}), {0});
  places.type = ValueType(kInt64);
  return e.Cast(e.Cast(places, wide) * delta + start, type);
}

// a0 - a1 cos(t) + a2 cos(2t), over one turn.
Term Window(Emitter& e, double a0, double a1, double a2) {
  const ElementType type = e.node().Type("output_datatype");
  const ElementType wide = type == kFloat64 ? kFloat64 : kFloat32;
  const Term size = e.Cast(e.Input(0), wide);
  const Term period = e.node().Int("periodic") != 0 ? size : size - 1;
  const Term places = e.Op("Range", {e.Number(0, wide), size, e.Number(1, wide)});
  const Term angle = places * (2 * std::numbers::pi) / period;
  const Term y = e.Op("Cos", {angle}) * -a1 + a0;
  return e.Cast(a2 == 0 ? y : y + e.Op("Cos", {angle * 2}) * a2, type);
}

Term HammingWindow(Emitter& e) {
  if (!e.node().Has("alpha")) return Window(e, 25.0 / 46, 21.0 / 46, 0);
  return Window(e, e.node().Float("alpha"), e.node().Float("beta"), 0);
}

Term DepthToSpace(Emitter& e) {
  const Term x = e.Input(0), side = e.Ints({e.node().Int("blocksize")});
  const Term batch = e.Size(x, 0), channels = e.Size(x, 1) / (side * side);
  const Term height = e.Size(x, 2), width = e.Size(x, 3);
  const bool channel_first = e.node().Choice("mode", {"DCR", "CRD"}) == 1;
  const Term parts = e.ReshapeExactly(
      x, e.Concat(channel_first ? Terms{batch, channels, side, side, height, width}
                                : Terms{batch, side, side, channels, height, width}));
  return e.ReshapeExactly(
      e.Transpose(parts, channel_first ? IntList{0, 1, 4, 2, 5, 3} : IntList{0, 3, 4, 1, 5, 2}),
      e.Concat({batch, channels, height * side, width * side}));
}

Term SpaceToDepth(Emitter& e) {
  const Term x = e.Input(0), side = e.Ints({e.node().Int("blocksize")});
  const Term batch = e.Size(x, 0), channels = e.Size(x, 1);
  const Term height = e.Size(x, 2) / side, width = e.Size(x, 3) / side;
  const bool channel_first = e.node().Choice("mode", {"DCR", "CRD"}) == 1;
  const Term parts = e.ReshapeExactly(x, e.Concat({batch, channels, height, side, width, side}));
  return e.ReshapeExactly(
      e.Transpose(parts, channel_first ? IntList{0, 1, 3, 5, 2, 4} : IntList{0, 3, 5, 1, 2, 4}),
      e.Concat({batch, channels * side * side, height, width}));
}

Term AffineGrid(Emitter& e) {
  const Term theta = Widened(e, e.Input(0)), size = e.Input(1);
  const int64_t axes = size.dim(0).is_number() ? size.size(0) - 2 : theta.size(1);
  if (axes != 2 && axes != 3) {
    Fail<ShapeError>("the grid has {} spatial axes. Give it 2 or 3.", axes);
  }
  // A column of theta, as [batch, 1, ..., 1, axes].
  const auto column = [&](int64_t index) {
    return e.Unsqueeze(e.Gather(theta, e.Int(index), 2), Sequence(1, axes + 1));
  };
  Term grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {  // The first coordinate runs along the last axis.
    const Term count = e.Gather(size, e.Ints({axes + 1 - i}));
    const Term twice = e.CastLike(e.Iota(count), theta) * 2;
    const Term share = e.node().Int("align_corners") != 0
                           ? twice / e.CastLike(e.Op("Max", {count - 1, e.Int(1)}), theta)
                           : (twice + 1) / e.CastLike(count, theta);
    const Term coordinate = e.Unsqueeze(share - 1, Sequence(1, i + 2));
    grid = grid + column(i) * coordinate;
  }
  return e.CastLike(grid, e.Input(0));
}

Term CenterCropPad(Emitter& e) {
  const Term x = e.Input(0), wanted = e.Cast(e.Input(1), kInt64);
  const Term axes = e.Ints(e.node().Has("axes") ? e.node().Ints("axes") : Sequence(0, x.rank()));
  const Term excess = e.Gather(e.Shape(x), axes) - wanted;
  const Term cut = excess * e.Cast(excess > 0, kInt64), added = cut - excess;
  const Term start = cut / 2, before = added / 2;
  const Term cropped = e.Op("Slice", {x, start, start + wanted, axes});
  return e.Op("Pad", {cropped, e.Concat({before, added - before}), {}, axes});
}

Term Trilu(Emitter& e) {
  const Term x = e.Input(0), k = e.Input(1) ? e.Input(1) : e.Int(0);
  const Term rows = e.Unsqueeze(e.Iota(e.Size(x, -2)), {1});
  const Term diagonal = e.Iota(e.Size(x, -1)) - rows;
  const Term dropped = e.node().Int("upper") != 0 ? diagonal < k : k < diagonal;
  if (x.element_type() == kBool) return e.Test("And", {x, e.Test("Not", {dropped})});
  return e.Where(dropped, e.Constant(Tensor(x.element_type(), {})), x);
}

Term SequenceMap(Emitter& e) {
  const Graph& each = e.node().GraphAttr("body");
  std::vector<ValueType> types = {ValueType(kInt64, {}), ValueType(kBool, {})};
  Terms inputs = {e.Op("SequenceLength", {e.Input(0)}), e.Number(1, kBool)};
  for (const ValueInfo& output : each.outputs) {
    const ElementType type = Term{&e, output.name, output.type}.element_type();
    types.push_back(ValueType::Sequence(ValueType(type)));
    inputs.push_back(e.Op("SequenceEmpty", {}, {{"dtype", static_cast<int>(type)}}));
  }
  const auto step = [&](const Terms& in) {
    Terms items = e.Inputs();
    for (Term& item : items) {
      if (!item.type.is_known()) item.element_type();  // Throws: it might be a sequence.
      if (!item.type.is_tensor()) item = e.Op("SequenceAt", {item, in[0]});
    }
    Terms outputs = {e.Op("Identity", {in[1]})};
    for (const Term& result : e.Embed(each, items)) {
      const Term& sequence = in[outputs.size() + 1];
      outputs.push_back(e.Op("SequenceInsert", {sequence, result}));
      outputs.back().type = sequence.type;
    }
    return outputs;
  };
  const Terms results = e.Add(Node("Loop", {}, {}, {{"body", e.Subgraph("each", types, step)}}),
                              inputs, each.outputs.size());
  for (size_t i = 1; i < results.size(); ++i) e.SetOutput(i, results[i]);
  return results[0];
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"AffineGrid", 20, AffineGrid},
    {"BlackmanWindow", 17, [](Emitter& e) { return Window(e, 0.42, 0.5, 0.08); }},
    {"CenterCropPad", 18, CenterCropPad},
    {"DepthToSpace", 28, DepthToSpace},
    {"HammingWindow", 17, HammingWindow},
    {"HannWindow", 17, [](Emitter& e) { return Window(e, 0.5, 0.5, 0); }},
    {"Range", 11, Range},
    {"SequenceMap", 17, SequenceMap},
    {"SpaceToDepth", 28, SpaceToDepth},
    {"Trilu", 14, Trilu},
});

}  // namespace
}  // namespace sard::ops
