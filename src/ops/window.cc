#include "ops/window.h"

#include <algorithm>

namespace sard::ops {
namespace {

// The product of two such sizes leaves room in 64 bits for sums.
constexpr int64_t kMaxSize = (int64_t{1} << 31) - 1;

Dim CountWindows(const Window& window, int axis, const Dim& input, const Dim& kernel) {
  const int64_t stride = window.stride(axis);
  if (window.pads_to_same()) return CeilDiv(input, stride);
  // Where the last window may start, counted from the end of the input.
  Dim last = Dim(window.pad_end(axis)) - window.Span(axis, kernel);
  if (window.ceil_mode) last = Min(last + (stride - 1), -1);  // Never in the end's padding.
  return FloorDiv(input + window.pad_begin(axis) + last + stride, stride);
}

}  // namespace

std::vector<int64_t> Window::ParseSizes(const OpNode& node, std::string_view name, int64_t least) {
  std::vector<int64_t> sizes = node.Ints(name);
  for (const int64_t size : sizes) {
    if (size < least || size > kMaxSize) {
      Fail<ModelError>("{} is {}. Use values from {} to {}.", name, sizes, least, kMaxSize);
    }
  }
  return sizes;
}

Window Window::Parse(const OpNode& node) {
  Window window = {.kernel_shape = ParseSizes(node, "kernel_shape", 1),
                   .strides = ParseSizes(node, "strides", 1),
                   .dilations = ParseSizes(node, "dilations", 1),
                   .pads = ParseSizes(node, "pads", 0)};
  // Old exporters write an empty string for NOTSET.
  if (node.Has("auto_pad") && !node.String("auto_pad").empty()) {
    window.auto_pad = static_cast<AutoPad>(
        node.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
  }
  const size_t rank = window.rank().value_or(0);
  const auto check = [&](std::string_view name, const std::vector<int64_t>& list, size_t each) {
    if (list.empty() || list.size() == rank * each) return;
    Fail<ModelError>("{} is {}, but the window has {} spatial axes. Give {} for each axis.", name,
                     list, rank, each == 1 ? "one value" : "two values");
  };
  check("strides", window.strides, 1);
  check("dilations", window.dilations, 1);
  check("pads", window.pads, 2);
  if (window.auto_pad == AutoPad::kNotSet) {
    window.ceil_mode = node.Int("ceil_mode", 0) != 0;
    return window;
  }
  if (std::any_of(window.pads.begin(), window.pads.end(), [](int64_t pad) { return pad != 0; })) {
    Fail<ModelError>("pads is {} and auto_pad is {}, but only one may be given. Remove the other.",
                     window.pads, Quoted(node.String("auto_pad")));
  }
  window.pads.clear();
  return window;
}

std::optional<int> Window::rank() const {
  for (const size_t size :
       {kernel_shape.size(), strides.size(), dilations.size(), pads.size() / 2}) {
    if (size != 0) return static_cast<int>(size);
  }
  return std::nullopt;
}

std::optional<int> Window::SpatialRank(const ShapeContext& ctx,
                                       std::initializer_list<int> inputs) const {
  std::optional<int> known = rank();
  for (const int index : inputs) {
    if (!ctx.HasRank(index)) continue;
    const int spatial = ctx.Input(index).rank() - 2;
    if (spatial < 1) {
      Fail<ShapeError>("{} has no spatial axis. Give it at least 3 axes.",
                       ctx.DescribeInput(index));
    }
    if (known && *known != spatial) {
      Fail<ShapeError>("{} has {} spatial axes, but the window has {}. Give it {} axes in all.",
                       ctx.DescribeInput(index), spatial, *known, *known + 2);
    }
    known = spatial;
  }
  return known;
}

Dim Window::Span(int axis, const Dim& kernel) const {
  if (kernel.is_number() && (kernel.number() < 1 || kernel.number() > kMaxSize)) {
    Fail<ShapeError>("the kernel has size {} on spatial axis {}. Use a size from 1 to {}.", kernel,
                     axis, kMaxSize);
  }
  return (kernel - 1) * dilation(axis) + 1;
}

Dim Window::OutputSize(int axis, const Dim& input, const Dim& kernel, int least) const {
  const Dim span = Span(axis, kernel);
  Dim count = CountWindows(*this, axis, input, kernel);
  if (count.is_number() && count.number() < (input.Is(0) ? 0 : least)) {
    Fail<ShapeError>(
        "the window spans {} on spatial axis {}, but the input has only {} there, padding "
        "included. Use a larger input or more padding.",
        span, axis, input + pad_begin(axis) + pad_end(axis));
  }
  return count;
}

Dim Window::Coverage(int axis, const Dim& count, const Dim& kernel) const {
  return (count - 1) * stride(axis) + Span(axis, kernel);
}

WindowGeometry Window::Resolve(const Shape& input, const Shape& kernel) const {
  WindowGeometry geometry;
  geometry.input = input;
  geometry.kernel = kernel;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t count = CountWindows(*this, axis, input[axis], kernel[axis]).number();
    int64_t begin = pad_begin(axis);
    int64_t end = pad_end(axis);
    if (pads_to_same()) {
      const int64_t total =
          std::max<int64_t>(Coverage(axis, count, kernel[axis]).number() - input[axis], 0);
      begin = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
      end = total - begin;
    }
    geometry.output.push_back(count);
    geometry.strides.push_back(stride(axis));
    geometry.dilations.push_back(dilation(axis));
    geometry.pads_begin.push_back(begin);
    geometry.pads_end.push_back(end);
  }
  return geometry;
}

}  // namespace sard::ops
