#include "ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "base/thread_pool.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using ops::Recurrent;
using enum Recurrent::Inputs;

double Activate(const Recurrent::Activation& f, double x) {
  using enum Recurrent::Activation::Kind;
  switch (f.kind) {
    case kRelu: return x < 0 ? 0 : x;
    case kTanh: return std::tanh(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kAffine: return f.alpha * x + f.beta;
    case kLeakyRelu: return x < 0 ? f.alpha * x : x;
    case kThresholdedRelu: return x < f.alpha ? 0 : x;
    case kScaledTanh: return f.alpha * std::tanh(f.beta * x);
    case kHardSigmoid: return std::clamp(f.alpha * x + f.beta, 0.0, 1.0);
    case kElu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case kSoftsign: return x / (1 + std::abs(x));
    case kSoftplus: break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

// The weights of all directions, and the step from one state to the next.
class Cell {
 public:
  Cell(const Recurrent& op, const StepContext& ctx)
      : op_(op),
        features_(ctx.Input(kX).shape()[2]),
        hidden_(ctx.Input(kR).shape()[2]),
        rows_(hidden_ * op.num_gates()),
        w_(ctx.Input(kW).ToVector<double>()),
        r_(ctx.Input(kR).ToVector<double>()),
        bias_(ValuesOr(ctx, kBias, 2 * rows_ * op.num_directions())),
        peepholes_(ValuesOr(ctx, kPeepholes, 0)) {}

  // Updates `h`, and for an LSTM `c`, in place.
  void Step(int64_t direction, const double* x, double* h, double* c) const {
    const auto from_input = [&](int gate, int64_t i) {
      const int64_t row = gate * hidden_ + i;
      return Dot(w_.data() + (direction * rows_ + row) * features_, x, features_) +
             bias_[direction * 2 * rows_ + row];
    };
    const auto from_state = [&](int gate, int64_t i, const Doubles& state) {
      const int64_t row = gate * hidden_ + i;
      return Dot(&r_[(direction * rows_ + row) * hidden_], state.data(), hidden_) +
             bias_[(direction * 2 + 1) * rows_ + row];
    };
    const Doubles before(h, h + hidden_);
    const auto sum = [&](int gate, int64_t i) {
      return from_input(gate, i) + from_state(gate, i, before);
    };
    const Recurrent::Activation* functions =
        &op_.activations[direction * op_.activations_per_direction()];
    const double limit = op_.clip.value_or(INFINITY);
    const auto f = [&](double v) { return Activate(functions[0], std::clamp(v, -limit, limit)); };
    const auto g = [&](double v) { return Activate(functions[1], std::clamp(v, -limit, limit)); };

    if (op_.kind == Recurrent::Kind::kRnn) {
      for (int64_t i = 0; i < hidden_; ++i) h[i] = f(sum(0, i));
    } else if (op_.kind == Recurrent::Kind::kGru) {
      Doubles reset(hidden_);
      for (int64_t i = 0; i < hidden_; ++i) {
        reset[i] = f(sum(1, i)) * (op_.linear_before_reset ? from_state(2, i, before) : before[i]);
      }
      for (int64_t i = 0; i < hidden_; ++i) {
        const double update = f(sum(0, i));
        const double recalled = op_.linear_before_reset ? reset[i] : from_state(2, i, reset);
        h[i] = (1 - update) * g(from_input(2, i) + recalled) + update * before[i];
      }
    } else {
      for (int64_t i = 0; i < hidden_; ++i) {
        const auto gate = [&](int index) {
          if (peepholes_.empty()) return f(sum(index, i));
          return f(sum(index, i) + peepholes_[(direction * 3 + index) * hidden_ + i] * c[i]);
        };
        const double input = gate(0);
        const double forget = op_.couples_input_forget ? 1 - input : gate(2);
        c[i] = forget * c[i] + input * g(sum(3, i));
        h[i] = gate(1) * Activate(functions[2], c[i]);
      }
    }
  }

 private:
  const Recurrent& op_;
  int64_t features_;
  int64_t hidden_;
  int64_t rows_;
  Doubles w_;
  Doubles r_;
  Doubles bias_;
  Doubles peepholes_;
};

std::vector<int64_t> Lengths(const StepContext& ctx, int64_t batch, int64_t steps) {
  std::vector<int64_t> lengths = ctx.HasInput(kLengths) ? ctx.Input(kLengths).ToVector<int64_t>()
                                                        : std::vector<int64_t>(batch, steps);
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) {
      Fail<RunError>("sequence_lens holds {}, but X has {} steps. Use lengths from 0 to {}.",
                     length, steps, steps);
    }
  }
  return lengths;
}

void Run(const Recurrent& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(kX).shape();
  const int64_t steps = shape[op.batch_first ? 1 : 0];
  const int64_t batch = shape[op.batch_first ? 0 : 1];
  const int64_t directions = op.num_directions();
  const int64_t hidden = ctx.Input(kR).shape()[2];
  Doubles y(CheckRoom(ctx, {steps, directions, batch, hidden}));
  Doubles h = ValuesOr(ctx, kInitialH, CheckRoom(ctx, {directions, batch, hidden}));
  Doubles c = ValuesOr(ctx, kInitialC, std::ssize(h));
  const std::vector<int64_t> lengths = Lengths(ctx, batch, steps);
  const Doubles x = ctx.Input(kX).ToVector<double>();
  const Cell cell(op, ctx);
  const auto run_sequence = [&](int direction, int64_t sample) {
    const int64_t state =
        hidden * (op.batch_first ? sample * directions + direction : direction * batch + sample);
    const int64_t length = lengths[sample];
    for (int64_t step = 0; step < length; ++step) {
      CheckCancelled();
      const int64_t t = op.RunsBackwards(direction) ? length - 1 - step : step;
      const int64_t row = op.batch_first ? sample * steps + t : t * batch + sample;
      cell.Step(direction, x.data() + row * shape[2], &h[state], &c[state]);
      const int64_t target = op.batch_first ? row * directions + direction
                                            : (t * directions + direction) * batch + sample;
      std::copy_n(&h[state], hidden, &y[target * hidden]);
    }
    if (length == 0) {
      std::fill_n(&h[state], hidden, 0);
      std::fill_n(&c[state], hidden, 0);
    }
  };
  ctx.pool().ForRanges(directions * batch, steps * ctx.Input(kR).size(),
                       [&](int64_t begin, int64_t end) {
                         for (int64_t i = begin; i < end; ++i) {
                           run_sequence(static_cast<int>(i / batch), i % batch);
                         }
                       });
  AssignIfWanted(ctx, 0, y);
  AssignIfWanted(ctx, 1, h);
  AssignIfWanted(ctx, 2, c);
}
SARD_REFERENCE_KERNEL(Recurrent);

}  // namespace
}  // namespace sard::ref
