#include "ops/block_quantized.h"

#include "ref/codes.h"
#include "ref/dense.h"

namespace sard::ref {
namespace {

// The block whose scale each step of the depth takes.
std::vector<int64_t> GroupsOf(const ops::MatMulNBits& op, const Tensor* given) {
  std::vector<int64_t> groups(op.depth);
  for (int64_t k = 0; k < op.depth; ++k) {
    groups[k] = given ? given->data<int32_t>()[k] : k / op.block_size;
    if (groups[k] < 0 || groups[k] >= op.blocks()) {
      Fail<RunError>("element {} of g_idx is {}. Use a block from 0 to {}.", k, groups[k],
                     op.blocks() - 1);
    }
  }
  return groups;
}

void Run(const ops::MatMulNBits& op, StepContext& ctx) {
  using Op = ops::MatMulNBits;
  const Tensor& b = ctx.Input(Op::kB);
  const Tensor* zero_points = ctx.OptionalInput(Op::kZeroPoints);
  const Doubles bias = ValuesOr(ctx, Op::kBias, op.columns);
  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  for (int64_t i = 0; i < std::ssize(y); ++i) y[i] = bias[i % op.columns];
  if (b.size() == 0) return ctx.Output(0).Assign(y);

  const Doubles a = ctx.Input(Op::kA).ToVector<double>();
  const Doubles scales = ctx.Input(Op::kScales).ToVector<double>();
  const std::vector<int64_t> groups = GroupsOf(op, ctx.OptionalInput(Op::kGroups));
  const int64_t blocks = op.blocks(), codes = op.codes();
  Doubles weights(op.depth), zeros(blocks, 1 << (op.bits - 1));
  for (int64_t n = 0; n < op.columns; ++n) {
    for (int64_t block = 0; zero_points && block < blocks; ++block) {
      const int64_t stride = zero_points->type() == kUInt8 ? op.packed_zero_points() : blocks;
      zeros[block] = CodeAt(*zero_points, op.bits, n * stride + block);
    }
    for (int64_t k = 0; k < op.depth; ++k) {
      weights[k] =
          (CodeAt(b, op.bits, n * codes + k) - zeros[groups[k]]) * scales[n * blocks + groups[k]];
    }
    for (int64_t row = 0; row < std::ssize(y) / op.columns; ++row) {
      y[row * op.columns + n] += Dot(&a[row * op.depth], weights.data(), op.depth);
    }
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(MatMulNBits);

void Run(const ops::GatherBlockQuantized& op, StepContext& ctx) {
  using Op = ops::GatherBlockQuantized;
  const Tensor &data = ctx.Input(Op::kData), &scales = ctx.Input(Op::kScales);
  const Tensor* zero_points = ctx.OptionalInput(Op::kZeroPoints);
  const int rank = data.rank();
  const int gathered = NormalizeAxis(op.gather_axis, rank);
  const int blocked = NormalizeAxis(op.quantize_axis, rank);
  const auto in_codes = [&](Shape shape) {
    shape[rank - 1] *= op.CodesPerElement(data.type());
    return shape;
  };
  const std::vector<int64_t> indices = ctx.Input(Op::kIndices).ToVector<int64_t>();
  Shape extent = in_codes(data.shape());
  const Shape strides = extent.Strides(), scale_strides = BroadcastStrides(scales.shape(), rank);
  const Shape zero_strides = zero_points ? in_codes(zero_points->shape()).Strides() : Shape();
  const int64_t length = extent[gathered];
  extent[gathered] = std::ssize(indices);

  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  Shape position = Shape::Filled(rank, 0);
  for (int64_t i = 0; i < std::ssize(y); ++i, NextIndex(position, extent)) {
    const int64_t index = indices[position[gathered]];
    if (index < -length || index >= length) continue;
    Shape at = position;
    at[gathered] = index < 0 ? index + length : index;
    const double code = CodeAt(data, op.bits, Offset(at, strides));
    at[blocked] = op.block_size == 0 ? 0 : at[blocked] / op.block_size;
    const double zero = zero_points ? CodeAt(*zero_points, op.bits, Offset(at, zero_strides))
                                    : op.DefaultZeroPoint(data.type());
    y[i] = (code - zero) * scales.At<double>(Offset(at, scale_strides));
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(GatherBlockQuantized);

}  // namespace
}  // namespace sard::ref
