#include "ops/conv.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using ops::WindowGeometry;

// A convolution is a matrix product of the weights with patches, taken this many at a time.
constexpr int64_t kTile = 64;

Shape Unravel(int64_t position, const Shape& shape) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

int64_t Coordinate(const WindowGeometry& g, int axis, const Shape& window, const Shape& tap) {
  return window[axis] * g.strides[axis] + tap[axis] * g.dilations[axis] - g.pads_begin[axis];
}

// For each tap, and each of `count` windows from `first`, the pixel under it or -1 for padding.
std::vector<int64_t> PixelsUnderTaps(const WindowGeometry& g, int64_t first, int64_t count) {
  std::vector<int64_t> pixels;
  if (count == 0) return pixels;
  Shape tap = Shape::Filled(g.rank(), 0);
  do {
    Shape window = Unravel(first, g.output);
    for (int64_t i = 0; i < count; ++i, NextIndex(window, g.output)) {
      int64_t pixel = 0;
      for (int axis = 0; axis < g.rank() && pixel >= 0; ++axis) {
        const int64_t at = Coordinate(g, axis, window, tap);
        pixel = at >= 0 && at < g.input[axis] ? pixel * g.input[axis] + at : -1;
      }
      pixels.push_back(pixel);
    }
  } while (NextIndex(tap, g.kernel));
  return pixels;
}

// Fills patches [channels, taps, count] for `count` windows of one image, from `first`.
using Gather = FunctionRef<void(int64_t image, int64_t first, int64_t count, double* patches)>;

Doubles MultiplyPatches(StepContext& ctx, int64_t groups, const Doubles& weights,
                        const Doubles& bias, Gather gather) {
  const Shape& shape = ctx.Output(0).shape();
  const int64_t maps = shape[1];
  const int64_t windows = shape.Product(2, shape.rank());
  Doubles y(CheckRoom(ctx, {shape.NumElements()}));
  for (int64_t i = 0; i < std::ssize(y); ++i) y[i] = bias[i / windows % maps];
  if (weights.empty()) return y;
  const int64_t depth = std::ssize(weights) / maps;
  const int64_t rows = maps / groups;
  const int64_t tiles = DivideUp(windows, kTile);
  const int64_t room = CheckRoom(ctx, {groups, depth, std::min(kTile, windows)});
  ctx.pool().ForRanges(shape[0] * tiles, kTile * maps * depth, [&](int64_t begin, int64_t end) {
    Doubles patches(room);
    for (int64_t task = begin; task < end; ++task) {
      CheckCancelled();
      const int64_t image = task / tiles;
      const int64_t first = task % tiles * kTile;
      const int64_t count = std::min(kTile, windows - first);
      gather(image, first, count, patches.data());
      for (int64_t map = 0; map < maps; ++map) {
        MultiplyAdd(&weights[map * depth], &patches[map / rows * depth * count],
                    &y[(image * maps + map) * windows + first], 1, depth, count, count);
      }
    }
  });
  return y;
}

// Sums of products of 8-bit integers are exact in double, so this serves them too.
Doubles Convolve(const ops::Conv& op, StepContext& ctx, const Doubles& x, const Shape& w_shape,
                 const Doubles& weights, const Doubles& bias) {
  const WindowGeometry g = op.Resolve(ctx.Input(0).shape(), w_shape);
  const int64_t channels = ctx.Input(0).shape()[1];
  const auto gather = [&](int64_t image, int64_t first, int64_t count, double* patches) {
    const std::vector<int64_t> pixels = PixelsUnderTaps(g, first, count);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double* plane = x.data() + (image * channels + channel) * g.input.NumElements();
      for (const int64_t pixel : pixels) *patches++ = pixel < 0 ? 0 : plane[pixel];
    }
  };
  return MultiplyPatches(ctx, op.group, weights, bias, gather);
}

// An input less its zero point, which is one number or one for each position of axis 0.
Doubles Centered(const StepContext& ctx, int index, int zero_index) {
  Doubles values = ctx.Input(index).ToVector<double>();
  const Doubles zeros = ValuesOr(ctx, zero_index, 1);
  for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i / (values.size() / zeros.size())];
  return values;
}

