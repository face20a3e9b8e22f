// The changes to operators that compute on elements, or pick among them.
#include <cfloat>
#include <cmath>

#include "passes/convert/step.h"

namespace sard::passes {
namespace {

// Before opset 8, the inputs of Max, Mean, Min and Sum have one shape.
void WithoutBroadcasting(Step& s) {
  const Terms inputs = s.Inputs();
  bool are_alike = true;
  for (const Term& input : inputs) {
    are_alike &=
        input.name == inputs[0].name || (input.type.has_rank() && input.type == inputs[0].type);
  }
  if (are_alike) return;
  const std::string& op_type = s.node().op_type();
  if (op_type == "Max" || op_type == "Min") {
    Fail<UnsupportedError>("its inputs may differ in shape, and opset 7 cannot broadcast them.");
  }
  Term total = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) total = total + inputs[i];
  s.SetOutput(0, op_type == "Sum" ? total : total / static_cast<double>(inputs.size()));
}

// No wider type holds these.
bool IsLongInteger(const Term& x) {
  return x.type.element_type() == kInt64 || x.type.element_type() == kUInt64;
}

void ExtremeOfLongIntegers(Step& s) {
  const Terms inputs = s.Inputs();
  if (!IsLongInteger(inputs[0])) return;
  Term best = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Term& x = inputs[i];
    best = s.Where(s.node().op_type() == "Max" ? best < x : x < best, x, best);
  }
  s.SetOutput(0, best);
}

void BodyForLongIntegers(Step& s) {
  if (IsLongInteger(s.Input(0))) s.UseBody();
}

// From opset 6 to 10, a bound that is left out is the limit of float, which infinities pass.
void ClipWithoutDefaults(Step& s) {
  if (!s.draft().FindAttribute("min")) s.Set({"min", -INFINITY});
  if (!s.draft().FindAttribute("max")) s.Set({"max", INFINITY});
}

void ClipToInputs(Step& s) {
  for (const auto& [index, name] : {std::pair(1, "min"), std::pair(2, "max")}) {
    const float bound = s.node().Float(name);
    if (bound != (index == 1 ? -INFINITY : INFINITY)) s.SetInput(index, s.Like(bound, s.Input(0)));
  }
  s.Remove({"min", "max"});
}

void ClipToAttributes(Step& s) {
  if (s.Input(0).element_type() == kFloat64) return s.UseBody();
  for (const auto& [index, name] : {std::pair(1, "min"), std::pair(2, "max")}) {
    if (!s.Input(index)) continue;
    const std::optional<Tensor> bound = s.Known(index);
    if (!bound) return s.UseBody();
    s.Set({name, bound->At<double>(0)});
  }
  ClipWithoutDefaults(s);
  s.KeepInputs(1);
}

// Only NaN is on neither side of every number.
Term IsNumber(Step& s, const Term& x) { return s.Test("Or", {x<INFINITY, x> - INFINITY}); }

void EqualOfFloats(Step& s) {
  const Term a = s.Input(0), b = s.Input(1);
  if (!IsFloat(a.type.element_type())) return;
  const Term differ = s.Test("Or", {a < b, b < a});
  const Term are_numbers = s.Test("And", {IsNumber(s, a), IsNumber(s, b)});
  s.SetOutput(0, s.Test("And", {s.Test("Not", {differ}), are_numbers}));
}

void IsNanByComparing(Step& s) { s.SetOutput(0, s.Test("Not", {IsNumber(s, s.Input(0))})); }

void IsInfByComparing(Step& s) {
  const Term x = s.Input(0);
  const double largest = x.element_type() == kFloat64 ? DBL_MAX : FLT_MAX;
  const auto bound = [&](const char* name) { return s.node().Int(name) != 0 ? largest : INFINITY; };
  s.SetOutput(0, s.Test("Or", {x > bound("detect_positive"), x < -bound("detect_negative")}));
}

