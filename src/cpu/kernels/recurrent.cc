// LSTM, GRU and RNN with their default activations. The inputs' share of every step is one matrix
// product ahead of the loop, and the two directions run side by side.
#include "ops/recurrent.h"

#include "cpu/kernels/tuned.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/matrix/weight_memory.h"
#include "ref/copier.h"
#include "sard/cancel.h"

namespace sard::cpu {
namespace {

using Op = ops::Recurrent;
using simd::Activation;
using simd::Arithmetic;

class RecurrentKernel final : public Kernel {
 public:
  explicit RecurrentKernel(const Request& request) : op_(*request.op.As<Op>()) {
    const StoredTensor &w = *request.constants[Op::kW], &r = *request.constants[Op::kR];
    size_ = r.dims[2];
    const int64_t gates = op_.num_gates() * size_;
    // GRU's last gate has to wait for its reset gate.
    const int64_t early = op_.kind == Op::Kind::kGru ? 2 * size_ : gates;
    input_weights_ =
        PackedWeights::FromColumns(w.data, op_.num_directions(), gates, w.dims[2], 1, request.pool);
    const StoredTensor* stored_bias = ConstantInput(request, Op::kBias);
    const std::vector<float> biases = PackBias(stored_bias, op_.num_directions() * 2 * gates);
    const auto line = static_cast<int64_t>(size_ * sizeof(float));
    std::vector<Bytes> parts;
    for (int d = 0; d < op_.num_directions(); ++d) {
      const auto pack = [&](int64_t first, int64_t count) {
        parts.push_back(r.data.Slice((d * gates + first) * line, count * line));
        return PackedWeights::FromColumns(parts.back(), 1, count, size_, 1, request.pool);
      };
      Direction& direction = directions_[d];
      direction.weights = pack(0, early);
      if (early < gates) direction.late_weights = pack(early, size_);
      const float *own = &biases[d * 2 * gates], *recurrent = own + gates;
      direction.bias.assign(own, own + gates);
      const int64_t merged = op_.linear_before_reset ? early : gates;
      for (int64_t i = 0; i < merged; ++i) direction.bias[i] += recurrent[i];
      direction.late_bias.assign(recurrent + merged, recurrent + gates);
    }
    ReadBackFromParts(r.data, std::move(parts));
  }

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape& x = ctx.Input(Op::kX).shape();
    const int64_t steps = x[0], batch = x[1], directions = op_.num_directions();
    const Multiplier multiplier(input_weights_.matrix(), steps * batch, directions, ctx.pool());
    // Two directions take a thread each. One shares out each step.
    const auto tasks_for = [&](const Matrix& b) {
      const int threads = directions == 1 ? ctx.pool().threads() : 1;
      return Partition(ProductWork(multiplier.tile(), b, batch, 1, threads), ThisProcessor().caches,
                       threads);
    };
    const Tasks early = tasks_for(directions_[0].weights.matrix()),
                late = op_.kind == Op::Kind::kGru ? tasks_for(directions_[0].late_weights.matrix())
                                                  : Tasks();
    return MakeRoute("recurrent",
                     [=, this](StepContext& ctx) { Run(ctx, multiplier, early, late); });
  }
  bool Consumes(int input) const override { return input >= Op::kW && input <= Op::kBias; }

