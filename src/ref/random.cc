#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "base/split_mix.h"
#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

// The SplitMix64 algorithm. Unlike the standard library's distributions, it gives the same numbers
// everywhere.
class Generator {
 public:
  Generator(std::optional<uint64_t> seed, StepContext& ctx) : state_(seed ? *seed : ctx.Seed()) {
    state_ = Next();  // So that related seeds do not give shifted copies of one stream.
  }

  // From 0 up to 1, on a grid of 2^-bits.
  double Uniform(int bits = 53) {
    return std::ldexp(static_cast<double>(Next() >> (64 - bits)), -bits);
  }
  double Normal() {  // The Box-Muller transform.
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

 private:
  uint64_t Next() { return NextRandomBits(state_); }

  uint64_t state_;
};

int SignificantBits(ElementType type) {
  return type == kFloat64 ? 53 : type == kFloat32 ? 24 : type == kFloat16 ? 11 : 8;
}

void Run(const ops::Random& op, StepContext& ctx) {
  Generator generator(op.seed, ctx);
  Tensor& output = ctx.Output(0);
  const int bits = SignificantBits(output.type());  // With more, a sample could round up to 1.
  ForEachChunk(output.size(), [&](Chunk chunk) {
    double values[kChunkSize];
    for (int i = 0; i < chunk.size; ++i) {
      values[i] = op.offset + op.scale * (op.normal ? generator.Normal() : generator.Uniform(bits));
    }
    WriteChunk(values, chunk, output);
  });
}
SARD_REFERENCE_KERNEL(Random);

void Run(const ops::Bernoulli& op, StepContext& ctx) {
  Generator generator(op.seed, ctx);
  std::vector<double> values = ctx.Input(0).ToVector<double>();
  for (double& value : values) value = generator.Uniform() < value;
  ctx.Output(0).Assign(values);
}
SARD_REFERENCE_KERNEL(Bernoulli);

void Run(const ops::Multinomial& op, StepContext& ctx) {
  Generator generator(op.seed, ctx);
  std::vector<double> logits = ctx.Input(0).ToVector<double>();
  const int64_t rows = ctx.Input(0).shape()[0], classes = ctx.Input(0).shape()[1];
  std::vector<int64_t> samples;
  for (int64_t row = 0; row < rows; ++row) {
    const std::span bounds(logits.data() + row * classes, classes);
    double peak = -INFINITY, total = 0;
    for (const double logit : bounds) peak = Larger(peak, logit);
    if (!std::isfinite(peak)) {
      Fail<RunError>("the largest logit of row {} is {}, so no class can be drawn. Make it finite.",
                     row, peak);
    }
    for (double& bound : bounds) bound = total += std::exp(bound - peak);
    for (int64_t i = 0; i < op.sample_size; ++i) {
      const double draw = (1 - generator.Uniform()) * total;
      samples.push_back(std::lower_bound(bounds.begin(), bounds.end(), draw) - bounds.begin());
    }
  }
  ctx.Output(0).Assign(samples);
}
SARD_REFERENCE_KERNEL(Multinomial);

void Run(const ops::Dropout& op, StepContext& ctx) {
  using enum ops::Dropout::Training;
  const Tensor& data = ctx.Input(0);
  const bool trains = op.training == kByInput ? ctx.Input(2).At<bool>(0) : op.training == kAlways;
  const double ratio = !trains ? 0 : ctx.HasInput(1) ? ctx.Input(1).At<double>(0) : op.ratio;
  if (!(ratio >= 0 && ratio < 1))
    Fail<RunError>("ratio is {}. Use one from 0 up to, but below, 1.", ratio);
  if (ratio == 0) CopyElements(data, 0, ctx.Output(0), 0, data.size());
  if (ratio == 0 && !ctx.HasOutput(1)) return;

  Generator generator(op.seed, ctx);
  const ChunkReader reader(data);
  ForEachChunk(data.size(), [&](Chunk chunk) {
    bool kept[kChunkSize];
    for (int i = 0; i < chunk.size; ++i) kept[i] = generator.Uniform() >= ratio;
    if (ctx.HasOutput(1)) WriteChunk(kept, chunk, ctx.Output(1));
    if (ratio == 0) return;
    double x[kChunkSize];
    reader.Read(chunk, x);
    for (int i = 0; i < chunk.size; ++i) x[i] *= kept[i] / (1 - ratio);
    WriteChunk(x, chunk, ctx.Output(0));
  });
}
SARD_REFERENCE_KERNEL(Dropout);

}  // namespace
}  // namespace sard::ref
