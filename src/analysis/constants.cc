#include "analysis/constants.h"

#include <algorithm>

#include "base/active_scopes.h"
#include "ir/graph_walk.h"
#include "ref/evaluate.h"

namespace sard::analysis {
namespace {

constexpr int64_t kMostValues = 64;  // Two pads for each axis, at the highest default rank.
constexpr int64_t kMostFolded = 1024;
constexpr int64_t kMostRead = 65536;
constexpr int64_t kMostWorkingMemory = 4 << 20;
constexpr int64_t kMostFoldedFlops = 65536;

bool HasAtMost(const ValueType& type, int64_t elements) {
  // Each axis counts too, as a kernel may loop over one although another is empty.
  const auto small = [&](const Dim& dim) {
    return dim.is_number() && dim.number() >= 0 && dim.number() <= elements;
  };
  return type.has_rank() && std::all_of(type.dims().begin(), type.dims().end(), small) &&
         small(Product(type.dims()));
}

bool HoldsValues(ElementType type) { return IsKnown(type) && (IsInteger(type) || type == kBool); }

bool IsWorthFolding(const ops::Operator& op, const ShapeContext& ctx,
                    std::span<const Fact* const> inputs) {
  for (const Fact* input : inputs) {
    if (input && (!input->constant || !HasAtMost(input->type, kMostFolded))) return false;
  }
  for (int i = 0; i < ctx.num_outputs(); ++i) {
    const ValueType& type = ctx.Output(i);
    if (!ctx.HasOutput(i)) continue;
    if (!type.is_tensor() || (type.shape() && !HasAtMost(type, kMostFolded))) return false;
  }
  return !op.IsRandom() && !ir::HasSubgraphs(ctx.node()) &&
         op.Flops(ctx).LowerBound() <= kMostFoldedFlops;
}

}  // namespace

Fact ConstantFact(StoredTensor tensor) {
  Dims dims;
  dims.reserve(tensor.dims.size());
  for (const int64_t size : tensor.dims) dims.push_back(size < 0 ? Dim::Unknown() : size);
  Fact fact{.type = ValueType(IsKnown(tensor.type) ? tensor.type : kUndefined, std::move(dims))};
  fact.constant = std::make_shared<StoredTensor>(std::move(tensor));
  const ElementType type = fact.type.element_type();
  if (!HoldsValues(type) || !HasAtMost(fact.type, kMostValues)) return fact;
  if (const std::optional<Tensor> elements = ReadConstant(fact)) {
    const std::vector<int64_t> numbers = elements->ToVector<int64_t>();
    const bool wrapped = type == kUInt64 && std::any_of(numbers.begin(), numbers.end(),
                                                        [](int64_t n) { return n < 0; });
    if (!wrapped) fact.values = Dims(numbers.begin(), numbers.end());
  }
  return fact;
}

Fact PropagatedFact(ValueType type, std::optional<Dims> values) {
  if (!values || !HoldsValues(type.element_type()) || !HasAtMost(type, kMostFolded) ||
      !Product(type.dims()).Is(std::ssize(*values))) {
    return {.type = std::move(type)};
  }
  const std::optional<Shape> numbers = ToShape(*values);
  if (!numbers) return {.type = std::move(type), .values = std::move(values)};
  // Going through the tensor wraps the numbers as its type does.
  return ConstantFact(Tensor::Of(*type.shape(), numbers->ToVector(), type.element_type()));
}

std::optional<Tensor> ReadConstant(const Fact& fact) {
  if (!fact.constant || !HasAtMost(fact.type, kMostRead)) return std::nullopt;
  try {
    return fact.constant->ToTensor();
  } catch (const Error&) {
    return std::nullopt;  // The checker and the engine report faulty data. Shapes do without it.
  }
}

std::optional<std::vector<Fact>> Fold(const ops::Operator& op, const ShapeContext& ctx,
                                      std::span<const Fact* const> inputs) {
  if (!IsWorthFolding(op, ctx, inputs)) return std::nullopt;
  std::vector<Value> values(inputs.size());
  std::vector<const Value*> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    std::optional<Tensor> tensor = ReadConstant(*inputs[i]);
    if (!tensor) return std::nullopt;
    values[i] = *std::move(tensor);
    arguments[i] = &values[i];
  }
  std::optional<std::vector<Value>> results;
  try {
    const ActiveScopes none(nullptr);
    results = ref::Evaluate(ctx.node(), op, arguments, kMostRead,
                            *std::make_shared<MemoryAccount>(kMostWorkingMemory));
  } catch (const Error&) {
    return std::nullopt;  // The node may be in a branch that never runs.
  }
  if (!results) return std::nullopt;
  std::vector<Fact> facts(ctx.num_outputs());
  for (size_t i = 0; i < facts.size() && i < results->size(); ++i) {
    if ((*results)[i].is_tensor()) facts[i] = ConstantFact((*results)[i].tensor());
  }
  return facts;
}

}  // namespace sard::analysis