// Halves go to the even neighbour.
void RoundByFloor(Step& s) {
  const Term low = s.Op("Floor", {s.Input(0)});
  const Term rest = s.Input(0) - low;
  const Term is_odd = s.Op("Floor", {low / 2}) * 2 < low;
  const Term is_odd_tie = s.Test("And", {s.Test("Not", {rest < 0.5}), is_odd});
  const Term step = s.CastLike(s.Test("Or", {rest > 0.5, is_odd_tie}), low);
  s.SetOutput(0, s.Op("Neg", {s.Op("Neg", {low}) - step}));  // In this form, -0.3 gives -0.
}

void BitwiseNotBySubtracting(Step& s) {
  const Term x = s.Input(0);
  s.SetOutput(0, s.Constant(Tensor::Of<int64_t>({}, {-1}, x.element_type())) - x);
}

// Before opset 12, base and exponent are floats of one type.
void PowOfOneType(Step& s) {
  const Term base = s.Input(0), exponent = s.Input(1);
  const ElementType type = base.element_type();
  if (IsFloat(type) && exponent.element_type() == type) return;
  if (IsLongInteger(base)) {
    Fail<UnsupportedError>("opset 11 has no Pow of integers, and a double cannot hold an int64.");
  }
  const std::optional<Tensor> known = s.Known(1);
  if (IsFloat(type) && known && Identical(known->Cast(type).Cast(known->type()), *known)) {
    return s.SetInput(1, s.Cast(exponent, type));
  }
  s.SetOutput(0, s.Cast(s.Op("Pow", {s.Cast(base, kFloat64), s.Cast(exponent, kFloat64)}), type));
}

void GemmWithBias(Step& s) {
  if (s.Input(2)) return;
  s.SetInput(2, s.Constant(Tensor(s.Input(0).element_type(), {1})));
  s.Remove({"beta"});
}

void CountToInput(Step& s) {
  s.SetInput(1, s.Ints({s.node().Int("k")}));
  s.Remove({"k"});
}

void CountToAttribute(Step& s) {
  s.Set({"k", s.Required(1).At<int64_t>(0)});
  s.KeepInputs(1);
}

void LargestOnly(Step& s) {
  s.Remove({"largest", "sorted"});
  if (s.node().Int("largest") != 0) return;
  const Term x = s.Input(0);
  // Negating an integer can overflow.
  const bool widens = IsInteger(x.element_type()) && !IsLongInteger(x);
  s.SetInput(0, s.Op("Neg", {widens ? s.Cast(x, kFloat64) : x}));
  const Terms outputs = s.EmitDraft(2);
  s.SetOutput(0, s.CastLike(s.Op("Neg", {outputs[0]}), x));
  s.SetOutput(1, outputs[1]);
}

void FirstIndexOnly(Step& s) {
  s.Remove({"select_last_index"});
  if (s.node().Int("select_last_index") == 0) return;
  const int axis = static_cast<int>(s.node().Int("axis"));
  const Term last = s.Reshape(s.Size(s.Input(0), axis) - 1, {});
  s.SetInput(0, s.Slice(s.Input(0), axis, -1, INT64_MIN, -1));
  s.SetOutput(0, last - s.EmitDraft()[0]);
}

bool AreOnesAfter(const Term& x, int64_t axis) {
  if (axis == -1) return true;
  if (!x.type.has_rank()) return false;
  for (int later = x.Axis(axis) + 1; later < x.rank(); ++later) {
    if (!x.dim(later).Is(1)) return false;
  }
  return true;
}

// Before opset 13, all axes from `axis` onwards form one row.
void SoftmaxOverOneAxis(Step& s) {
  const Term x = s.Input(0);
  if (AreOnesAfter(x, s.node().Int("axis"))) return;
  s.SetInput(0, s.Op("Flatten", {x}, {{"axis", s.node().Int("axis")}}));
  s.Set({"axis", 1});
  const Term rows = s.EmitDraft()[0];
  const bool has_elements = x.type.shape() && x.type.shape()->NumElements() > 0;
  s.SetOutput(
      0, has_elements ? s.Op("Reshape", {rows, s.Shape(x)}) : s.ReshapeExactly(rows, s.Shape(x)));
}