void Run(const ops::Conv& op, StepContext& ctx) {
  const Tensor& w = ctx.Input(1);
  ctx.Output(0).Assign(Convolve(op, ctx, ctx.Input(0).ToVector<double>(), w.shape(),
                                w.ToVector<double>(), ValuesOr(ctx, 2, w.shape()[0])));
}
SARD_REFERENCE_KERNEL(Conv);

void Run(const ops::ConvInteger& op, StepContext& ctx) {
  const Shape& w = ctx.Input(1).shape();
  ctx.Output(0).Assign(
      Convolve(op.conv, ctx, Centered(ctx, 0, 2), w, Centered(ctx, 1, 3), Doubles(w[0])));
}
SARD_REFERENCE_KERNEL(ConvInteger);

void Run(const ops::QLinearConv& op, StepContext& ctx) {
  using enum ops::QLinearConv::Inputs;
  const Shape& w = ctx.Input(kW).shape();
  Doubles y = Convolve(op.conv, ctx, Centered(ctx, kX, kXZero), w, Centered(ctx, kW, kWZero),
                       ValuesOr(ctx, kBias, w[0]));
  const auto x_scale = ctx.Input(kXScale).At<double>(0);
  const Doubles w_scales = ctx.Input(kWScale).ToVector<double>();
  const auto y_scale = ctx.Input(kYScale).At<double>(0);
  const auto y_zero = ctx.Input(kYZero).At<double>(0);
  const size_t windows = ctx.Output(0).shape().Product(2, w.rank());
  for (size_t i = 0; i < y.size(); ++i) {
    const double w_scale = w_scales[i / windows % w_scales.size()];
    y[i] = std::nearbyint(y[i] * x_scale * w_scale / y_scale) + y_zero;
  }
  AssignRounded(ctx.Output(0), std::move(y));
}
SARD_REFERENCE_KERNEL(QLinearConv);

void Run(const ops::DeformConv& op, StepContext& ctx) {
  using enum ops::DeformConv::Inputs;
  const Tensor& w = ctx.Input(kW);
  const WindowGeometry g = op.conv.Resolve(ctx.Input(kX).shape(), w.shape());
  const Doubles x = ctx.Input(kX).ToVector<double>();
  const Doubles offsets = ctx.Input(kOffset).ToVector<double>();
  const Doubles mask = ValuesOr(ctx, kMask, std::ssize(offsets) / g.rank(), 1);
  const int64_t channels = ctx.Input(kX).shape()[1];
  const int64_t sharing = channels / op.offset_group;
  const int64_t taps = g.kernel.NumElements();
  const int64_t windows = g.output.NumElements();
  const int64_t pixels = g.input.NumElements();
  const auto gather = [&](int64_t image, int64_t first, int64_t count, double* patches) {
    Stencil stencil;
    for (int64_t field = 0; field < op.offset_group * taps; ++field) {
      const Shape tap = Unravel(field % taps, g.kernel);
      const int64_t plane = image * op.offset_group * taps + field;
      Shape window = Unravel(first, g.output);
      for (int64_t i = 0; i < count; ++i, NextIndex(window, g.output)) {
        stencil.Reset();
        for (int axis = 0; axis < g.rank(); ++axis) {
          const double offset = offsets[(plane * g.rank() + axis) * windows + first + i];
          stencil.AddLinearAxis(g.input[axis],
                                static_cast<double>(Coordinate(g, axis, window, tap)) + offset);
        }
        for (int64_t c = field / taps * sharing; c < (field / taps + 1) * sharing; ++c) {
          patches[(c * taps + field % taps) * count + i] =
              mask[plane * windows + first + i] *
              stencil.Apply(x.data() + (image * channels + c) * pixels);
        }
      }
    }
  };
  ctx.Output(0).Assign(MultiplyPatches(ctx, op.conv.group, w.ToVector<double>(),
                                       ValuesOr(ctx, kBias, w.shape()[0]), gather));
}
SARD_REFERENCE_KERNEL(DeformConv);

