#include "ops/mixture_of_experts.h"

#include "ref/codes.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using Op = ops::MixtureOfExperts;

// The weights of one output of one expert.
Doubles WeightsOf(const Op& op, const StepContext& ctx, const Op::Layer& layer, int64_t expert,
                  int64_t output) {
  const Tensor& stored = ctx.Input(layer.weights);
  const int64_t outputs = stored.shape()[1], row = expert * outputs + output;
  const int64_t depth = layer.Depth(stored.shape()), blocks = op.Blocks(depth);
  Doubles weights(depth);
  for (int64_t i = 0; i < depth; ++i) weights[i] = CodeAt(stored, layer.bits, row * depth + i);
  if (layer.bits == 0) return weights;
  const Tensor* zero_points = ctx.OptionalInput(layer.zero_points);
  const int per_byte = 8 / layer.bits;
  const int64_t first_zero = op.block_size == 0 ? expert * RoundUp(outputs, per_byte) + output
                                                : row * RoundUp(blocks, per_byte);
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t block = op.block_size == 0 ? 0 : i / op.block_size;
    weights[i] -=
        zero_points ? CodeAt(*zero_points, layer.bits, first_zero + block) : 1 << (layer.bits - 1);
    weights[i] *= ctx.Input(layer.scales).At<double>(row * blocks + block);
  }
  return weights;
}

// `x` has a row for each of the expert's tokens, and so has the result.
Doubles Apply(const Op& op, const StepContext& ctx, const Op::Layer& layer, int64_t expert,
              const Doubles& x, int64_t rows) {
  const int64_t outputs = ctx.Input(layer.weights).shape()[1], depth = std::ssize(x) / rows;
  const Tensor* bias = ctx.OptionalInput(layer.bias);
  Doubles y(CheckRoom(ctx, {rows, outputs}));
  for (int64_t output = 0; output < outputs; ++output) {
    CheckCancelled();
    const Doubles weights = WeightsOf(op, ctx, layer, expert, output);
    const double shift = bias ? bias->At<double>(expert * outputs + output) : 0;
    for (int64_t row = 0; row < rows; ++row) {
      y[row * outputs + output] = Dot(&x[row * depth], weights.data(), depth) + shift;
    }
  }
  return y;
}

void Run(const Op& op, StepContext& ctx) {
  const Shape& second = ctx.Input(op.layers[1].weights).shape();
  const int64_t experts = second[0], hidden = second[1], inner = op.layers[1].Depth(second);
  const Doubles x = ctx.Input(Op::kX).ToVector<double>();
  const std::vector<float> scores = ctx.Input(Op::kScores).ToVector<float>();
  std::vector<float> mixing;
  if (ctx.HasInput(Op::kMixingWeights)) mixing = ctx.Input(Op::kMixingWeights).ToVector<float>();

  std::vector<std::vector<std::pair<int64_t, double>>> shares(experts);  // Tokens and weights.
  std::vector<Op::Choice> choices(op.k);
  for (int64_t token = 0; token < std::ssize(x) / hidden; ++token) {
    CheckCancelled();
    op.Route(std::span(scores).subspan(token * experts, experts),
             mixing.empty() ? nullptr : &mixing[token * experts], choices.data());
    for (const auto& [expert, weight] : choices) shares[expert].emplace_back(token, weight);
  }

  Doubles y(x.size());
  for (int64_t expert = 0; expert < experts; ++expert) {
    const int64_t rows = std::ssize(shares[expert]);
    if (rows == 0) continue;
    Doubles gathered, activated;
    for (const auto& [token, weight] : shares[expert]) {
      gathered.insert(gathered.end(), x.begin() + token * hidden, x.begin() + (token + 1) * hidden);
    }
    const Doubles sums = Apply(op, ctx, op.layers[0], expert, gathered, rows);
    for (int64_t i = 0; i < rows * inner; ++i) {
      activated.push_back(op.Activated(&sums[i / inner * (sums.size() / rows)], i % inner, inner));
    }
    const Doubles results = Apply(op, ctx, op.layers[1], expert, activated, rows);
    for (int64_t i = 0; i < rows * hidden; ++i) {
      const auto& [token, weight] = shares[expert][i / hidden];
      y[token * hidden + i % hidden] += weight * results[i];
    }
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(MixtureOfExperts);

}  // namespace
}  // namespace sard::ref
