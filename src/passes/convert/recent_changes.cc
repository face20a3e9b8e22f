// The changes from opset 25 on.
#include <algorithm>
#include <cmath>

#include "passes/convert/step.h"

namespace sard::passes {
namespace {

void AttentionWithoutWindow(Step& s) {
  if (s.node().Int("left_window_size") >= 0 || s.node().Int("right_window_size") >= 0) s.UseBody();
}

// Version 25 wants the head counts only for inputs of rank 3.
void AttentionWithoutSpareCounts(Step& s) {
  const auto has_heads = [&](size_t i) { return s.Input(i).type.rank() == 4; };
  if (has_heads(0) && has_heads(1) && has_heads(2)) s.Remove({"q_num_heads", "kv_num_heads"});
}

bool AreShiftsWithin(Step& s, int64_t bits) {
  const std::optional<Tensor> known = s.Known(1);
  if (!known) return false;
  const IntList amounts = known->ToVector<int64_t>();
  return std::all_of(amounts.begin(), amounts.end(),
                     [&](int64_t amount) { return amount >= 0 && amount < bits; });
}

// Before opset 28, there are no signed shifts, and one by the whole width has no stated result.
void ShiftUnsignedWithinWidth(Step& s) {
  const ElementType type = s.Input(0).element_type();
  if (IsUnsignedInteger(type) && AreShiftsWithin(s, BitWidth(type))) return;
  const Term amount = s.Cast(s.Input(1), kInt64);
  const Term fits = s.Cast(s.Test("And", {amount > -1, amount < BitWidth(type)}), kInt64);
  const auto shifted = [&](const Term& x) {
    s.SetInput(0, s.Cast(x, kUInt64));
    s.SetInput(1, s.Cast(amount * fits, kUInt64));
    return s.Cast(s.EmitDraft()[0], kInt64) * fits;
  };
  const Term x = s.Cast(s.Input(0), kInt64);
  if (IsUnsignedInteger(type) || s.node().String("direction") == "LEFT") {
    return s.SetOutput(0, s.Cast(shifted(x), type));
  }
  // Ones come in from the left where a negative number's bits are flipped before and after.
  const Term is_negative = s.Cast(x < 0, kInt64), sign = is_negative * -2 + 1;
  s.SetOutput(0, s.Cast(shifted((x + is_negative) * sign) * sign - is_negative, type));
}

void CeluOfFloats(Step& s) {
  if (s.Input(0).element_type() == kFloat64) s.UseBody();
}

void ModOfIntegers(Step& s) {
  const Term b = s.Input(1);
  if (s.node().Int("fmod") != 0 || !IsFloat(b.element_type())) return;
  s.Set({"fmod", 1});
  const Term rest = s.EmitDraft()[0], sign = s.Op("Sign", {b});
  const Term floored = s.Where(sign * rest < 0, b + rest, rest);
  s.SetOutput(0, s.Op("Abs", {floored}) * sign);  // A zero takes the divisor's sign too.
}

void ComputeIntegersInDouble(Step& s) {
  const ElementType type = s.Input(0).element_type();
  if (!IsInteger(type)) return;
  s.SetInput(0, s.Cast(s.Input(0), kFloat64));
  s.SetOutput(0, s.Cast(s.EmitDraft()[0], type));
}

void SpaceToDepthWithoutMode(Step& s) {
  if (s.node().String("mode") == "CRD") s.UseBody();
}

void ConvWithoutDilation(Step& s) {
  if (s.node().Int("dilation") != 1) s.UseBody();
}

void LinearAttentionWithoutValueHeads(Step& s) {
  if (s.node().Int("v_num_heads") == s.node().Int("kv_num_heads")) s.Remove({"v_num_heads"});
  const bool has_more = s.node().Int("v_num_heads") > s.node().Int("kv_num_heads");
  if (has_more || s.HasOutput(2)) s.UseBody();
}

void GemmOfMatrices(Step& s) {
  if (s.Input(0).type.rank() != 2) return s.UseBody();
  if (s.node().Float("beta") == 0) s.KeepInputs(2);  // A NaN there does not count.
}

void HammingWithCoefficients(Step& s) {
  s.Set({"alpha", 25.0 / 46});
  s.Set({"beta", 21.0 / 46});
  const ElementType type = s.node().Type("output_datatype");
  if (IsFloat(type)) return;
  // The two floats add up to 1 only in float, and an integer window has that 1 in its middle.
  s.Remove({"output_datatype"});
  s.SetOutput(0, s.Cast(s.EmitDraft()[0], type));
}

void HammingWithoutCoefficients(Step& s) {
  const auto is = [&](const char* name, double value) {
    return s.node().Float(name) == static_cast<float>(value);
  };
  if (!is("alpha", 25.0 / 46) || !is("beta", 21.0 / 46)) return s.UseBody();
  s.Remove({"alpha", "beta"});
}

void LongIndices(Step& s) { s.SetInput(1, s.Cast(s.Input(1), kInt64)); }

// A sum of the updates, and another that counts them.
void ScatterWithoutMean(Step& s) {
  const bool takes_tuples = s.node().op_type() == "ScatterND";
  if (takes_tuples) LongIndices(s);
  if (s.node().String("reduction") != "mean") return;
  const Term data = s.Input(0), updates = s.Input(2), indices = {&s, s.draft().inputs[1]};
  const ElementType type = data.element_type();
  if (IsInteger(type) && BitWidth(type) == 64) {
    Fail<UnsupportedError>("opset 28 has no mean of updates, and no type holds sums of {}.", type);
  }
  const ElementType wide = IsInteger(type) ? kInt64 : kFloat64;
  s.Set({"reduction", "add"});
  const auto add = [&](const Term& x, const Term& more) {
    return s.Op(s.node().op_type(), {x, indices, more}, s.draft().attributes);
  };
  const auto ones = [&](const Term& x) { return s.Op("Expand", {s.Number(1, wide), s.Shape(x)}); };
  const Term counts = add(ones(data), ones(updates));
  Term sums = add(s.Cast(data, wide), s.Cast(updates, wide));
  if (IsInteger(type)) sums = sums - s.Op("Mod", {sums, counts});  // The mean rounds down.
  s.SetOutput(0, s.Cast(sums / counts, type));
}

// The older formula subtracts two large squares, and has no epsilon to set.
void NormalizeByFormula(Step& s) { s.UseBody(); }

[[maybe_unused]] const bool kAdded =
    AddChanges("", {
                       {{"Attention"}, 25, AttentionWithoutSpareCounts, AttentionWithoutWindow},
                       {{"BitShift"}, 28, nullptr, ShiftUnsignedWithinWidth},
                       {{"Celu"}, 28, nullptr, CeluOfFloats},
                       {{"Mod"}, 28, nullptr, ModOfIntegers},
                       {{"ReduceLogSum", "ReduceLogSumExp"}, 28, ComputeIntegersInDouble, nullptr},
                       {{"SpaceToDepth"}, 28, nullptr, SpaceToDepthWithoutMode},
                       {{"CausalConvWithState"}, 29, nullptr, ConvWithoutDilation},
                       {{"GatherND"}, 29, nullptr, LongIndices},
                       {{"Gemm"}, 29, nullptr, GemmOfMatrices},
                       {{"HammingWindow"}, 29, HammingWithCoefficients, HammingWithoutCoefficients},
                       {{"LinearAttention"}, 29, nullptr, LinearAttentionWithoutValueHeads},
                       {{"MeanVarianceNormalization"}, 29, nullptr, NormalizeByFormula},
                       {{"ScatterElements", "ScatterND"}, 29, nullptr, ScatterWithoutMean},
                   });

}  // namespace
}  // namespace sard::passes
