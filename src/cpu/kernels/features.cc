// The steps with which classical pipelines make their features.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/kernels/tuned.h"
#include "ops/ml_features.h"
#include "ops/text.h"
#include "simd/elementwise.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

// Each n-gram is counted in the bits of its own column, which then become its float.
void RunTfIdf(const ops::TfIdfVectorizer& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const int64_t width = x.shape().back();
  const Tasks tasks =
      Partition({.rows = {.size = ctx.Output(0).size() / op.num_columns, .most = 256},
                 .cost = Real(op.num_columns) + 1024 * Real(width)},
                ctx.pool());
  ScratchLayout scratch;
  const auto token_part = scratch.Reserve<int64_t>(width, tasks.threads());
  const auto found_part = scratch.Reserve<int64_t>(std::ssize(op.prefixes), tasks.threads());
  scratch.Allocate(ctx);
  tasks.Run(ctx.pool(), [&](const Task& task) {
    const std::span tokens(scratch.Get(token_part, task.thread), width);
    int64_t* const found = scratch.Get(found_part, task.thread);
    for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
      float* const y = ctx.Output(0).data<float>() + row * op.num_columns;
      std::fill_n(y, op.num_columns, 0.0F);
      op.ReadTokens(x, row * width, tokens);
      size_t count = 0;
      op.ForEachNGram(tokens, [&](int64_t prefix) {
        float& cell = y[op.prefixes[prefix].column];
        const auto times = std::bit_cast<uint32_t>(cell);
        if (times == 0) found[count++] = prefix;
        cell = std::bit_cast<float>(times + (times < UINT32_MAX));
      });
      for (const int64_t prefix : std::span(found, count)) {
        const auto [column, weight] = op.prefixes[prefix];
        const uint32_t times =
            op.mode == ops::TfIdfVectorizer::Mode::kIdf ? 1 : std::bit_cast<uint32_t>(y[column]);
        y[column] = 0 + static_cast<float>(times) * weight;
      }
    }
  });
}

std::unique_ptr<Kernel> MakeTfIdf(const Request& request) {
  std::vector<int64_t> columns;
  for (const auto& prefix : request.op.As<ops::TfIdfVectorizer>()->prefixes) {
    if (prefix.column >= 0) columns.push_back(prefix.column);
  }
  std::ranges::sort(columns);
  if (std::ranges::adjacent_find(columns) != columns.end()) return nullptr;
  return MakePlain<ops::TfIdfVectorizer, RunTfIdf>(request, "n-gram counts");
}
SARD_TUNED_KERNEL(ops::TfIdfVectorizer, MakeTfIdf);

double NormOf(ops::Normalizer::Norm norm, const float* x, float* spare, int64_t size) {
  using enum ops::Normalizer::Norm;
  if (norm == kMax) return simd::ReduceRow(simd::Reduction::kMax, x, size);
  if (norm == kL2) return std::sqrt(simd::ReduceRow(simd::Reduction::kSumSquare, x, size));
  constexpr int64_t kShortRow = 16;
  if (size >= kShortRow) {
    simd::Activate({simd::Activation::kAbs}, {x}, {spare, 0, 1, size});
    return simd::ReduceRow(simd::Reduction::kSum, spare, size);
  }
  double total = 0;
  for (const float value : std::span(x, size)) total += std::abs(value);
  return total;
}

void RunNormalizer(const ops::Normalizer& op, StepContext& ctx) {
  const int64_t size = ctx.Input(0).shape().back();
  const float* const all = ctx.Input(0).data<float>();
  float* const results = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(ctx.Input(0).size() / size, 8 * size + 64, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* x = all + row * size;
      float* y = results + row * size;
      const double norm = NormOf(op.norm, x, y, size), divisor = norm == 0 ? 1 : norm;
      if (const auto rounded = static_cast<float>(divisor); size >= 16 && std::isnormal(rounded)) {
        simd::Combine(simd::Arithmetic::kDiv, {x}, {&rounded, 0, true}, {y, 0, 1, size});
      } else {
        for (int64_t i = 0; i < size; ++i) y[i] = static_cast<float>(x[i] / divisor);
      }
    }
  });
}

std::unique_ptr<Kernel> MakeNormalizer(const Request& request) {
  return TakesFloat32(request) ? MakePlain<ops::Normalizer, RunNormalizer>(request, "normalization")
                               : nullptr;
}
SARD_TUNED_KERNEL(ops::Normalizer, MakeNormalizer);

}  // namespace
}  // namespace sard::cpu
