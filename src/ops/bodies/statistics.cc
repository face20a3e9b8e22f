// Bodies of the operators that reduce: sums, normalisations and losses.
#include <cmath>
#include <numbers>

#include "ops/bodies/numerics.h"
#include "ops/int_lists.h"

namespace sard::ops {
namespace {

// ReduceSum over the axes that the node itself reduces.
Term Sum(Emitter& e, const Term& x) {
  const OpNode& node = e.node();
  if (node.version() < 18) {
    return e.Reduce("ReduceSum", x, node.Ints("axes"), node.Int("keepdims") != 0);
  }
  return e.Op("ReduceSum", {x, e.Input(1)}, node.node().attributes);
}

// Sqrt, Log and Exp take no integers.
Term InFloat(Emitter& e, const Term& x) {
  return IsInteger(x.element_type()) ? e.Cast(x, kFloat64) : Widened(e, x);
}

Term ReduceL1(Emitter& e) { return Sum(e, e.Op("Abs", {e.Input(0)})); }

Term ReduceSumSquare(Emitter& e) { return Sum(e, e.Input(0) * e.Input(0)); }

Term ReduceL2(Emitter& e) {
  const Term x = InFloat(e, e.Input(0));
  return e.CastLike(e.Op("Sqrt", {Sum(e, x * x)}), e.Input(0));
}

Term ReduceLogSum(Emitter& e) {
  return e.CastLike(e.Op("Log", {Sum(e, InFloat(e, e.Input(0)))}), e.Input(0));
}

Term ReduceLogSumExp(Emitter& e) {
  const Term x = InFloat(e, e.Input(0));
  Node largest("ReduceMax", {}, {}, e.node().node().attributes);
  const auto shift = [&] {
    Term peak = e.Add(largest, {x, e.Input(1)}, 1)[0];
    peak.type = ValueType(x.element_type());
    // Shifting by an infinite peak would give NaN.
    return e.Where(e.Test("IsNaN", {peak * 0}), e.Like(0, x), peak);
  };
  const Term outer = shift();
  largest.SetAttribute({"keepdims", 1});
  const Term inner = e.node().Int("keepdims") != 0 ? outer : shift();
  return e.CastLike(e.Op("Log", {Sum(e, e.Op("Exp", {x - inner}))}) + outer, e.Input(0));
}

Term SoftmaxOf(Emitter& e, const Term& x, int64_t axis, bool logarithm) {
  const Term shifted = x - e.Reduce("ReduceMax", x, {axis});
  const Term powers = e.Op("Exp", {shifted});
  const Term total = e.Reduce("ReduceSum", powers, {axis});
  return logarithm ? shifted - e.Op("Log", {total}) : powers / total;
}

Term Softmax(Emitter& e) {
  const bool logarithm = e.node().op_type() == "LogSoftmax";
  return e.CastLike(SoftmaxOf(e, Widened(e, e.Input(0)), e.node().Int("axis"), logarithm),
                    e.Input(0));
}

// It runs in double, so that a long axis does not drift.
Term LogCumSumExp(Emitter& e) {
  const Term x = e.Input(0);
  IntList swap = Sequence(0, x.rank());
  std::swap(swap[0], swap[x.Axis(e.node().Int("axis"))]);
  const Term items = e.Transpose(e.Cast(x, kFloat64), swap);
  const Term sizes = e.Concat({e.Ints({1}), e.Slice(e.Shape(items), 0, 1, INT64_MAX)});
  // It also goes in front of the items, as runtimes refuse to scan none.
  const Term nothing = e.Op("Expand", {e.Like(-INFINITY, items), sizes});
  const ValueType item(kFloat64, UnknownDims(x.rank() - 1));
  Graph body = e.Subgraph("step", {item, item}, [&](const Terms& in) -> Terms {
    const Term ratio = e.Op("Exp", {e.Op("Neg", {e.Op("Abs", {in[0] - in[1]})})});
    Term total =
        e.Where(e.Test("Equal", in), in[0] + std::numbers::ln2, e.Op("Max", in) + Log1p(e, ratio));
    Term copy = e.Op("Identity", {total});
    total.type = copy.type = item;
    return {total, copy};
  });
  const Term totals =
      e.Add(Node("Scan", {}, {}, {{"body", std::move(body)}, {"num_scan_inputs", 1}}),
            {e.Squeeze(nothing, {0}), e.Concat({nothing, items})}, 2)[1];
  return e.CastLike(e.Transpose(e.Slice(totals, 0, 1, INT64_MAX), swap), x);
}

// The axes from the node's `axis` to the last.
IntList TrailingAxes(Emitter& e) {
  const Term x = e.Input(0);
  const int64_t axis = e.node().Int("axis");
  return axis == -1 ? IntList{-1} : Sequence(x.Axis(axis) - x.rank(), 0);
}

// stash_type is the least precision. As in the kernels, it does not narrow the input.
Term Stashed(Emitter& e, const Term& x) {
  return e.node().Type("stash_type") == kFloat64 ? e.Cast(x, kFloat64) : Widened(e, x);
}

Term RootMeanSquare(Emitter& e, const Term& x, const IntList& axes, double epsilon) {
  return e.Op("Sqrt", {e.Reduce("ReduceMean", e.Op("Pow", {x, e.Like(2, x)}), axes) + epsilon});
}

Term LayerNormalization(Emitter& e) {
  const IntList axes = TrailingAxes(e);
  const Term x = Stashed(e, e.Input(0));
  const Term mean = e.Reduce("ReduceMean", x, axes);
  const Term centred = x - mean;
  const Term deviation = RootMeanSquare(e, centred, axes, e.node().Float("epsilon"));
  const ElementType stash = e.node().Type("stash_type");
  if (e.HasOutput(1)) e.SetOutput(1, e.Cast(mean, stash));
  if (e.HasOutput(2)) e.SetOutput(2, e.Cast(e.Op("Reciprocal", {deviation}), stash));
  const Term scaled = e.CastLike(centred / deviation, e.Input(0)) * e.Input(1);
  return e.Input(2) ? scaled + e.Input(2) : scaled;
}

Term RmsNormalization(Emitter& e) {
  const Term x = Stashed(e, e.Input(0));
  const Term unit = x / RootMeanSquare(e, x, TrailingAxes(e), e.node().Float("epsilon"));
  return e.CastLike(unit, e.Input(1)) * e.Input(1);
}

Term GroupNormalization(Emitter& e) {
  const Term x = e.Input(0);
  const int64_t groups = e.node().Int("num_groups");
  const Term rows = e.Reshape(Stashed(e, x), {0, groups, -1});
  const Term centred = rows - e.Reduce("ReduceMean", rows, {2});
  const Term unit =
      e.CastLike(centred / RootMeanSquare(e, centred, {2}, e.node().Float("epsilon")), x);
  const auto restore = [&](const Term& y) { return e.Op("Reshape", {y, e.Shape(x)}); };
  const auto affine = [&](const Term& y, int rank) {
    const Term scaled = y * e.Unsqueeze(e.Input(1), Sequence(1, rank - 1));
    return scaled + e.Unsqueeze(e.Input(2), Sequence(1, rank - 1));
  };
  // Scale and bias are for each group at first, and for each channel from version 21.
  return e.node().version() < 21 ? restore(affine(unit, 3)) : affine(restore(unit), x.rank());
}

Term MeanVarianceNormalization(Emitter& e) {
  const IntList axes = e.node().Ints("axes");
  const Term x = Widened(e, e.Input(0));
  const Term centred = x - e.Reduce("ReduceMean", x, axes);
  const Term deviation = e.Op("Sqrt", {e.Reduce("ReduceMean", centred * centred, axes)});
  return e.CastLike(centred / (deviation + e.node().Float("epsilon", 1e-9F)), e.Input(0));
}

Term LossOf(Emitter& e, const Term& log_probabilities) {
  Term target = e.Cast(e.Input(1), kInt64), ignored;
  if (e.node().Has("ignore_index")) {
    ignored = e.Test("Equal", {target, e.Int(e.node().Int("ignore_index"))});
    target = e.Where(ignored, e.Int(0), target);
  }
  const auto masked = [&](const Term& x) {
    return ignored ? e.Where(ignored, e.Like(0, x), x) : x;
  };
  const Term picked =
      e.Op("GatherElements", {log_probabilities, e.Unsqueeze(target, {1})}, {{"axis", 1}});
  Term loss = e.Op("Neg", {e.Squeeze(picked, {1})});
  const Term weight = e.Input(2) ? e.Gather(Widened(e, e.Input(2)), target) : Term();
  loss = masked(weight ? loss * weight : loss);

  enum Reduction { kMean, kSum, kNone };
  const int reduction = e.node().Choice("reduction", {"mean", "sum", "none"});
  if (reduction == kNone) return loss;
  if (reduction == kMean && !weight && !ignored) return e.Reduce("ReduceMean", loss, {}, false);
  Term total = e.Reduce("ReduceSum", loss, {}, false);
  if (reduction == kSum) return total;
  return total / e.Reduce("ReduceSum", masked(weight ? weight : e.Like(1, loss)), {}, false);
}

Term NegativeLogLikelihoodLoss(Emitter& e) {
  return e.CastLike(LossOf(e, Widened(e, e.Input(0))), e.Input(0));
}

Term SoftmaxCrossEntropyLoss(Emitter& e) {
  const Term log_probabilities = SoftmaxOf(e, Widened(e, e.Input(0)), 1, true);
  if (e.HasOutput(1)) e.SetOutput(1, e.CastLike(log_probabilities, e.Input(0)));
  return e.CastLike(LossOf(e, log_probabilities), e.Input(0));
}

Term DynamicQuantizeLinear(Emitter& e) {
  const Term x = e.Input(0), zero = e.Number(0, kFloat32), top = e.Number(255, kFloat32);
  const Term low = e.Op("Min", {e.Reduce("ReduceMin", x, {}, false), zero});
  const Term span = e.Op("Max", {e.Reduce("ReduceMax", x, {}, false), zero}) - low;
  // An input of zeros has no span, and gets the scale 1.
  const Term scale = e.Where(zero < span, span, top) / top;
  const Term offset = e.Op("Clip", {e.Op("Neg", {low / scale}), zero, top});
  const Term zero_point = e.Cast(e.Op("Round", {offset}), kUInt8);
  e.SetOutput(1, scale);
  e.SetOutput(2, zero_point);
  return e.Op("QuantizeLinear", {x, scale, zero_point});
}

[[maybe_unused]] const bool kAdded = AddBodies({
    {"DynamicQuantizeLinear", 11, DynamicQuantizeLinear},
    {"GroupNormalization", 18, GroupNormalization},
    {"LayerNormalization", 17, LayerNormalization},
    {"LogCumSumExp", 29, LogCumSumExp},
    {"LogSoftmax", 13, Softmax},
    {"MeanVarianceNormalization", 9, MeanVarianceNormalization},
    {"NegativeLogLikelihoodLoss", 12, NegativeLogLikelihoodLoss},
    {"RMSNormalization", 23, RmsNormalization},
    {"ReduceL1", 7, ReduceL1},
    {"ReduceL2", 7, ReduceL2},
    {"ReduceLogSum", 7, ReduceLogSum},
    {"ReduceLogSumExp", 9, ReduceLogSumExp},
    {"ReduceSumSquare", 7, ReduceSumSquare},
    {"Softmax", 13, Softmax},
    {"SoftmaxCrossEntropyLoss", 12, SoftmaxCrossEntropyLoss},
});

}  // namespace
}  // namespace sard::ops
