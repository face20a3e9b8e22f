// Each expert multiplies just the tokens that chose it, with weights as narrow as the file's.
#include "ops/mixture_of_experts.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/kernels/tuned.h"
#include "cpu/matrix/coding.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/matrix/weight_memory.h"
#include "kernel/packed_forms.h"
#include "sard/cancel.h"

namespace sard::cpu {
namespace {

using Op = ops::MixtureOfExperts;

// One layer of one expert.
struct PackedLayer {
  PackedWeights weights;
  std::vector<float> bias;
};

// An expert's part of a constant input, with no copy. It is empty if the input is left out.
StoredTensor PartOf(const Request& request, int input, int64_t expert) {
  StoredTensor part;
  const StoredTensor* whole = ConstantInput(request, input);
  if (!whole) return part;
  const size_t bytes = whole->data.size() / whole->dims[0];
  part.type = whole->type;
  part.dims.assign(whole->dims.begin() + 1, whole->dims.end());
  part.data = whole->data.Slice(expert * bytes, bytes);
  return part;
}

PackedWeights Pack(const Op& op, const Op::Layer& layer, const Request& request, int64_t expert,
                   const StoredTensor& stored) {
  const int64_t outputs = stored.dims[0];
  if (layer.bits == 0) {
    return PackedWeights::FromColumns(stored.data, 1, outputs, stored.dims[1], 1, request.pool);
  }
  const int64_t depth = stored.dims[1] * 8 / layer.bits;
  const bool has_blocks = op.block_size != 0;
  const Coding coding = {.bits = layer.bits,
                         .rows = outputs,
                         .columns = depth,
                         .block_rows = 1,
                         .block_columns = has_blocks ? op.block_size : depth,
                         .zero_multiple = has_blocks ? 8 / layer.bits : 1,
                         .default_zero = 1 << (layer.bits - 1)};
  const StoredTensor scales = PartOf(request, layer.scales, expert);
  const StoredTensor zeros = PartOf(request, layer.zero_points, expert);
  const CodedMatrix source(coding, stored, &scales, zeros.data.empty() ? nullptr : &zeros);
  return PackedWeights::FromCodes(source, {.transposed = true, .may_round = false}, request.pool);
}

std::vector<PackedLayer> PackExperts(const Op& op, const Op::Layer& layer, const Request& request) {
  const auto at = [](int input) { return static_cast<size_t>(input); };
  const auto pack = [&] {
    std::vector<PackedLayer> experts;
    std::vector<Bytes> parts;
    const std::vector<int64_t>& dims = request.constants[layer.weights]->dims;
    for (int64_t expert = 0; expert < dims[0]; ++expert) {
      const StoredTensor bias = PartOf(request, layer.bias, expert);
      const StoredTensor stored = PartOf(request, layer.weights, expert);
      parts.push_back(stored.data);
      experts.push_back({Pack(op, layer, request, expert, stored),
                         bias.data.empty() ? std::vector<float>() : PackBias(&bias, dims[1])});
    }
    ReadBackFromParts(request.constants[layer.weights]->data, std::move(parts));
    return experts;
  };
  return request.forms.Get(
      request, {at(layer.weights), at(layer.bias), at(layer.scales), at(layer.zero_points)},
      {layer.bits, op.block_size}, pack);
}

class ExpertsKernel final : public SimpleKernel {
 public:
  explicit ExpertsKernel(const Request& request)
      : op_(*request.op.As<Op>()),
        first_(PackExperts(op_, op_.layers[0], request)),
        second_(PackExperts(op_, op_.layers[1], request)) {}