void Run(const ops::ConvTranspose& op, StepContext& ctx) {
  const Shape& shape = ctx.Output(0).shape();
  WindowGeometry g = op.Resolve(ctx.Input(0).shape(), ctx.Input(1).shape());
  std::swap(g.input, g.output);  // Each input pixel has a window in the output.
  const Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles w = ctx.Input(1).ToVector<double>();
  const int64_t maps = shape[1];
  const Doubles bias = ValuesOr(ctx, 2, maps);
  const int64_t channels = ctx.Input(0).shape()[1];
  const int64_t depth = channels / op.group;
  const int64_t rows = maps / op.group;
  const int64_t taps = x.empty() ? 0 : g.kernel.NumElements();
  const int64_t windows = x.empty() ? 0 : g.output.NumElements();
  const int64_t size = g.input.NumElements();
  CheckRoom(ctx, {taps, windows});
  const std::vector<int64_t> pixels = PixelsUnderTaps(g, 0, windows);
  Doubles y(CheckRoom(ctx, {shape.NumElements()}));
  ctx.pool().ForRanges(shape[0] * maps, depth * taps * windows, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t map = plane % maps;
      double* sums = &y[plane * size];
      std::fill_n(sums, size, bias[map]);
      for (int64_t tap = 0; tap < taps; ++tap) {
        CheckCancelled();
        Doubles terms(windows);
        for (int64_t c = map / rows * depth; c < (map / rows + 1) * depth; ++c) {
          MultiplyAdd(&w[(c * rows + map % rows) * taps + tap],
                      &x[(plane / maps * channels + c) * windows], terms.data(), 1, 1, windows, 0);
        }
        for (int64_t i = 0; i < windows; ++i) {
          if (const int64_t pixel = pixels[tap * windows + i]; pixel >= 0) sums[pixel] += terms[i];
        }
      }
    }
  });
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(ConvTranspose);

void Run(const ops::CausalConvWithState& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const int64_t length = shape[2];
  const int64_t taps = ctx.Input(1).shape()[2], kept = CheckedMul(taps - 1, op.dilation);
  const Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles w = ctx.Input(1).ToVector<double>();
  const Doubles bias = ValuesOr(ctx, 2, shape[1]);
  Doubles state = ValuesOr(ctx, 3, CheckRoom(ctx, {shape[0], shape[1], kept}));
  Doubles y(x.size());
  Doubles line(kept + length);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const int64_t channel = row % shape[1];
    std::copy_n(state.begin() + row * kept, kept, line.begin());
    std::copy_n(x.begin() + row * length, length, line.begin() + kept);
    for (int64_t t = 0; t < length; ++t) {
      CheckCancelled();
      double sum = bias[channel];
      for (int64_t k = 0; k < taps; ++k) sum += w[channel * taps + k] * line[t + k * op.dilation];
      y[row * length + t] = op.silu ? sum / (1 + std::exp(-sum)) : sum;
    }
    std::copy_n(line.begin() + length, kept, state.begin() + row * kept);
  }
  AssignIfWanted(ctx, 0, y);
  AssignIfWanted(ctx, 1, state);
}
SARD_REFERENCE_KERNEL(CausalConvWithState);

// Both tensors end with the axis that RealParts adds. The sum of strings is their concatenation.
template <class T>
void AddColumns(const WindowGeometry& g, const Tensor& input, Tensor& output) {
  const std::vector<T> x = input.ToVector<T>();
  std::vector<T> y(output.size());
  const std::vector<int64_t> pixels = PixelsUnderTaps(g, 0, g.output.NumElements());
  const size_t parts = input.shape().back();
  const size_t size = g.input.NumElements();
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t pixel = pixels[i / parts % pixels.size()];
    if (pixel >= 0) y[(i / parts / pixels.size() * size + pixel) * parts + i % parts] += x[i];
  }
  output.Assign(y);
}

void Run(const ops::Col2Im& op, StepContext& ctx) {
  const WindowGeometry g =
      op.window.Resolve(ctx.Input(1).ToVector<int64_t>(), ctx.Input(2).ToVector<int64_t>());
  const Tensor x = RealParts(ctx.Input(0));
  Tensor y = RealParts(ctx.Output(0));
  CheckRoom(ctx, {y.size()});
  if (x.type() == kString) return AddColumns<std::string>(g, x, y);
  return IsFloat(x.type()) ? AddColumns<double>(g, x, y) : AddColumns<uint64_t>(g, x, y);
}
SARD_REFERENCE_KERNEL(Col2Im);

}  // namespace
}  // namespace sard::ref
