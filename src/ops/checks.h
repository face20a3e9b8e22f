// What the shape rules of the neural network operators share.
#pragma once

#include "ops/operator.h"
#include "ops/size_reasoning.h"

namespace sard::ops {

inline constexpr TypeSet kByteTypes = {kInt8, kUInt8};
inline constexpr TypeSet kAllFloats = kFloatTypes | kBFloat16;

// An integer attribute that counts something.
inline int64_t PositiveInt(const OpNode& node, std::string_view name) {
  const int64_t value = node.Int(name);
  if (value < 1) Fail<ModelError>("{} is {}. Use 1 or more.", name, value);
  return value;
}

// Checks that the input, if present, can have these dims.
inline void CheckDims(const ShapeContext& ctx, int index, const Dims& wanted) {
  if (!ctx.HasRank(index)) return;
  const Dims& dims = ctx.Input(index).dims();
  bool fits = dims.size() == wanted.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    fits = RequireEqual(ctx, dims[axis], wanted[axis]);
  }
  if (!fits) {
    Fail<ShapeError>("{} does not fit the other inputs and the attributes. Give it the shape {}.",
                     ctx.DescribeInput(index), wanted);
  }
}

// Checks that the input's rank, if known, is `rank` or more.
inline void CheckLeastRank(const ShapeContext& ctx, int index, int rank) {
  if (ctx.HasRank(index) && ctx.Input(index).rank() < rank) {
    Fail<ShapeError>("{} has too few axes. Give it at least {}.", ctx.DescribeInput(index), rank);
  }
}

// The size of each of `parts` equal parts. `what` names the things, as in "channels".
inline Dim DivideEvenly(const Dim& size, const Dim& parts, std::string_view what,
                        std::string_view pieces = "parts") {
  if (parts.Is(0) ||
      (size.is_number() && parts.is_number() && size.number() % parts.number() != 0)) {
    Fail<ShapeError>("{} {} cannot be split into {} equal {}. Use a count that divides them.", size,
                     what, parts, pieces);
  }
  return FloorDiv(size, parts);
}

// Checks a size that the rule has worked out from attributes or from an input's elements.
inline Dim CheckNotNegative(const Dim& size, std::string_view cause) {
  if (size.is_number() && size.number() < 0) {
    Fail<ShapeError>("the output would have an axis of size {}. Correct {}.", size, cause);
  }
  return size;
}

// For counting operations: an unknown where the rank is not known.
inline Dim SizeOfAxis(const ValueType& type, int axis) {
  return type.has_rank() ? type.dim(axis) : Dim::Unknown();
}
inline Dim ElementsFrom(const ValueType& type, int first_axis = 0) {
  return type.has_rank() ? Product(type.dims(), first_axis, type.rank()) : Dim::Unknown();
}

}  // namespace sard::ops