  void Run(StepContext& ctx) const override {
    const Matrix &up = first_[0].weights.matrix(), &down = second_[0].weights.matrix();
    const int64_t hidden = up.depth, inner = down.depth, experts = std::ssize(first_);
    const int64_t tokens = ctx.Input(Op::kX).size() / hidden;
    ScratchLayout scratch;
    const auto choice_part = scratch.Reserve<Op::Choice>(CheckedMul(tokens, op_.k));
    const auto order_part = scratch.Reserve<int64_t>(tokens * op_.k);
    const auto row_part = scratch.Reserve(tokens * hidden);
    const auto sum_part = scratch.Reserve(CheckedMul(tokens, up.columns));
    const auto inner_part = scratch.Reserve(tokens * inner);
    const auto prepared_part = scratch.Reserve(
        CheckedMul(tokens, std::max(PreparedRowSize(up.narrow), PreparedRowSize(down.narrow))));
    scratch.Allocate(ctx);
    Op::Choice* choices = scratch.Get(choice_part);
    int64_t *order = scratch.Get(order_part), *const last = order + tokens * op_.k;
    float *rows = scratch.Get(row_part), *sums = scratch.Get(sum_part);
    float *activated = scratch.Get(inner_part), *prepared = scratch.Get(prepared_part);

    const float *scores = FloatsOrNull(ctx, Op::kScores), *x = FloatsOrNull(ctx, Op::kX);
    const float* mixing = FloatsOrNull(ctx, Op::kMixingWeights);
    for (int64_t token = 0; token < tokens; ++token) {
      op_.Route(std::span(scores + token * experts, experts),
                mixing ? mixing + token * experts : nullptr, choices + token * op_.k);
    }
    std::iota(order, last, 0);
    std::sort(order, last, [&](int64_t a, int64_t b) {
      return std::pair(choices[a].expert, a) < std::pair(choices[b].expert, b);
    });

    float* y = ctx.Output(0).data<float>();
    std::fill_n(y, tokens * hidden, 0.0F);
    for (int64_t count = 0; order < last; order += count) {
      CheckCancelled();
      const int64_t expert = choices[*order].expert;
      for (count = 0; order + count < last && choices[order[count]].expert == expert; ++count) {
        std::copy_n(x + order[count] / op_.k * hidden, hidden, rows + count * hidden);
      }
      Apply(ctx.pool(), first_[expert], rows, count, sums, prepared);
      constexpr int kActivationCost = 100;
      ctx.pool().ForRanges(count * inner, kActivationCost, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          activated[i] =
              static_cast<float>(op_.Activated(sums + i / inner * up.columns, i % inner, inner));
        }
      });
      Apply(ctx.pool(), second_[expert], activated, count, rows, prepared);
      for (int64_t row = 0; row < count; ++row) {
        const auto weight = static_cast<float>(choices[order[row]].weight);
        float* total = y + order[row] / op_.k * hidden;
        for (int64_t i = 0; i < hidden; ++i) total[i] += weight * rows[row * hidden + i];
      }
    }
  }
  std::string_view name() const override { return "packed experts"; }
  bool Consumes(int input) const override { return IsWeight(input); }

  static bool IsWeight(int input) { return input > Op::kScores && input != Op::kMixingWeights; }

 private:
  static void Apply(ThreadPool& pool, const PackedLayer& layer, const float* x, int64_t rows,
                    float* y, float* prepared) {
    const simd::Epilogue epilogue = {layer.bias.empty() ? nullptr : layer.bias.data()};
    const Matrix& b = layer.weights.matrix();
    const simd::FloatTile tile = simd::BestTile(b.narrow, rows);
    if (tile.prepare) PrepareRows(tile, b, x, rows, prepared, pool);
    const simd::Rows a = {tile.prepare ? prepared : x, RowStride(tile, b), b.depth};
    Multiplier(tile, b, rows, 1, pool).Run(pool, {a, rows, b, epilogue, y, b.columns});
  }

  const Op& op_;
  std::vector<PackedLayer> first_, second_;
};

std::unique_ptr<Kernel> MakeExperts(const Request& request) {
  if (!TakesFloat32(request)) return nullptr;
  for (int input = 0; input < std::ssize(request.node.inputs); ++input) {
    if (!ExpertsKernel::IsWeight(input) || !request.node.HasInput(input)) continue;
    const StoredTensor* constant = ConstantInput(request, input);
    if (!constant || constant->data.empty() || IsHalf(constant->type)) return nullptr;
  }
  return std::make_unique<ExpertsKernel>(request);
}
SARD_TUNED_KERNEL(ops::MixtureOfExperts, MakeExperts);

}  // namespace
}  // namespace sard::cpu
