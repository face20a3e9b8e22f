#include "ops/ml_features.h"

#include <cmath>

#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

void Run(const ops::ArrayFeatureExtractor& /*op*/, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  Tensor& output = ctx.Output(0);
  const int64_t* indices = ctx.Input(1).data<int64_t>();
  const int64_t features = x.shape().back(), count = ctx.Input(1).size();
  ForEachChunk(output.size(), [&](Chunk chunk) {
    int64_t positions[kChunkSize];
    for (int i = 0; i < chunk.size; ++i) {
      const int64_t at = chunk.first + i, index = indices[at % count];
      if (index < 0 || index >= features) {
        Fail<RunError>("the index {} is out of range for {} features. Use one from 0 to {}.", index,
                       features, features - 1);
      }
      positions[i] = at / count * features + index;
    }
    GatherElements(x, positions, chunk.size, output.bytes() + chunk.first * ElementSize(x.type()));
  });
}
SARD_REFERENCE_KERNEL(ArrayFeatureExtractor);

void Run(const ops::Binarizer& op, StepContext& ctx) {
  const ChunkReader input(ctx.Input(0));
  ForEachChunk(ctx.Input(0).size(), [&](Chunk chunk) {
    double x[kChunkSize];
    input.Read(chunk, x);
    for (int i = 0; i < chunk.size; ++i) x[i] = x[i] > op.threshold;
    WriteChunk(x, chunk, ctx.Output(0));
  });
}
SARD_REFERENCE_KERNEL(Binarizer);

void Run(const ops::FeatureVectorizer& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const int64_t rows = output.shape()[0], total = output.shape()[1];
  std::fill_n(output.data<float>(), output.size(), 0);
  int64_t start = 0;
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    const Tensor& x = ctx.Input(i);
    const int64_t own = x.size() / rows, width = op.widths.empty() ? own : op.widths[i];
    for (int64_t row = 0; row < rows; ++row)
      CopyElements(x, row * own, output, row * total + start, std::min(own, width));
    start += width;
  }
}
SARD_REFERENCE_KERNEL(FeatureVectorizer);

void Run(const ops::Imputer& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const ChunkReader reader(input);
  const Shape spread = op.replacements.size() == 1 ? Shape() : op.replacements.shape();
  const ChunkReader replacements(op.replacements, spread, input.shape());
  WithComputeType(input.type(), [&]<class T>(T) {
    const T missing = op.missing.At<T>(0);
    ForEachChunk(input.size(), [&](Chunk chunk) {
      T x[kChunkSize], others[kChunkSize];
      reader.Read(chunk, x);
      replacements.Read(chunk, others);
      for (int i = 0; i < chunk.size; ++i) {
        if (x[i] == missing || (std::isnan(x[i]) && std::isnan(missing))) x[i] = others[i];
      }
      WriteChunk(x, chunk, ctx.Output(0));
    });
  });
}
SARD_REFERENCE_KERNEL(Imputer);

void Run(const ops::Normalizer& op, StepContext& ctx) {
  using enum ops::Normalizer::Norm;
  const Tensor& input = ctx.Input(0);
  const int64_t features = input.shape().back();
  const std::span x(reinterpret_cast<double*>(ctx.Scratch(features * sizeof(double))), features);
  float* y = ctx.Output(0).data<float>();
  for (int64_t first = 0; first < input.size(); first += features) {
    ConvertElements(input.type(), input.bytes() + first * ElementSize(input.type()), kFloat64,
                    x.data(), features);
    double norm = op.norm == kMax ? x[0] : 0;
    for (const double value : x) {
      norm = op.norm == kMax ? Larger(norm, value)
                             : norm + (op.norm == kL1 ? std::abs(value) : value * value);
    }
    if (op.norm == kL2) norm = std::sqrt(norm);
    for (const double value : x) *y++ = static_cast<float>(norm == 0 ? value : value / norm);
  }
}
SARD_REFERENCE_KERNEL(Normalizer);

void Run(const ops::Scaler& op, StepContext& ctx) {
  const ChunkReader input(ctx.Input(0));
  float* y = ctx.Output(0).data<float>();
  size_t offset = 0, scale = 0;
  ForEachChunk(ctx.Input(0).size(), [&](Chunk chunk) {
    double x[kChunkSize];
    input.Read(chunk, x);
    for (int i = 0; i < chunk.size; ++i) {
      *y++ = static_cast<float>((x[i] - op.offsets[offset]) * op.scales[scale]);
      if (++offset == op.offsets.size()) offset = 0;
      if (++scale == op.scales.size()) scale = 0;
    }
  });
}
SARD_REFERENCE_KERNEL(Scaler);

}  // namespace
}  // namespace sard::ref