 private:
  void Run(StepContext& ctx, const Multiplier& multiplier, const Tasks& early,
           const Tasks& late) const {
    const Tensor& x = ctx.Input(Op::kX);
    const int64_t steps = x.shape()[0], batch = x.shape()[1], state = batch * size_;
    const int64_t directions = op_.num_directions(), gates = op_.num_gates() * size_;
    ScratchLayout scratch;
    const auto sums = scratch.Reserve(CheckedMul(steps * batch, gates), directions);
    const auto hiddens = scratch.Reserve(state, directions),
               cells = scratch.Reserve(state, directions);
    const bool ragged = ctx.HasInput(Op::kLengths);
    const auto earlier = scratch.Reserve(ragged ? 2 * state : 0, directions);
    const auto lengths = scratch.Reserve<int64_t>(batch);
    scratch.Allocate(ctx);
    for (int64_t b = 0; b < batch; ++b) {
      scratch.Get(lengths)[b] =
          ragged ? ref::LengthOfSample(ctx.Input(Op::kLengths), b, steps) : steps;
    }
    multiplier.Run(ctx.pool(), [&](int64_t d) {
      const Matrix w = input_weights_.matrix().Item(d);
      return MatrixProduct{{x.data<float>(), w.depth, w.depth}, steps * batch,        w,
                           {directions_[d].bias.data()},        scratch.Get(sums, d), gates};
    });
    ctx.pool().For(directions, [&](int64_t d, int) {
      float *hidden = scratch.Get(hiddens, d), *cell = scratch.Get(cells, d);
      for (const auto& [input, target] :
           {std::pair(Op::kInitialH, hidden), std::pair(Op::kInitialC, cell)}) {
        const float* initial = FloatsOrNull(ctx, input);
        initial ? std::copy_n(initial + d * state, state, target)
                : std::fill_n(target, state, 0.0F);
      }
      for (int64_t i = 0; i < steps; ++i) {
        CheckCancelled();
        const int64_t t = op_.RunsBackwards(static_cast<int>(d)) ? steps - 1 - i : i;
        const Step step = {directions_[d].weights.matrix(),
                           directions_[d].late_weights.matrix(),
                           directions_[d].late_bias.data(),
                           scratch.Get(sums, d) + t * batch * gates,
                           hidden,
                           cell,
                           batch,
                           i % 2 == 1,
                           multiplier.tile(),
                           early,
                           late,
                           ctx.pool()};
        float* kept = scratch.Get(earlier, d);
        if (ragged) std::copy_n(cell, state, std::copy_n(hidden, state, kept));
        RunStep(step);
        float* y =
            ctx.HasOutput(0) ? ctx.Output(0).data<float>() + (t * directions + d) * state : nullptr;
        if (y) std::copy_n(hidden, state, y);
        // A sequence that does not reach this step gives zeros, and gets its state back.
        for (int64_t b = 0; ragged && b < batch; ++b) {
          if (t < scratch.Get(lengths)[b]) continue;
          std::copy_n(kept + b * size_, size_, hidden + b * size_);
          std::copy_n(kept + state + b * size_, size_, cell + b * size_);
          if (y) std::fill_n(y + b * size_, size_, 0.0F);
        }
      }
      for (const auto& [output, source] : {std::pair(1, hidden), std::pair(2, cell)}) {
        for (int64_t b = 0; ctx.HasOutput(output) && b < batch; ++b) {
          float* target = ctx.Output(output).data<float>() + d * state + b * size_;
          scratch.Get(lengths)[b] > 0 ? std::copy_n(source + b * size_, size_, target)
                                      : std::fill_n(target, size_, 0.0F);
        }
      }
    });
  }

  struct Direction {
    PackedWeights weights, late_weights;
    std::vector<float> bias, late_bias;
  };
  struct Step {
    const Matrix &weights, &late_weights;
    const float* late_bias;
    float* sums;  // [batch, gates]. It starts with the inputs' share.
    float* hidden;
    float* cell;  // GRU's temporary.
    int64_t batch;
    bool reversed;
    const simd::FloatTile& tile;
    const Tasks &tasks, &late_tasks;
    ThreadPool& pool;
  };

  // Weights that overflow the cache would miss it every time if each step read them in the same
  // order. So every other step starts with those that the one before ended on.
  static void MultiplyStep(const Step& step, const Tasks& tasks, const MatrixProduct& product) {
    const int64_t group = 4 * product.b.panel_width;
    tasks.Run(step.pool, [&](const Task& task) {
      const int64_t count = DivideUp(task.columns.size(), group);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t column = task.columns.begin + (step.reversed ? count - 1 - i : i) * group;
        MultiplyPart(step.tile, product, task.rows,
                     {column, std::min(column + group, task.columns.end)});
      }
    });
  }

