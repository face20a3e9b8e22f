// Products of one input with one or more constant matrices.
#include <array>

#include "cpu/kernels/tuned.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/operators/attention.h"
#include "cpu/operators/fused.h"
#include "kernel/packed_forms.h"
#include "kernel/streaming_route.h"

namespace sard::cpu {
namespace {

// The inputs of its part start at `first`.
PackedWeights Pack(const FusedGemm& op, const Request& request, size_t first) {
  const size_t at[] = {first + FusedGemm::kWeights, first + FusedGemm::kScales,
                       first + FusedGemm::kZeroPoints};
  const StoredTensor& weights = *request.constants[at[0]];
  const auto pack = [&] {
    if (op.coding || op.may_round) {
      const CodedMatrix source(
          op.coding ? *op.coding : Coding{32, weights.dims[0], weights.dims[1]}, weights,
          ConstantInput(request, at[1]), ConstantInput(request, at[2]));
      return PackedWeights::FromCodes(source, {op.transposed, op.may_round}, request.pool);
    }
    const int64_t rows = weights.dims[0], columns = weights.dims[1];
    return op.transposed
               ? PackedWeights::FromColumns(weights.data, 1, rows, columns, 1, request.pool)
               : PackedWeights::FromRows(weights.data, rows, columns, request.pool);
  };
  const Coding coding = op.coding.value_or(Coding{});
  return request.forms.Get(
      request, {at[0], at[1], at[2]},
      {op.transposed, op.may_round, coding.bits, coding.rows, coding.columns, coding.stride,
       coding.block_rows, coding.block_columns, coding.zero_multiple, coding.default_zero},
      pack);
}

// Calls visit(run, is_read) for runs that cover the rows.
void ForEachRun(const StepContext& ctx, Interval rows, FunctionRef<void(Interval, bool)> visit) {
  const Tensor* ends = ctx.OptionalInput(FusedGemm::kEnds);
  const int64_t positions = ends ? ctx.Input(FusedGemm::kX).shape()[1] : 0;
  for (int64_t sample = ends ? rows.begin / positions : 0; ends && sample * positions < rows.end;
       ++sample) {
    const int64_t start = sample * positions;
    const Interval padding = {
        std::max(start + std::min(KeyEnds::Of(*ends, sample), positions), rows.begin),
        std::min(start + positions, rows.end)};
    if (padding.size() <= 0) continue;
    if (rows.begin < padding.begin) visit({rows.begin, padding.begin}, true);
    visit(padding, false);
    rows.begin = padding.end;
  }
  if (rows.size() > 0) visit(rows, true);
}

class GemmKernel final : public Kernel {
 public:
  GemmKernel(const Request& request, std::span<const FusedGemm> ops, bool is_gated)
      : is_gated_(is_gated) {
    for (const FusedGemm& op : ops) {
      const size_t first = parts_.size() * FusedGemm::kNumInputs;
      Part& part = parts_.emplace_back(Part{op.activation, Pack(op, request, first)});
      const Matrix& b = part.weights.matrix();
      if (const StoredTensor* bias = ConstantInput(request, first + FusedGemm::kBias))
        part.bias = PackBias(bias, b.columns);
      part.first_column = is_gated ? 0 : RoundUp(columns_, b.panel_width);
      columns_ = part.first_column + b.columns;
    }
  }

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    Matrix all = parts_[0].weights.matrix();
    Plan plan = {.rows = ctx.Output(0).size() / all.columns};
    for (size_t i = 0; i < parts_.size(); ++i) {
      const simd::NarrowLayout& layout = parts_[i].weights.matrix().narrow;
      plan.tiles[i] = simd::BestTile(layout, plan.rows);
      plan.prepares[i] =
          plan.tiles[i].prepare && (i == 0 || layout != parts_[i - 1].weights.matrix().narrow);
      if (plan.prepares[i]) {
        plan.prepared[i] = plan.scratch.Reserve(CheckedMul(plan.rows, PreparedRowSize(layout)));
      }
    }
    plan.gate = plan.scratch.Reserve(is_gated_ ? ctx.Output(0).size() : 0);
    all.columns = columns_;
    Work work = ProductWork(plan.tiles[0], all, plan.rows, 1, ctx.pool().threads());
    if (is_gated_) work.cost *= 2;
    plan.tasks = Partition(work, ctx.pool());
    const char* kind = is_gated_ ? "gated gemm" : parts_.size() > 1 ? "joined gemm" : "gemm";
    const char* skipping = ctx.HasInput(FusedGemm::kEnds) ? ", skips padding" : "";
    std::string name = Format("{}, {}{}", kind, plan.tiles[0].Label(), skipping);
    const auto run = [this, plan](StepContext& ctx) { Run(plan, ctx); };
    if (plan.rows >= simd::kTileRows || plan.tasks.threads() == 1)
      return MakeRoute(std::move(name), run);
    const auto route = MakeRoute<kernel::StreamingRoute>(std::move(name), run);
    // Joined weights usually lie one after another.
    route->weights = {{all.data, is_gated_ ? parts_[1].weights.matrix().data : nullptr},
                      all.size() * 4};
    return route;
  }
  bool Consumes(int input) const override {
    return input != FusedGemm::kX && input != FusedGemm::kAddend && input != FusedGemm::kEnds;
  }
  bool MayOverwrite(int input) const override { return input == FusedGemm::kAddend; }

