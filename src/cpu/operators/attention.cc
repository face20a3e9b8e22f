#include "cpu/operators/attention.h"

#include "ops/movement.h"

namespace sard::cpu {
namespace {

Dims OperandDims(const ShapeContext& ctx, int input, const FusedAttention::Operand& operand) {
  Dims dims;
  for (const int axis : operand.axes) dims.push_back(axis < 0 ? 1 : ctx.Input(input).dim(axis));
  dims[1] = dims[1] * operand.repeats;
  if (operand.stack_axis >= 0 &&
      SurelyLessEqual(ctx.Input(input).dim(operand.stack_axis), operand.stack_index)) {
    Fail<ShapeError>("{} has no part {}.", ctx.DescribeInput(input), operand.stack_index);
  }
  return dims;
}

template <class... Ops>
bool AreEqual(const ops::Operator& a, const ops::Operator& b) {
  return ((a.As<Ops>() && b.As<Ops>() && *a.As<Ops>() == *b.As<Ops>()) || ...);
}

}  // namespace

void FusedAttention::Infer(ShapeContext& ctx) const {
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    if (!ctx.HasRank(i)) return;
  }
  const Dims q = OperandDims(ctx, kQ, operands[kQ]), k = OperandDims(ctx, kK, operands[kK]),
             v = OperandDims(ctx, kV, operands[kV]);
  ctx.Unify(q[3], k[3], "the feature counts of the queries and the keys");
  Dims scores = ctx.Broadcast({q[0], q[1], q[2], 1}, {k[0], k[1], 1, k[2]});
  int mask = kFirstMask;
  for (const ScoreStep& step : steps) {
    if (step.kind == ScoreStep::kCap) continue;
    Dims dims = ctx.Input(mask).dims();
    if (step.heads_for_each != 0) {
      const Dim matrices = Product(dims, 0, ctx.Input(mask).rank() - 2);
      if (matrices.Is(0) && SurelyLessEqual(1, scores[0] * scores[1]))
        Fail<ShapeError>("{} is empty, but the scores are {}.", ctx.DescribeInput(mask), scores);
      dims.erase(dims.begin(), dims.end() - 2);
    }
    scores = ctx.Broadcast(scores, dims);
    ++mask;
  }
  ctx.Unify(scores.back(), v[2], "the counts of keys and of values");
  scores.back() = v[3];
  const Dims result = ctx.Broadcast(scores, {v[0], v[1], 1, 1});
  Dims dims;
  for (const int axis : output_axes) dims.push_back(result[axis]);
  ctx.SetDims(0, std::move(dims));
}

Dim FusedAttention::Flops(const ShapeContext& ctx) const {
  const Dims k = OperandDims(ctx, kK, operands[kK]), v = OperandDims(ctx, kV, operands[kV]);
  return 2 * FloorDiv(Product(ctx.Output(0).dims()), v[3]) * v[2] * (k[3] + v[3]);
}

void KeyEnds::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, kInt64);
  if (!ctx.HasRank(0)) return;
  const ValueType& mask = ctx.Input(0);
  ctx.SetDims(0, {mask.rank() == 4 ? mask.dim(0) : 1, mask.rank() >= 2 ? mask.dim(-2) : 1});
}

void Rotate::Infer(ShapeContext& ctx) const {
  std::optional<Dims> dims = ctx.BroadcastInputs();
  if (!dims) return;
  for (int i = 0; i < 3; ++i) ctx.Unify(ctx.Input(i).dim(-1), dims->back(), "the sizes to turn");
  ctx.SetDims(0, *std::move(dims));
}

Dim Rotate::Flops(const ShapeContext& ctx) const { return 3 * Product(ctx.Output(0).dims()); }

void Append::Infer(ShapeContext& ctx) const { ops::Concat{axis}.Infer(ctx); }

bool IsTuned(const ops::Attention& op, const Node& node, std::span<const ValueType> inputs) {
  using enum ops::Attention::Inputs;
  using enum ops::Attention::Outputs;
  const auto is = [&](int input, ElementType type) { return inputs[input].element_type() == type; };
  return is(kQuery, kFloat32) && is(kValue, kFloat32) && node.HasOutput(kY) &&
         !node.HasOutput(kScores) && !op.RoundsSoftmax(kFloat32) &&
         (!node.HasInput(kMask) || is(kMask, kFloat32) || is(kMask, kBool)) &&
         (!node.HasInput(kPastKey) ||
          (node.HasOutput(kPresentKey) && node.HasOutput(kPresentValue)));
}

bool IsTuned(const ops::GroupQueryAttention& op, const Node& node,
             std::span<const ValueType> inputs) {
  using Op = ops::GroupQueryAttention;
  // The columns of a bias do not slide with the cache.
  return inputs[0].element_type() == kFloat32 && node.HasOutput(Op::kY) &&
         !(op.slides && node.HasInput(Op::kBias));
}

bool AreTwins(const ops::Operator& a, const ops::Operator& b) {
  using Grouped = ops::GroupQueryAttention;
  return AreEqual<FusedAttention, Append, ops::Attention, Caching<ops::Attention>, Grouped,
                  Caching<Grouped>>(a, b);
}

int CacheAxis(const ops::Operator& op, bool first_output) {
  if (const auto* append = op.As<Append>()) return append->axis;
  if (first_output) return -1;
  return op.As<Caching<ops::Attention>>() || op.As<Caching<ops::GroupQueryAttention>>() ? 2 : -1;
}

int UpdatedInput(const ops::Operator& op, const Node& node, int output) {
  using Op = ops::GroupQueryAttention;
  const Op* attention = op.As<Op>();
  if (!attention || attention->RecodesCaches() || !node.HasOutput(Op::kPresentKey) ||
      !node.HasOutput(Op::kPresentValue)) {
    return -1;
  }
  if (output == Op::kPresentKey && node.HasInput(Op::kPastKey)) return Op::kPastKey;
  return output == Op::kPresentValue && node.HasInput(Op::kPastValue) ? Op::kPastValue : -1;
}

}  // namespace sard::cpu