void SoftmaxOverTrailingAxes(Step& s) {
  const Term x = s.Input(0);
  if (AreOnesAfter(x, s.node().Int("axis"))) return;
  IntList swap = Sequence(0, x.rank());
  std::swap(swap[x.Axis(s.node().Int("axis"))], swap.back());
  s.SetInput(0, s.Transpose(x, swap));
  s.Set({"axis", x.rank() - 1});
  s.SetOutput(0, s.Transpose(s.EmitDraft()[0], swap));
}

void DftAxisToInput(Step& s) {
  s.SetInput(2, s.Int(s.node().Int("axis")));
  s.Remove({"axis"});
}

void DftAxisToAttribute(Step& s) {
  const int64_t axis = s.Input(2) ? s.Required(2).At<int64_t>(0) : -2;
  s.Set({"axis", s.Input(0).type.has_rank() ? s.Input(0).Axis(axis) : axis});
  s.KeepInputs(2);
}

// `saturate` bears only on 8-bit floats, which the older version refuses.
void WithoutSaturate(Step& s) { s.Remove({"saturate"}); }

// These have no infinity. Saturating one gives NaN before opset 24, and the largest value after.
bool SaturatesInfinityDifferently(Step& s) {
  const ElementType to = s.Output(0).type.element_type();
  return (to == kFloat8E4M3FNUZ || to == kFloat8E5M2FNUZ) && s.node().Int("saturate") != 0 &&
         (kFloatTypes | kBFloat16 | kFloat8E5M2).Contains(ValueType(s.Input(0).element_type()));
}

Term AtLeastFloat(Step& s, const Term& x) {
  return x.element_type() == kFloat64 ? x : s.Cast(x, kFloat32);
}

void InfinityToNan(Step& s) {
  if (!SaturatesInfinityDifferently(s)) return;
  const Term x = AtLeastFloat(s, s.Input(0));
  s.SetInput(0, x + x * 0);
}

void InfinityToLargest(Step& s) {
  s.Remove({"round_mode"});  // It bears only on a type that the older version refuses.
  if (!SaturatesInfinityDifferently(s)) return;
  const Term x = AtLeastFloat(s, s.Input(0));
  s.SetInput(0, s.Op("Clip", {x, s.Like(-FLT_MAX, x), s.Like(FLT_MAX, x)}));
}

// Spreads a scale or zero point, which is for each slice or block, over the input's axes.
Term Spread(Step& s, const Term& parameter) {
  const Term x = s.Input(0);
  const int axis = x.Axis(s.node().Int("axis"));
  const int64_t block = s.node().Int("block_size", 0);
  if (block == 0) return s.Unsqueeze(parameter, Sequence(1, x.rank() - axis));
  return s.Gather(parameter, s.Iota(s.Size(x, axis)) / s.Int(block), axis);
}

void QuantizeByFormula(Step& s) {
  const ElementType type = s.Output(0).element_type();
  const Term scale = Spread(s, s.Input(1));
  const Term zero = s.Input(2) ? Spread(s, s.Cast(s.Input(2), kFloat32)) : s.Number(0, kFloat32);
  if (s.node().op_type() == "DequantizeLinear") {
    const Term steps = s.Cast(s.Input(0), kFloat32) - zero;
    return s.SetOutput(0, s.Cast(steps * s.Cast(scale, kFloat32), type));
  }
  if (!IsInteger(type)) {
    Fail<UnsupportedError>("it quantises blocks to {}, which has no rewrite.", type);
  }
  const double count = std::ldexp(1, BitWidth(type));
  const double lowest = IsSignedInteger(type) ? -count / 2 : 0;
  const Term steps =
      s.Op("Round", {s.Cast(s.CastLike(s.Input(0), scale) / scale, kFloat32)}) + zero;
  const Term bounded =
      s.Op("Clip", {steps, s.Like(lowest, steps), s.Like(lowest + count - 1, steps)});
  s.SetOutput(0, s.Cast(bounded, type));
}

