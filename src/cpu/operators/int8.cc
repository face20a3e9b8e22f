#include "cpu/operators/int8.h"

namespace sard::cpu {

ElementType Int8Product::OutputType() const {
  if (output) return residual ? residual->output.type : output->type;
  return scales.empty() ? kInt32 : kFloat32;
}

void Int8Product::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(kXZero);
  ctx.CheckSingleElement(kXScale);
  ctx.SetElementType(0, OutputType());
  conv ? FusedConv{.conv = *conv}.Infer(ctx) : FusedGemm{.transposed = transposed}.Infer(ctx);
}

Dim Int8Product::Flops(const ShapeContext& ctx) const {
  return 2 * Product(ctx.Output(0).dims()) *
         FloorDiv(Product(ctx.Input(kWeights).dims()), columns());
}

void Int8MaxPool::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, ctx.Input(0).element_type());
  pool.Infer(ctx);
}

void Int8Lookup::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, type);
  if (ctx.HasRank(0)) ctx.SetDims(0, ctx.Input(0).dims());
}

void Int8Chain::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, output ? output->type : kFloat32);
  chain.Infer(ctx);
}

void Int8Mean::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, kFloat32);
  reduce.Infer(ctx);
}

}  // namespace sard::cpu
