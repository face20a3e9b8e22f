// Lists of integers, such as axes and pads, which were attributes in early opsets and are inputs in
// later ones; and the elements of small integer tensors, for propagation rules.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sard/schema.h"
#include "sard/shape_context.h"

namespace sard::ops {

// Nothing if the node has no such attribute.
using IntsAttribute = std::optional<std::vector<int64_t>>;

IntsAttribute FindInts(const OpNode& node, std::string_view name);

// The attribute if there is one, else the input's elements, with Dim::UnknownValue() where only
// their count is known. Nothing if the input is left out or not even the count is known.
std::optional<Dims> ReadList(ShapeContext& ctx, int input, const IntsAttribute& attribute = {});
// Nothing unless all are numbers.
std::optional<std::vector<int64_t>> Numbers(const std::optional<Dims>& values);

// Throws if the value is surely negative. One that nothing is known of becomes an unknown size.
Dim AsSize(const Dim& value, std::string_view what);
// Checks that the sizes of the parts of input 0 add up to `length`.
Dims PartSizes(const ShapeContext& ctx, Dims sizes, const Dim& length);
Dims UnknownDims(int64_t rank);
// Checks that an input of known rank has at least this many axes.
void CheckMinRank(const ShapeContext& ctx, int input, int rank);

// The shape of an output that is small enough, and of the right type, to have its elements tracked.
std::optional<Shape> TrackedShape(const ShapeContext& ctx, int output);

}  // namespace sard::ops