void QuantizePerTensor(Step& s) {
  s.Remove({"axis"});
  if (s.Input(1).rank() == 0) return;
  if (!s.Input(1).dim(0).Is(1)) return QuantizeByFormula(s);
  for (size_t i = 1; i < 3 && s.Input(i); ++i) s.SetInput(i, s.Reshape(s.Input(i), {}));
}

// Versions 19 and 21 want the input to have the scale's type.
void QuantizeFloats(Step& s) { s.SetInput(0, s.Cast(s.Input(0), kFloat32)); }

void QuantizeWithoutBlocks(Step& s) {
  if (s.node().Int("block_size") != 0) return QuantizeByFormula(s);
  const ElementType type = s.node().Type("output_dtype");
  if (type != kUndefined && !s.Input(2)) s.SetInput(2, s.Zeros(s.Shape(s.Input(1)), type));
  s.Remove({"output_dtype"});
}

void QuantizeInOneType(Step& s) {
  const bool quantizes = s.node().op_type() == "QuantizeLinear";
  const char* name = quantizes ? "precision" : "output_dtype";
  const ElementType type = s.node().Type(name);
  s.Remove({name});
  if (quantizes) {
    const Term scale = type == kUndefined ? s.Input(1) : s.Cast(s.Input(1), type);
    s.SetInput(1, scale);
    s.SetInput(0, s.CastLike(s.Input(0), scale));
  } else if (type != kUndefined && type != s.Input(1).element_type()) {
    // A scale that is cast to 16 bits could underflow.
    s.SetInput(1, s.Cast(s.Input(1), kFloat32));
    s.SetOutput(0, s.Cast(s.EmitDraft()[0], type));
  }
}

[[maybe_unused]] const bool kAdded = AddChanges(
    "", {
            {{"Clip"}, 6, ClipWithoutDefaults, nullptr},
            {{"Max", "Mean", "Min", "Sum"}, 8, nullptr, WithoutBroadcasting},
            {{"IsNaN"}, 9, nullptr, IsNanByComparing},
            {{"IsInf"}, 10, nullptr, IsInfByComparing},
            {{"TopK"}, 10, CountToInput, CountToAttribute},
            {{"Clip"}, 11, ClipToInputs, ClipToAttributes},
            {{"Equal"}, 11, nullptr, EqualOfFloats},
            {{"Gemm"}, 11, nullptr, GemmWithBias},
            {{"Round"}, 11, nullptr, RoundByFloor},
            {{"TopK"}, 11, nullptr, LargestOnly},
            {{"ArgMax", "ArgMin"}, 12, nullptr, FirstIndexOnly},
            {{"Clip"}, 12, nullptr, BodyForLongIntegers},
            {{"Max", "Min"}, 12, nullptr, ExtremeOfLongIntegers},
            {{"Pow"}, 12, nullptr, PowOfOneType},
            {{"DequantizeLinear", "QuantizeLinear"}, 13, nullptr, QuantizePerTensor},
            {{"Hardmax", "LogSoftmax", "Softmax"}, 13, SoftmaxOverOneAxis, SoftmaxOverTrailingAxes},
            {{"Relu"}, 14, nullptr, BodyForLongIntegers},
            {{"BitwiseNot"}, 18, nullptr, BitwiseNotBySubtracting},
            {{"Cast", "CastLike"}, 19, nullptr, WithoutSaturate},
            {{"QuantizeLinear"}, 19, QuantizeFloats, WithoutSaturate},
            {{"DFT"}, 20, DftAxisToInput, DftAxisToAttribute},
            {{"DequantizeLinear", "QuantizeLinear"}, 21, nullptr, QuantizeWithoutBlocks},
            {{"DequantizeLinear", "QuantizeLinear"}, 23, nullptr, QuantizeInOneType},
            {{"Cast", "CastLike"}, 24, InfinityToNan, InfinityToLargest},
        });

}  // namespace
}  // namespace sard::passes
