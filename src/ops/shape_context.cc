#include "sard/shape_context.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ops/size_reasoning.h"

namespace sard {
namespace {

// Far more than any list of sizes, axes or pads that a legal rank needs, while a list of split
// sizes may be this long.
constexpr int64_t kMostValues = 1 << 16;

}  // namespace

ShapeContext::ShapeContext(const Node& node)
    : node_(&node), outputs_(node.outputs.size()), values_(node.outputs.size()) {}

ShapeContext::~ShapeContext() = default;

const ValueType& ShapeContext::Input(int index) const {
  static const ValueType unknown;
  return HasInput(index) ? TypeOfInput(index) : unknown;
}

Dims ShapeContext::InputDims(int index, int rank) const {
  if (!HasRank(index)) {
    Dims dims;
    for (int axis = 0; axis < rank; ++axis) dims.push_back(Dim::Unknown());
    return dims;
  }
  if (Input(index).rank() != rank) {
    Fail<ShapeError>("{} has rank {}. Give it rank {}.", DescribeInput(index), Input(index).rank(),
                     rank);
  }
  return Input(index).dims();
}

const Tensor* ShapeContext::Constant(int index) {
  return HasInput(index) ? ConstantOfInput(index) : nullptr;
}

const Dims* ShapeContext::SymbolsOfInput(int) { return nullptr; }

std::optional<Dims> ShapeContext::Values(int index) {
  if (!HasInput(index)) return std::nullopt;
  if (const Dims* symbols = SymbolsOfInput(index)) return *symbols;
  const ElementType type = Input(index).element_type();
  const Dim count = Product(Input(index).dims());
  if ((!IsInteger(type) && type != kBool) || count.LowerBound() > kMostValues) return std::nullopt;
  if (count.Is(0)) return Dims();
  const Tensor* constant = Constant(index);
  if (!constant) return std::nullopt;
  Dims values;
  for (const int64_t value : constant->ToVector<int64_t>()) {
    if (value < 0 && type == kUInt64) return std::nullopt;
    values.emplace_back(value);
  }
  return values;
}

std::optional<std::vector<int64_t>> ShapeContext::Ints(int index) {
  const std::optional<Dims> values = Values(index);
  const std::optional<Shape> numbers = values ? ToShape(*values) : std::nullopt;
  return numbers ? std::optional(numbers->ToVector()) : std::nullopt;
}

std::optional<Dims> ShapeContext::ShapeFromValues(int index) {
  if (!HasInput(index)) return std::nullopt;
  const Dim count = InputDims(index, 1)[0];
  if (count.LowerBound() > kMostValues) {
    Fail<LimitError>("{} would make a tensor of rank {}. Use fewer axes.", DescribeInput(index),
                     count);
  }
  std::optional<Dims> sizes = Values(index);
  if (!sizes && !count.is_number()) return std::nullopt;
  if (!sizes) sizes.emplace(count.number(), Dim::UnknownValue());
  for (Dim& size : *sizes) {
    if (size.UpperBound() < 0) {
      Fail<ShapeError>("{} holds {}, with a negative size. Sizes are 0 or more.",
                       DescribeInput(index), *sizes);
    }
    if (size.LowerBound() < 0 && size.has_unknown()) size = Dim::Unknown();
  }
  return sizes;
}

void ShapeContext::SetOutput(int index, ValueType type) {
  if (HasOutput(index)) outputs_[index] = std::move(type);
}

void ShapeContext::SetDims(int index, Dims dims) {
  if (HasOutput(index)) outputs_[index].set_dims(std::move(dims));
}

void ShapeContext::SetElementType(int index, ElementType type) {
  if (HasOutput(index)) outputs_[index].set_element_type(type);
}

void ShapeContext::CopyDims(int input, int output) {
  if (HasRank(input)) SetDims(output, Input(input).dims());
}

void ShapeContext::SetValues(int index, Dims values) {
  if (HasOutput(index)) values_[index] = std::move(values);
}

std::vector<ValueType> ShapeContext::InferSubgraph(std::string_view attribute,
                                                   const std::vector<ValueType>&) {
  Fail<UnsupportedError>("the subgraph {} cannot be inferred during a run.", Quoted(attribute));
}

int ShapeContext::Axis(std::string_view name, int64_t axis, int rank) const {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  const std::string subject = HasRank(0) && Input(0).rank() == rank
                                  ? Format("{} has rank {}", DescribeInput(0), rank)
                                  : Format("the rank is {}", rank);
  if (rank == 0) Fail<ShapeError>("{} is {}, but {}. A scalar has no axes.", name, axis, subject);
  Fail<ShapeError>("{} is {}, but {}. Use an axis from {} to {}.", name, axis, subject, -rank,
                   rank - 1);
}

std::vector<int> ShapeContext::Axes(std::string_view name, const std::vector<int64_t>& axes,
                                    int rank) const {
  std::vector<int> result;
  std::vector<char> seen(rank);
  for (const int64_t axis : axes) {
    result.push_back(Axis(name, axis, rank));
    if (std::exchange(seen[result.back()], true)) {
      Fail<ShapeError>("{} is {}, which names axis {} twice. Name each once.", name, axes,
                       result.back());
    }
  }
  return result;
}

Dim ShapeContext::Unify(const Dim& a, const Dim& b, std::string_view what) const {
  if (ops::RequireEqual(*this, a, b)) return UnifyDim(a, b).value_or(a);
  std::vector<std::string> inputs;
  for (int i = 0; i < std::min(num_inputs(), 6); ++i) {
    if (HasInput(i)) inputs.push_back(DescribeInput(i));
  }
  Fail<ShapeError>("{} are {} and {}, but must be equal. Check {}.", what, a, b, Join(inputs));
}

Dims ShapeContext::Broadcast(const Dims& a, const Dims& b) const {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    std::optional<Dim> both = BroadcastDim(dim, shorter[i]);
    if (!both) {
      Fail<ShapeError>(
          "the shapes {} and {} do not broadcast: {} meets {}. Counting from the last axis, sizes "
          "must be equal or 1.",
          a, b, dim, shorter[i]);
    }
    dim = *std::move(both);
  }
  return result;
}

std::optional<Dims> ShapeContext::BroadcastInputs() const {
  Dims result;
  bool ranks_known = true;
  for (int i = 0; i < num_inputs(); ++i) {
    if (HasRank(i)) result = Broadcast(result, Input(i).dims());
    ranks_known &= HasRank(i) || !HasInput(i);
  }
  return ranks_known ? std::optional(std::move(result)) : std::nullopt;
}

void ShapeContext::CheckBroadcastsTo(int index, const Dims& target) const {
  const Dims& dims = Input(index).dims();
  bool fits = dims.size() <= target.size();
  for (size_t i = 0; fits && i < dims.size(); ++i) {
    fits = !SurelyDifferent(dims[i], 1) ||
           !SurelyDifferent(dims[i], target[target.size() - dims.size() + i]);
  }
  if (!fits) {
    Fail<ShapeError>(
        "{} does not broadcast to {}. Counting from the last axis, its sizes must be the same or "
        "1.",
        DescribeInput(index), target);
  }
}

void ShapeContext::CheckSingleElement(int index) const {
  if (HasRank(index) && SurelyDifferent(Product(Input(index).dims()), 1)) {
    Fail<ShapeError>("{} must have exactly one element. Give a scalar.", DescribeInput(index));
  }
}

std::string ShapeContext::DescribeInput(int index) const {
  if (!HasInput(index)) return Format("input {} (left out)", index);
  return Format("input {} ({})", Quoted(node_->inputs[index]), Input(index));
}

}  // namespace sard