 private:
  template <class T>
  using ForEachPart = std::array<T, JoinedGemm::kMostParts>;

  struct Part {
    simd::Activation activation;
    PackedWeights weights;
    std::vector<float> bias = {};
    // Among the columns that tasks are cut from. The two parts of a gate have the same ones.
    int64_t first_column = 0;
  };
  struct Plan {
    int64_t rows;
    ForEachPart<simd::FloatTile> tiles = {};
    // A part that does not prepare the rows reads them as the one before it does, if its tile must.
    ForEachPart<bool> prepares = {};
    ForEachPart<ScratchLayout::Part<float>> prepared = {};
    ScratchLayout::Part<float> gate = {};
    ScratchLayout scratch = {};
    Tasks tasks = {};
  };

  void Run(const Plan& plan, StepContext& ctx) const {
    ScratchLayout scratch = plan.scratch;
    scratch.Allocate(ctx);
    const float *x = ctx.Input(FusedGemm::kX).data<float>(),
                *addend = FloatsOrNull(ctx, FusedGemm::kAddend);
    ForEachPart<const float*> rows = {};
    ForEachPart<float*> outputs = {};
    for (int i = 0; i < std::ssize(parts_); ++i) {
      const Matrix& b = parts_[i].weights.matrix();
      outputs[i] = is_gated_ && i == 1 ? scratch.Get(plan.gate) : ctx.Output(i).data<float>();
      rows[i] = !plan.tiles[i].prepare ? x
                : plan.prepares[i]     ? scratch.Get(plan.prepared[i])
                                       : rows[i - 1];
      if (plan.prepares[i])
        PrepareRows(plan.tiles[i], b, x, plan.rows, scratch.Get(plan.prepared[i]), ctx.pool());
    }
    plan.tasks.Run(ctx.pool(), [&](const Task& task) {
      for (size_t i = 0; i < parts_.size(); ++i) {
        const auto& [activation, weights, bias, first] = parts_[i];
        const Matrix& b = weights.matrix();
        const Interval columns = {std::max<int64_t>(task.columns.begin - first, 0),
                                  std::min(task.columns.end - first, b.columns)};
        if (columns.size() <= 0) continue;
        const MatrixProduct product = {
            .a = {rows[i], RowStride(plan.tiles[i], b), b.depth},
            .rows = plan.rows,
            .b = b,
            .epilogue = {bias.empty() ? nullptr : bias.data(), addend, b.columns, activation},
            .c = outputs[i],
            .c_stride = b.columns};
        ForEachRun(ctx, task.rows, [&](Interval run, bool is_read) {
          if (is_read) return MultiplyPart(plan.tiles[i], product, run, columns);
          for (int64_t row = run.begin; row < run.end; ++row)
            std::fill_n(product.c + row * b.columns + columns.begin, columns.size(), 0.0F);
        });
      }
      if (!is_gated_) return;
      const int64_t at = task.rows.begin * columns_ + task.columns.begin;
      simd::Combine(simd::Arithmetic::kMul, {outputs[0] + at, columns_},
                    {outputs[1] + at, columns_},
                    {outputs[0] + at, columns_, task.rows.size(), task.columns.size()});
    });
  }

  std::vector<Part> parts_;
  int64_t columns_ = 0;
  bool is_gated_;
};

std::unique_ptr<Kernel> MakeGemm(const Request& request) {
  return std::make_unique<GemmKernel>(request, std::span(request.op.As<FusedGemm>(), 1), false);
}
SARD_TUNED_KERNEL(FusedGemm, MakeGemm);

std::unique_ptr<Kernel> MakeJoinedGemm(const Request& request) {
  const JoinedGemm& op = *request.op.As<JoinedGemm>();
  return std::make_unique<GemmKernel>(request, op.parts, op.is_gated);
}
SARD_TUNED_KERNEL(JoinedGemm, MakeJoinedGemm);

}  // namespace
}  // namespace sard::cpu
