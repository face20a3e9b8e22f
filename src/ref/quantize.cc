#include "ops/quantize.h"

#include <cmath>

#include "base/arithmetic.h"
#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

// A chunk of input 0, with the scale and the zero point of each element.
struct Operands {
  double x[kChunkSize];
  double scale[kChunkSize];
  double zero[kChunkSize];
};

void ReadAt(const Tensor& tensor, const int64_t* positions, int count, double* values) {
  uint64_t gathered[kChunkSize];
  GatherElements(tensor, positions, count, gathered);
  ConvertElements(tensor.type(), gathered, kFloat64, values, count);
}

// `convert` leaves its results in `x`.
void Transform(StepContext& ctx, const ops::Granularity& granularity, CastOptions options,
               FunctionRef<void(Operands&, int count)> convert) {
  const Tensor &x = ctx.Input(0), &scale = ctx.Input(1);
  Tensor& y = ctx.Output(0);
  const bool shared = scale.size() == 1;
  const int axis = shared || x.rank() == 1 ? 0 : NormalizeAxis(granularity.axis, x.rank());
  const AxisSplit split(x.shape(), axis, shared ? axis : axis + 1);
  const int64_t block = granularity.block_size;
  const int64_t blocks = block > 0 ? DivideUp(split.length, block) : 0;
  const ChunkReader reader(x);
  ForEachChunk(x.size(), [&](Chunk chunk) {
    int64_t positions[kChunkSize] = {};
    for (int i = 0; !shared && i < chunk.size; ++i) {
      const int64_t at = chunk.first + i, slice = at / split.inner, k = slice % split.length;
      positions[i] =
          block == 0 ? k
                     : (slice / split.length * blocks + k / block) * split.inner + at % split.inner;
    }
    Operands operands{};
    reader.Read(chunk, operands.x);
    ReadAt(scale, positions, chunk.size, operands.scale);
    if (ctx.HasInput(2)) ReadAt(ctx.Input(2), positions, chunk.size, operands.zero);
    convert(operands, chunk.size);
    ConvertElements(kFloat64, operands.x, y.type(), y.bytes() + chunk.first * ElementSize(y.type()),
                    chunk.size, options);
  });
}

// NaN has no integer. It becomes the lowest, as it does in vector code.
double Saturate(double value, double low, double high) {
  return value > low ? std::min(value, high) : low;
}

void Run(const ops::QuantizeLinear& op, StepContext& ctx) {
  const ElementType type = ctx.Output(0).type();
  ElementType precision = op.precision != kUndefined ? op.precision : ctx.Input(1).type();
  if (precision == kInt32) precision = kFloat64;
  if (precision == kFloat8E8M0) precision = kFloat32;
  const double levels = std::ldexp(1.0, BitWidth(type));
  const double low = IsSignedInteger(type) ? -levels / 2 : 0, high = low + levels - 1;
  const bool to_float = IsFloat(type), shifts = ctx.HasInput(2);
  Transform(ctx, op.granularity, {.saturate = op.saturate}, [&](Operands& in, int count) {
    RoundTo(precision, in.x, count);
    RoundTo(precision, in.scale, count);
    for (int i = 0; i < count; ++i) in.x[i] /= in.scale[i];
    RoundTo(precision, in.x, count);
    for (int i = 0; i < count; ++i) {
      in.x[i] = to_float ? (shifts ? in.x[i] + in.zero[i] : in.x[i])
                         : Saturate(std::nearbyint(in.x[i]) + in.zero[i], low, high);
    }
  });
}
SARD_REFERENCE_KERNEL(QuantizeLinear);

void Run(const ops::DequantizeLinear& op, StepContext& ctx) {
  Transform(ctx, op.granularity, {}, [](Operands& in, int count) {
    for (int i = 0; i < count; ++i) in.x[i] = (in.x[i] - in.zero[i]) * in.scale[i];
  });
}
SARD_REFERENCE_KERNEL(DequantizeLinear);

// This is in float, since the precision decides which way a value near a tie rounds.
void Run(const ops::DynamicQuantizeLinear& /*op*/, StepContext& ctx) {
  const std::span x(ctx.Input(0).data<float>(), ctx.Input(0).size());
  float low = 0, high = 0;
  for (const float value : x) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  const double zero = Saturate(std::nearbyint(-low / scale), 0, 255);
  uint8_t* y = ctx.Output(0).data<uint8_t>();
  for (const float value : x) {
    *y++ = static_cast<uint8_t>(Saturate(std::nearbyint(value / scale) + zero, 0, 255));
  }
  if (ctx.HasOutput(1)) *ctx.Output(1).data<float>() = scale;
  if (ctx.HasOutput(2)) *ctx.Output(2).data<uint8_t>() = static_cast<uint8_t>(zero);
}
SARD_REFERENCE_KERNEL(DynamicQuantizeLinear);

}  // namespace
}  // namespace sard::ref
