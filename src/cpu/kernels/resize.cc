// Resize is separable, so it is done one axis at a time, in any layout.
#include "ops/resize.h"

#include <algorithm>

#include "cpu/kernels/tuned.h"
#include "simd/interpolate.h"
#include "tensor/convert.h"

namespace sard::cpu {
namespace {

// Resamples the middle axis of [outer, length, inner].
struct Pass {
  Pass(const AxisSplit& from, int64_t length, const ops::Resize::Taps& taps, const ThreadPool& pool)
      : from(from),
        length(length),
        widest(taps.width),
        tasks(Partition(
            {.columns = {.size = from.outer * length, .most = DivideUp(1 << 22, from.inner)},
             .cost = Real(taps.width + 1) * Real(from.inner + 32)},
            pool)) {
    for (int64_t k = 0; k < length * taps.width; ++k) {
      if (k % taps.width == 0) starts.push_back(std::ssize(indices));
      if (taps.weights[k] == 0) continue;  // It would turn an infinite neighbour into NaN.
      indices.push_back(taps.indices[k]);
      weights.push_back(static_cast<float>(taps.weights[k]));
    }
    starts.push_back(std::ssize(indices));
  }

  AxisSplit from;
  int64_t length;
  int64_t widest;
  std::vector<int64_t> starts;  // Where each output position's taps begin.
  std::vector<int64_t> indices;
  std::vector<float> weights;
  Tasks tasks;

  int64_t output_size() const { return from.rows() * length; }
};

void RunPass(const Pass& pass, const float* x, float* y, const float** rows, int64_t begin,
             int64_t end) {
  const int64_t inner = pass.from.inner;
  int64_t position = begin % pass.length;
  const float* source = x + begin / pass.length * pass.from.length * inner;
  for (int64_t at = begin; at < end; ++at) {
    const int64_t start = pass.starts[position], width = pass.starts[position + 1] - start;
    const int64_t* indices = pass.indices.data() + start;
    const float* weights = pass.weights.data() + start;
    if (width == 0) {
      std::fill_n(y + at * inner, inner, 0.0F);
    } else if (inner == 1) {
      const float first = source[indices[0]];
      float sum = weights[0] * first;
      bool is_flat = true;
      for (int64_t k = 1; k < width; ++k) {
        sum += weights[k] * source[indices[k]];
        is_flat &= source[indices[k]] - first == 0;
      }
      y[at] = is_flat ? first : sum;
    } else {
      for (int64_t k = 0; k < width; ++k) rows[k] = source + indices[k] * inner;
      simd::Interpolate(rows, weights, width, y + at * inner, inner);
    }
    if (++position == pass.length) {
      position = 0;
      source += pass.from.length * inner;
    }
  }
}

class ResizeKernel final : public Kernel {
 public:
  explicit ResizeKernel(const Request& request) : op_(*request.op.As<ops::Resize>()) {}

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    std::vector<Pass> passes = ListPasses(ctx);
    int64_t largest = 0, widest = 0;
    for (const Pass& pass : passes) {
      if (&pass != &passes.back()) largest = std::max(largest, pass.output_size());
      widest = std::max(widest, pass.widest);
    }
    ScratchLayout layout;
    const auto between = layout.Reserve(largest, std::clamp<int64_t>(std::ssize(passes) - 1, 0, 2));
    const auto rows = layout.Reserve<const float*>(widest, ctx.pool().threads());
    return MakeRoute("separable resize", [=, passes = std::move(passes)](StepContext& ctx) {
      if (passes.empty())
        return CopyElements(ctx.Input(0), 0, ctx.Output(0), 0, ctx.Output(0).size());
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      const float* x = ctx.Input(0).data<float>();
      for (const Pass& pass : passes) {
        float* y = &pass == &passes.back() ? ctx.Output(0).data<float>()
                                           : scratch.Get(between, (&pass - passes.data()) % 2);
        pass.tasks.Run(ctx.pool(), [&](const Task& task) {
          RunPass(pass, x, y, scratch.Get(rows, task.thread), task.columns.begin, task.columns.end);
        });
        x = y;
      }
    });
  }

 private:
  // The shape rule reads the scales too, so a change in them brings a new route.
  std::vector<Pass> ListPasses(StepContext& ctx) const {
    const Shape& input = ctx.Input(0).shape();
    const std::vector<ops::Resize::Axis> axes = op_.Resolve(
        input, nullptr, ctx.OptionalInput(op_.scales_input), ctx.OptionalInput(op_.sizes_input));
    std::vector<Pass> passes;
    Shape shape = input;
    // Axes that shrink go first, so that no step is larger than both ends. Of those that grow, the
    // inner ones go first, which leaves the most output to the passes with the longest rows.
    for (const bool shrinking : {true, false}) {
      for (int axis = shape.rank() - 1; axis >= 0; --axis) {
        if ((axes[axis].output < axes[axis].input) != shrinking) continue;
        const ops::Resize::Taps taps = op_.TapsAlong(axes[axis]);
        if (taps.is_identity) continue;
        passes.emplace_back(AxisSplit(shape, axis), axes[axis].output, taps, ctx.pool());
        shape[axis] = axes[axis].output;
      }
    }
    return passes;
  }

  const ops::Resize& op_;
};

std::unique_ptr<Kernel> MakeResize(const Request& request) {
  const bool crops =
      request.op.As<ops::Resize>()->coordinates == ops::Resize::Coordinates::kCropAndResize;
  return TakesFloat32(request) && !crops ? std::make_unique<ResizeKernel>(request) : nullptr;
}
SARD_TUNED_KERNEL(ops::Resize, MakeResize);

}  // namespace
}  // namespace sard::cpu