  void RunStep(const Step& step) const {
    const int64_t gates = op_.num_gates() * size_;
    const Activation activation = {op_.kind == Op::Kind::kGru ? Activation::kSigmoid
                                                              : Activation::kIdentity};
    MultiplyStep(step, step.tasks,
                 {{step.hidden, size_, size_},
                  step.batch,
                  step.weights,
                  {nullptr, step.sums, gates, activation},
                  step.sums,
                  gates});
    if (op_.kind == Op::Kind::kGru) return FinishGru(step);
    if (op_.kind == Op::Kind::kRnn) {
      return simd::Activate({Activation::kTanh}, {step.sums, gates},
                            {step.hidden, size_, step.batch, size_});
    }
    for (int64_t i = 0; i < step.batch; ++i) {
      simd::LstmCell(step.sums + i * gates, step.cell + i * size_, step.hidden + i * size_, size_);
    }
  }

  void FinishGru(const Step& step) const {
    const int64_t gates = 3 * size_;
    const auto block = [&](float* data, int64_t stride) {
      return simd::Block{data, stride, step.batch, size_};
    };
    const auto read = [](const simd::Block& from) { return simd::Operand{from.data, from.stride}; };
    const simd::Block update = block(step.sums, gates), reset = block(step.sums + size_, gates),
                      fresh = block(step.sums + 2 * size_, gates),
                      hidden = block(step.hidden, size_), temporary = block(step.cell, size_);
    const Matrix& weights = step.late_weights;
    if (op_.linear_before_reset) {
      MultiplyStep(step, step.late_tasks,
                   {{hidden.data, size_, size_},
                    step.batch,
                    weights,
                    {step.late_bias},
                    temporary.data,
                    size_});
      simd::Combine(Arithmetic::kMul, read(temporary), read(reset), temporary);
      simd::Combine(Arithmetic::kAdd, read(fresh), read(temporary), fresh);
    } else {
      simd::Combine(Arithmetic::kMul, read(hidden), read(reset), temporary);
      MultiplyStep(step, step.late_tasks,
                   {{temporary.data, size_, size_},
                    step.batch,
                    weights,
                    {nullptr, fresh.data, gates},
                    fresh.data,
                    gates});
    }
    // hidden = update * hidden + (fresh - update * fresh), which is exact for a gate of 0 or 1.
    simd::Activate({Activation::kTanh}, read(fresh), fresh);
    simd::Combine(Arithmetic::kMul, read(hidden), read(update), hidden);
    simd::Combine(Arithmetic::kMul, read(update), read(fresh), update);
    simd::Combine(Arithmetic::kSub, read(fresh), read(update), fresh);
    simd::Combine(Arithmetic::kAdd, read(hidden), read(fresh), hidden);
  }

  const Op& op_;
  int64_t size_;
  PackedWeights input_weights_;
  Direction directions_[2];
};

std::unique_ptr<Kernel> MakeRecurrent(const Request& request) {
  const Op& op = *request.op.As<Op>();
  const Node& node = request.node;
  const auto is_weight = [&](int input) {
    return request.constants[input] && !request.constants[input]->data.empty();
  };
  if (!TakesFloat32(request) || !op.HasDefaultActivations() || op.clip || op.batch_first ||
      op.couples_input_forget || node.HasInput(Op::kPeepholes) || !is_weight(Op::kW) ||
      !is_weight(Op::kR) || (node.HasInput(Op::kBias) && !is_weight(Op::kBias))) {
    return nullptr;
  }
  return std::make_unique<RecurrentKernel>(request);
}
SARD_TUNED_KERNEL(Op, MakeRecurrent);

}  // namespace
}  // namespace sard::cpu
