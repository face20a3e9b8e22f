// The changes to operators that are about axes, shapes and indices.
#include <algorithm>

#include "passes/convert/step.h"

namespace sard::passes {
namespace {

// An attribute of this name becomes input 1, and back.
void ListToInput(Step& s, std::string_view name) {
  if (!s.node().Ints(name).empty()) s.SetInput(1, s.Ints(s.node().Ints(name)));
  s.Remove({name});
}

// Returns false if the input is known only at run time.
bool ListToAttribute(Step& s, const std::string& name) {
  const std::optional<Tensor> list = s.Known(1);
  if (s.Input(1) && !list) return false;
  if (list && list->size() > 0) s.Set({name, list->ToVector<int64_t>()});
  s.KeepInputs(1);
  return true;
}

void AxesToInput(Step& s) { ListToInput(s, "axes"); }

// An int64 vector of `rank` elements, with 1 at the axes in input 1.
Term AxisFlags(Step& s, int64_t rank) {
  const Term axes = s.Reshape(s.Input(1), {-1});
  return s.Op("ScatterElements", {s.Ints(IntList(rank, 0)), axes, axes * 0 + 1});
}

Term SizesWithout(Step& s, const Term& flags) {
  return s.Op("Compress", {s.Shape(s.Input(0)), flags < 1}, {{"axis", 0}});
}

void ReduceAxesToAttribute(Step& s) {
  const Term x = s.Input(0);
  const std::string& op_type = s.node().op_type();
  const bool may_skip = s.node().Int("noop_with_empty_axes") != 0;
  s.Remove({"noop_with_empty_axes"});
  if (ListToAttribute(s, "axes")) {
    if (!may_skip || s.draft().FindAttribute("axes")) return;
    // Over no axes, ReduceL1 and its kin still do their work on each element.
    return s.SetOutput(0, s.Reduce(op_type, s.Unsqueeze(x, {0}), {0}, false));
  }
  // Split each axis in two, a kept part and a reduced part. One of them has size 1.
  Term flags = AxisFlags(s, x.rank());
  if (!may_skip) flags = flags + s.Cast(s.Size(s.Input(1), 0) < 1, kInt64);
  const Term reduced = (s.Shape(x) - 1) * flags + 1;
  const Term kept = s.Shape(x) - reduced + 1;
  const Term pairs = s.Concat({s.Unsqueeze(kept, {1}), s.Unsqueeze(reduced, {1})}, 1);
  IntList odd_axes = Sequence(0, x.rank());
  for (int64_t& axis : odd_axes) axis = 2 * axis + 1;
  const Term y = s.Reduce(op_type, s.ReshapeExactly(x, s.Reshape(pairs, {-1})), odd_axes, false);
  s.SetOutput(0, s.node().Int("keepdims") != 0 ? y : s.ReshapeExactly(y, SizesWithout(s, flags)));
}

void SqueezeAxesToAttribute(Step& s) {
  const Term x = s.Input(0), axes = s.Input(1);
  if (axes && axes.rank() == 1 && axes.size(0) == 0 && s.Output(0).rank() == x.rank()) {
    return s.SetOutput(0, x);
  }
  if (ListToAttribute(s, "axes")) return;
  s.SetOutput(0, s.ReshapeExactly(x, SizesWithout(s, AxisFlags(s, x.rank()))));
}

void UnsqueezeAxesToAttribute(Step& s) {
  const Term x = s.Input(0);
  const int64_t count = s.Input(1).rank() == 0 ? 1 : s.Input(1).size(0);
  if (count == 0) return s.SetOutput(0, x);
  if (ListToAttribute(s, "axes")) return;
  // An old axis gets its number from 1, and a new one gets 0.
  const Term is_old = s.Int(1) - AxisFlags(s, x.rank() + count);
  const Term places = s.Op("CumSum", {is_old, s.Int(0)}) * is_old;
  s.SetOutput(0, s.ReshapeExactly(x, s.Gather(s.Concat({s.Ints({1}), s.Shape(x)}), places)));
}

void SplitToAttribute(Step& s) {
  if (ListToAttribute(s, "split")) return;
  const Term axis = s.Ints({s.node().Int("axis")});
  Term start = s.Ints({0});
  for (size_t i = 0; i < s.draft().outputs.size(); ++i) {
    const Term end = start + s.Gather(s.Input(1), s.Ints({static_cast<int64_t>(i)}));
    s.SetOutput(i, s.Op("Slice", {s.Input(0), start, end, axis}));
    start = end;
  }
}

void CountSplits(Step& s) {
  if (!s.Input(1)) s.Set({"num_outputs", int64_t{std::ssize(s.draft().outputs)}});
}

// From opset 18, the last part may be smaller.
void SpellOutSplits(Step& s) {
  s.Remove({"num_outputs"});
  const int64_t count = std::ssize(s.draft().outputs);
  const int axis = static_cast<int>(s.node().Int("axis"));
  if (s.Input(1) || Mod(s.Input(0).dim(axis), count).Is(0)) return;
  const Term size = s.Size(s.Input(0), axis);
  const Term part = (size + s.Int(count - 1)) / s.Int(count);
  Terms parts(count - 1, part);
  parts.push_back(size - part * s.Int(count - 1));
  s.SetInput(1, s.Concat(parts));
}

void CountAxesFromFront(Step& s, const std::string& name, const Term& x, size_t index = 0) {
  Attribute* attribute = s.draft().FindAttribute(name);
  if (!attribute || index >= attribute->ints.size() || attribute->ints[index] >= 0) return;
  attribute->ints[index] = x.Axis(attribute->ints[index]);
}

// Before opset 11, an axis could not be negative.
void PositiveAxes(Step& s) {
  const Term x = s.node().op_type() == "Unsqueeze" ? s.Output(0) : s.Input(0);
  CountAxesFromFront(s, "axis", x);
  for (size_t i = 0; i < s.node().Ints("axes").size(); ++i) CountAxesFromFront(s, "axes", x, i);
}

void PositiveScanAxes(Step& s) {
  const size_t num_states = s.Inputs().size() - s.node().Int("num_scan_inputs");
  for (size_t i = num_states; i < s.Inputs().size(); ++i) {
    CountAxesFromFront(s, "scan_input_axes", s.Input(i), i - num_states);
  }
  for (size_t i = num_states; i < s.draft().outputs.size(); ++i) {
    CountAxesFromFront(s, "scan_output_axes", s.Output(i), i - num_states);
  }
}

bool MayBeNegative(Step& s, size_t input) {
  const std::optional<Tensor> known = s.Known(input);
  if (!known) return static_cast<bool>(s.Input(input));
  const IntList values = known->ToVector<int64_t>();
  return std::any_of(values.begin(), values.end(), [](int64_t value) { return value < 0; });
}

// Adds the one element of `amount` to the negative indices. Floats compare in every opset.
Term RaiseNegatives(Step& s, const Term& indices, const Term& amount) {
  const Term is_negative = s.CastLike(s.Cast(indices, kFloat32) < 0, indices);
  return indices + is_negative * s.CastLike(s.Reshape(amount, {}), indices);
}

void PositiveIndices(Step& s) {
  PositiveAxes(s);
  if (!MayBeNegative(s, 1)) return;
  const Term size = s.Size(s.Input(0), static_cast<int>(s.node().Int("axis")));
  s.SetInput(1, RaiseNegatives(s, s.Input(1), size));
}

void ToScatter(Step& s) {
  s.draft().op_type = "Scatter";
  PositiveIndices(s);
}

void PositiveSliceAxes(Step& s) {
  if (MayBeNegative(s, 3)) s.SetInput(3, RaiseNegatives(s, s.Input(3), s.Int(s.Input(0).rank())));
}

// Before opset 11, a negative index sets nothing. From then on, it counts from the end.
void OneHotIgnoresNegatives(Step& s) {
  if (!MayBeNegative(s, 0)) return;
  const Term indices = s.Cast(s.Input(0), kInt64);
  s.SetInput(0, s.Where(indices < 0, s.Reshape(s.Cast(s.Input(1), kInt64), {}), indices));
}

void OneHotWrapsNegatives(Step& s) {
  if (s.node().Int("axis") < -1) s.Set({"axis", s.node().Int("axis") + s.Input(0).rank() + 1});
  if (MayBeNegative(s, 0)) s.SetInput(0, RaiseNegatives(s, s.Cast(s.Input(0), kInt64), s.Input(1)));
}

void SliceToInputs(Step& s) {
  s.SetInput(1, s.Ints(s.node().Ints("starts")));
  s.SetInput(2, s.Ints(s.node().Ints("ends")));
  if (s.node().Has("axes")) s.SetInput(3, s.Ints(s.node().Ints("axes")));
  s.Remove({"starts", "ends", "axes"});
}

void SliceToAttributes(Step& s) {
  s.Set({"starts", s.Required(1).ToVector<int64_t>()});
  s.Set({"ends", s.Required(2).ToVector<int64_t>()});
  if (s.Input(3)) s.Set({"axes", s.Required(3).ToVector<int64_t>()});
  for (const int64_t step : s.Input(4) ? s.Required(4).ToVector<int64_t>() : IntList()) {
    if (step != 1) Fail<UnsupportedError>("it has a step of {}, and opset 9 has no steps.", step);
  }
  s.KeepInputs(1);
}

void PadToInputs(Step& s) {
  s.SetInput(1, s.Ints(s.node().Ints("pads")));
  if (s.node().Float("value") != 0) s.SetInput(2, s.Like(s.node().Float("value"), s.Input(0)));
  s.Remove({"pads", "value"});
}

void PadToAttributes(Step& s) {
  s.Set({"pads", s.Required(1).ToVector<int64_t>()});
  if (s.Input(2) && s.node().String("mode") == "constant") {
    const auto value = s.Required(2).At<double>(0);
    if (value < static_cast<float>(value) || value > static_cast<float>(value)) {
      Fail<UnsupportedError>("it pads with {}, which a float attribute cannot hold.", value);
    }
    s.Set({"value", value});
  }
  s.KeepInputs(1);
}

Term PadsForAllAxes(Step& s) {
  if (!s.Input(3)) return s.Input(1);
  const int64_t rank = s.Input(0).rank();
  const Term axes = RaiseNegatives(s, s.Cast(s.Input(3), kInt64), s.Int(rank));
  const Term places = s.Concat({axes, axes + s.Int(rank)});
  return s.Op("ScatterElements", {s.Ints(IntList(2 * rank, 0)), places, s.Input(1)});
}

void PadAllAxes(Step& s) {
  s.SetInput(1, PadsForAllAxes(s));
  s.KeepInputs(3);
}

void PadWithoutWrap(Step& s) {
  if (s.node().String("mode") != "wrap") return;
  const Term pads = PadsForAllAxes(s);
  const Term added = pads * s.Cast(pads > 0, kInt64), cut = added - pads;
  const std::optional<Tensor> known = s.Input(3) ? std::nullopt : s.Known(1);
  const int rank = s.Input(0).rank();
  Term y = s.Input(0);
  for (int axis = 0; axis < rank; ++axis) {
    if (known && known->At<int64_t>(axis) == 0 && known->At<int64_t>(rank + axis) == 0) continue;
    const auto at = [&](const Term& list, int side) {
      return s.Gather(list, s.Ints({side * rank + axis}));
    };
    const Term period = s.Size(s.Input(0), axis) - at(cut, 0) - at(cut, 1);
    const Term places = s.Iota(period + at(added, 0) + at(added, 1)) - at(added, 0);
    y = s.Gather(y, s.Op("Mod", {places, period}) + at(cut, 0), axis);
  }
  s.SetOutput(0, y);
}

void ReshapeWithoutAllowZero(Step& s) {
  s.Remove({"allowzero"});
  if (s.node().Int("allowzero") == 0) return;
  const Term x = s.Input(0);
  const auto is_positive = [](const Dim& dim) { return dim.LowerBound() > 0; };
  // With elements to hold, no size can be 0.
  if (x.type.has_rank() && std::all_of(x.type.dims().begin(), x.type.dims().end(), is_positive)) {
    return;
  }
  if (const Dims* sizes = s.Symbols(1)) {
    bool is_safe = true;
    for (int i = 0; i < std::ssize(*sizes); ++i) {
      const Dim& size = (*sizes)[i];
      if (size.Is(-1)) return;  // It may not stand beside a 0.
      is_safe &= is_positive(size) || (i < x.type.rank() && size == x.dim(i));
    }
    if (is_safe) return;
  }
  s.SetInput(0, s.EmptyWhereZero(x, s.Input(1)));
}

void ShapeWithoutBounds(Step& s) {
  const int64_t start = s.node().Int("start");
  if (start == 0 && !s.node().Has("end")) return;
  s.SetOutput(0, s.Slice(s.Op("Shape", {s.Input(0)}), 0, start, s.node().Int("end", INT64_MAX)));
}

// The two modes differ only in the order of the channels.
void DepthToSpaceWithoutMode(Step& s) {
  s.Remove({"mode"});
  if (s.node().String("mode") == "DCR") return;
  const int64_t side = s.node().Int("blocksize");
  const Term channels = s.Reshape(s.Iota(s.Size(s.Input(0), 1)), {-1, side, side});
  s.SetInput(0, s.Gather(s.Input(0), s.Reshape(s.Transpose(channels, {1, 2, 0}), {-1}), 1));
}

// Version 8 has a batch axis in front of everything. An outer Scan walks along it.
void ScanWithoutBatch(Step& s) {
  if (s.Input(0)) Fail<UnsupportedError>("it has sequence_lens, which later versions lack.");
  if (s.node().Has("directions")) s.Set({"scan_input_directions", s.node().Ints("directions")});
  s.Remove({"directions"});
  Terms inputs = s.Inputs();
  inputs.erase(inputs.begin());
  std::vector<ValueType> types;
  for (const Term& input : inputs) types.emplace_back(input.element_type());
  const size_t num_outputs = s.draft().outputs.size();
  Graph body =
      s.Subgraph("item", types, [&](const Terms& in) { return s.Add(s.draft(), in, num_outputs); });
  const int64_t count = std::ssize(inputs);
  const Terms outputs =
      s.Add(Node("Scan", {}, {}, {{"body", std::move(body)}, {"num_scan_inputs", count}}), inputs,
            num_outputs);
  for (size_t i = 0; i < num_outputs; ++i) s.SetOutput(i, outputs[i]);
}

void ScanWithBatch(Step& s) {
  for (const char* name : {"scan_input_axes", "scan_output_axes", "scan_output_directions"}) {
    const IntList values = s.node().Ints(name);
    if (values == IntList(values.size(), 0)) s.Remove({name});
  }
  if (s.node().Has("scan_input_directions")) {
    s.Set({"directions", s.node().Ints("scan_input_directions")});
  }
  s.Remove({"scan_input_directions"});
  s.SetInput(0, {});
  for (size_t i = 0; i < s.Inputs().size(); ++i) s.SetInput(i + 1, s.Unsqueeze(s.Input(i), {0}));
  const Terms outputs = s.EmitDraft(s.draft().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) s.SetOutput(i, s.Squeeze(outputs[i], {0}));
}

// Before opset 11, the two branches give the same shapes.
void BranchesOfOneShape(Step& s) {
  std::vector<std::vector<ValueType>> types;
  for (const Attribute& attribute : s.draft().attributes) {
    const Graph& branch = attribute.graphs.at(0);
    Facts inner(&s.facts(), branch);
    for (const Node& node : branch.nodes) inner.Learn(node, {{"", s.opset() - 1}});
    types.emplace_back();
    for (const ValueInfo& output : branch.outputs) {
      const ValueType& found = inner.Of(output.name).type;
      types.back().push_back(Merge(found, output.type).value_or(found));
    }
  }
  for (size_t i = 0; i < types.front().size() && i < types.back().size(); ++i) {
    if (Merge(types.front()[i], types.back()[i])) continue;
    Fail<UnsupportedError>("its branches give {} and {}, and opset 10 needs one shape from both.",
                           types.front()[i], types.back()[i]);
  }
}

void ConstantAsTensor(Step& s) {
  if (s.node().Has("value")) return;
  const std::optional<Tensor> value = TensorOf(s.facts().Of(s.Output(0).name));
  if (value) s.draft().attributes = {{"value", StoredTensor(*value)}};
}

void ConstantOfShapeAsExpand(Step& s) {
  const Tensor value = s.node().Has("value") ? s.node().TensorAttr("value").ToTensor().Reshaped({})
                                             : Tensor(kFloat32, {});
  s.SetOutput(0, s.Op("Expand", {s.Constant(value), s.Input(0)}));
}

// From opset 18, these take a plain value too.
void OptionalOnly(Step& s) {
  const Term x = s.Input(0);
  if (x && (!x.type.is_known() || x.type.kind() == ValueKind::kOptional)) return;
  s.SetOutput(0, s.node().op_type() == "OptionalGetElement" ? x : s.Number(x ? 1 : 0, kBool));
}

[[maybe_unused]] const bool kAdded = AddChanges(
    "", {
            {{"ConstantOfShape"}, 9, nullptr, ConstantOfShapeAsExpand},
            {{"Scan"}, 9, ScanWithoutBatch, ScanWithBatch},
            {{"Slice"}, 10, SliceToInputs, SliceToAttributes},
            {{"ArgMax", "ArgMin", "Compress", "Concat", "Flatten", "Hardmax", "LogSoftmax",
              "Softmax", "Split", "Squeeze", "Unsqueeze"},
             11,
             nullptr,
             PositiveAxes},
            {{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
              "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
             11,
             nullptr,
             PositiveAxes},
            {{"Constant"}, 11, nullptr, ConstantAsTensor},
            {{"DepthToSpace"}, 11, nullptr, DepthToSpaceWithoutMode},
            {{"Gather"}, 11, nullptr, PositiveIndices},
            {{"If"}, 11, nullptr, BranchesOfOneShape},
            {{"OneHot"}, 11, OneHotIgnoresNegatives, OneHotWrapsNegatives},
            {{"Pad"}, 11, PadToInputs, PadToAttributes},
            {{"Scan"}, 11, nullptr, PositiveScanAxes},
            {{"Scatter"}, 11, [](Step& s) { s.draft().op_type = "ScatterElements"; }, nullptr},
            {{"ScatterElements"}, 11, nullptr, ToScatter},
            {{"Slice"}, 11, nullptr, PositiveSliceAxes},
            {{"Constant"}, 12, nullptr, ConstantAsTensor},
            {{"ReduceSum"}, 13, AxesToInput, ReduceAxesToAttribute},
            {{"Split"}, 13, [](Step& s) { ListToInput(s, "split"); }, SplitToAttribute},
            {{"Squeeze"}, 13, AxesToInput, SqueezeAxesToAttribute},
            {{"Unsqueeze"}, 13, AxesToInput, UnsqueezeAxesToAttribute},
            {{"Reshape"}, 14, nullptr, ReshapeWithoutAllowZero},
            {{"Shape"}, 15, nullptr, ShapeWithoutBounds},
            {{"OptionalGetElement", "OptionalHasElement"}, 18, nullptr, OptionalOnly},
            {{"Pad"}, 18, nullptr, PadAllAxes},
            {{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
              "ReduceMin", "ReduceProd", "ReduceSumSquare"},
             18,
             AxesToInput,
             ReduceAxesToAttribute},
            {{"Split"}, 18, CountSplits, SpellOutSplits},
            {{"Pad"}, 19, nullptr, PadWithoutWrap},
        });

}  // namespace
}  // namespace sard::passes
