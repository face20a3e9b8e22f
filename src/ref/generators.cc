#include "ops/generators.h"

#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

void FillWithFirst(const Tensor& source, Tensor& target) {
  CopyStrided(source, 0, {target.size()}, {0}, target);
}

void Run(const ops::ConstantOfShape& op, StepContext& ctx) {
  FillWithFirst(op.value, ctx.Output(0));
}
SARD_REFERENCE_KERNEL(ConstantOfShape);

void Run(const ops::Range& /*op*/, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const auto run = [&]<class T>(T) {
    const T start = ctx.Input(0).At<T>(0), delta = ctx.Input(2).At<T>(0);
    ForEachChunk(output.size(), [&](Chunk chunk) {
      T values[kChunkSize];
      for (int i = 0; i < chunk.size; ++i) values[i] = start + T(chunk.first + i) * delta;
      WriteChunk(values, chunk, output);
    });
  };
  IsFloat(output.type()) ? run(double{}) : run(uint64_t{});
}
SARD_REFERENCE_KERNEL(Range);

void Run(const ops::EyeLike& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const int64_t columns = output.shape()[1];
  ForEachChunk(output.size(), [&](Chunk chunk) {
    bool values[kChunkSize];
    for (int i = 0; i < chunk.size; ++i) {
      values[i] = (chunk.first + i) % columns - (chunk.first + i) / columns == op.diagonal;
    }
    WriteChunk(values, chunk, output);
  });
}
SARD_REFERENCE_KERNEL(EyeLike);

void Run(const ops::OneHot& op, StepContext& ctx) {
  const Tensor &indices = ctx.Input(0), &values = ctx.Input(2);
  Tensor& output = ctx.Output(0);
  FillWithFirst(values, output);
  const AxisSplit split(output.shape(), NormalizeAxis(op.axis, output.rank()));
  const bool wraps = op.wraps && !IsUnsignedInteger(indices.type());
  for (int64_t row = 0; row < split.rows(); ++row) {
    auto index = indices.At<int64_t>(row);
    if (index < 0 && wraps) index += split.length;
    if (index >= 0 && index < split.length) CopyElements(values, 1, output, split.At(row, index));
  }
}
SARD_REFERENCE_KERNEL(OneHot);

}  // namespace
}  // namespace sard::ref
