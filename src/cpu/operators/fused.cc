#include "cpu/operators/fused.h"

#include <algorithm>
#include <numeric>

namespace sard::cpu {
namespace {

Dims MoveChannelsToFront(Dims dims) {
  std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

// The node as ONNX's layout would have it.
class Turned final : public ShapeContext {
 public:
  Turned(ShapeContext& real, Dims channels_last)
      : ShapeContext(real.node()),
        real_(real),
        x_(kFloat32, MoveChannelsToFront(std::move(channels_last))) {}

  Dims OutputChannelsLast() const {
    Dims dims = Output(0).dims();
    std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
    return dims;
  }

 private:
  const ValueType& TypeOfInput(int index) const override {
    return index == 0 ? x_ : real_.Input(index);
  }
  const Tensor* ConstantOfInput(int index) override {
    return index == 0 ? nullptr : real_.Constant(index);
  }
  const Dims* SymbolsOfInput(int index) override {
    symbols_ = index == 0 ? std::nullopt : real_.Values(index);
    return symbols_ ? &*symbols_ : nullptr;
  }

  ShapeContext& real_;
  std::optional<Dims> symbols_;
  ValueType x_;
};

// A rewrite saw the rank, but a subgraph's plan knows less of its inputs than the rewrite did.
bool HasImage(const ShapeContext& ctx) {
  if (ctx.HasRank(0) && ctx.Input(0).rank() < 3) {
    Fail<ShapeError>("{} needs a batch, a channel and a spatial axis.", ctx.DescribeInput(0));
  }
  return ctx.HasRank(0);
}

void SetDimsWithAddend(ShapeContext& ctx, Dims dims, int addend) {
  if (ctx.HasRank(addend)) {
    const Dims other = ctx.InputDims(addend, static_cast<int>(dims.size()));
    for (size_t i = 0; i < dims.size(); ++i)
      dims[i] = ctx.Unify(dims[i], other[i], "the sizes to add");
  }
  ctx.SetDims(0, std::move(dims));
}

}  // namespace

std::vector<int64_t> ToChannelsLast(int rank) {
  std::vector<int64_t> perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

std::vector<int64_t> ToChannelsFirst(int rank) {
  std::vector<int64_t> perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin() + 1, perm.end() - 1, perm.end());
  return perm;
}

void ChannelsFirst::Infer(ShapeContext& ctx) const {
  ctx.SetElementType(0, ctx.Input(0).element_type());
  if (HasImage(ctx)) ctx.SetDims(0, MoveChannelsToFront(ctx.Input(0).dims()));
}

void InferChannelsLast(ShapeContext& ctx, FunctionRef<void(ShapeContext&)> rule) {
  if (!HasImage(ctx)) return;
  Turned turned(ctx, ctx.Input(0).dims());
  rule(turned);
  if (turned.Output(0).rank() >= 3) ctx.SetDims(0, turned.OutputChannelsLast());
}

Dim FusedConvTranspose::Flops(const ShapeContext& ctx) const {
  return 2 * Product(ctx.Input(0).dims()) * Product(ctx.Input(1).dims(), 1, ctx.Input(1).rank());
}

void FusedConv::Infer(ShapeContext& ctx) const {
  if (!HasImage(ctx)) return;
  Dims x = ctx.Input(kX).dims();
  if (expansion) {
    ctx.Unify(x.back(), ctx.Input(kExpansionWeights).dim(1), "the channel counts");
    x.back() = ctx.Input(kExpansionWeights).dim(0);
  }
  if (ctx.HasRank(kGate)) {
    ctx.Unify(Product(ctx.Input(kGate).dims()), x.front() * x.back(), "the counts of gates");
  }
  Turned turned(ctx, std::move(x));
  conv.Infer(turned);
  SetDimsWithAddend(ctx, turned.OutputChannelsLast(), kAddend);
}

Dim FusedConv::Flops(const ShapeContext& ctx) const {
  const ValueType& weights = ctx.Input(kWeights);
  const Dim own = Product(ctx.Output(0).dims()) * Product(weights.dims(), 1, weights.rank());
  return 2 * (expansion ? own + Product(ctx.Input(kX).dims()) * weights.dim(0) : own);
}

Dims FusedGemm::OutputDims(ShapeContext& ctx, int first) const {
  const ValueType weights =
      coding ? ValueType(kFloat32, {coding->rows, coding->columns}) : ctx.Input(first + kWeights);
  ctx.Unify(ctx.Input(kX).dim(-1), weights.dim(transposed ? 1 : 0), "the inner sizes");
  Dims dims = ctx.Input(kX).dims();
  dims.back() = weights.dim(transposed ? 0 : 1);
  return dims;
}

void FusedGemm::Infer(ShapeContext& ctx) const {
  if (ctx.HasRank(kX)) SetDimsWithAddend(ctx, OutputDims(ctx), kAddend);
}

Dim FusedGemm::Flops(const ShapeContext& ctx) const {
  return 2 * Product(ctx.Output(0).dims()) * ctx.Input(kX).dim(-1);
}

void JoinedGemm::Infer(ShapeContext& ctx) const {
  for (int i = 0; ctx.HasRank(FusedGemm::kX) && i < ctx.num_outputs(); ++i)
    ctx.SetDims(i, parts[i].OutputDims(ctx, i * FusedGemm::kNumInputs));
}

Dim JoinedGemm::Flops(const ShapeContext& ctx) const {
  Dim elements = 0;
  for (int i = 0; i < std::ssize(parts); ++i)
    elements = elements + Product(ctx.Output(is_gated ? 0 : i).dims());
  return 2 * elements * ctx.Input(FusedGemm::kX).dim(-1);
}

void Chain::Infer(ShapeContext& ctx) const {
  if (std::optional<Dims> dims = ctx.BroadcastInputs()) ctx.SetDims(0, *std::move(dims));
}

Dim Chain::Flops(const ShapeContext& ctx) const {
  return Product(ctx.Output(0).dims()) * std::ssize(steps);
}

bool HasWinogradWindow(const ops::Conv& conv, const std::vector<int64_t>& weight_dims) {
  const auto is_plain = [&](int axis) {
    return weight_dims[axis + 2] == 3 && conv.window.stride(axis) == 1 &&
           conv.window.dilation(axis) == 1;
  };
  return weight_dims.size() == 4 && is_plain(0) && is_plain(1);
}

}  // namespace sard::cpu
