// Convolution over any number of axes, as a matrix product that reads each window in place.
#include <utility>

#include "base/machine.h"
#include "cpu/kernels/signal_winograd.h"
#include "cpu/kernels/tuned.h"
#include "cpu/kernels/winograd.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/operators/fused.h"
#include "kernel/packed_forms.h"
#include "passes/hand_made.h"
#include "simd/packing.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

// Copies images into the middle of larger ones of zeros. `padded` is [batch, spatial..., channels].
void PadImages(const Tensor& x, const Shape& pads, const Shape& padded, float* target,
               ThreadPool& pool) {
  const int last = pads.rank() - 1;
  const int64_t channels = padded.back(), line = padded[last + 1] * channels;
  const int64_t before = pads[last] * channels, length = x.shape()[last + 1] * channels;
  const Shape lines = padded.Slice(0, last + 1), strides = x.shape().Strides();
  pool.ForRanges(lines.NumElements(), line, [&](int64_t begin, int64_t end) {
    Shape index = IndexAt(begin, lines);
    for (int64_t i = begin; i < end; ++i, NextIndex(index, lines)) {
      bool inside = true;
      int64_t offset = index[0] * strides[0];
      for (int axis = 0; axis < last; ++axis) {
        const int64_t at = index[axis + 1] - pads[axis];
        inside &= at >= 0 && at < x.shape()[axis + 1];
        offset += at * strides[axis + 1];
      }
      float* out = std::fill_n(target + i * line, before, 0.0F);
      if (inside) out = std::copy_n(x.data<float>() + offset, length, out);
      std::fill(out, target + (i + 1) * line, 0.0F);
    }
  });
}

// Writes dot(index, steps) for each position in `shape`.
void ListOffsets(const Shape& shape, const Shape& steps, int64_t* offsets) {
  const Shape lines = shape.Slice(0, shape.rank() - 1);
  const int64_t length = shape.back(), step = steps.back();
  Shape index = Shape::Filled(lines.rank(), 0);
  do {
    const int64_t start = Offset(index, steps);
    for (int64_t i = 0; i < length; ++i) *offsets++ = start + i * step;
  } while (NextIndex(index, lines));
}

// Judges by the first few maps, as reading them all would slow the start.
bool LooksHandMade(const Matrix& weights) {
  passes::WeightSurvey survey;
  for (int64_t k = 0; k < weights.depth; ++k) {
    const float* row = weights.Panel(0) + k * weights.Stride(0);
    for (const float weight : std::span(row, std::min<int64_t>(weights.columns, 4)))
      survey.Add(weight);
  }
  return survey.LooksHandMade();
}

class ConvKernel final : public SimpleKernel {
 public:
  explicit ConvKernel(const Request& request) : op_(*request.op.As<FusedConv>()) {
    const StoredTensor& weights = *request.constants[FusedConv::kWeights];
    kernel_ = ops::SpatialSizes(weights.dims);
    has_winograd_window_ = HasWinogradWindow(op_.conv, weights.dims);
    const int64_t maps = weights.dims[0], channels = weights.dims[1], taps = kernel_.NumElements();
    const int64_t groups = op_.conv.group;
    bias_ = PackBias(ConstantInput(request, FusedConv::kBias), maps);
    if (op_.depthwise) {
      by_tap_.resize(taps * maps);
      simd::Transpose(weights.data.Loaded().data(), taps, {by_tap_.data(), maps, taps, maps});
      for (int64_t tap = 0; tap < taps; ++tap) tap_rows_.push_back(tap * maps);
      return;
    }
    weights_ = request.forms.Get(request, {FusedConv::kWeights}, {op_.may_round, groups}, [&] {
      if (!op_.may_round) {
        return PackedWeights::FromColumns(weights.data, groups, maps / groups, channels, taps,
                                          request.pool);
      }
      return PackedWeights::FromCodes(
          {{32, maps, channels * taps}, weights},
          {.transposed = true, .may_round = true, .items = groups, .taps = taps}, request.pool);
    });
    may_transform_ = groups == 1 && taps > 1 && !op_.may_round && !LooksHandMade(weights_.matrix());
  }

  void Run(StepContext& ctx) const override {
    const Tensor& x = ctx.Input(FusedConv::kX);
    Tensor& y = ctx.Output(0);
    const ops::WindowGeometry geometry = op_.conv.window.Resolve(ImageSizes(x.shape()), kernel_);
    const int64_t maps = y.shape().back();
    const simd::Epilogue epilogue = {bias_.data(), FloatsOrNull(ctx, FusedConv::kAddend), maps,
                                     op_.activation};
    const Matrix& matrix = weights_.matrix();
    if (ctx.HasInput(FusedConv::kGate)) return MultiplyGated(ctx, matrix, epilogue);
    if (has_winograd_window_ && may_transform_) {
      const ImageConvolution conv = {x.data<float>(),    x.shape()[0], x.shape().back(),
                                     Window2D(geometry), matrix,       epilogue,
                                     y.data<float>()};
      if (SuitsWinograd(conv)) return ConvolveByWinograd(conv, ctx);
    }
    if (may_transform_) {
      if (const auto conv = ForSignalWinograd(x, geometry, matrix, epilogue, y))
        return ConvolveByWinograd(*conv, ctx);
    }
    const simd::Rows windows = Windows(ctx, geometry);
    if (op_.depthwise) return ConvolveEachChannel(windows, y, ctx.pool());
    const auto product_of = [&](int64_t group) {
      const int64_t column = group * matrix.columns;
      MatrixProduct product = {windows,
                               y.size() / maps,
                               matrix.Item(group),
                               epilogue.From(0, column),
                               y.data<float>() + column,
                               maps};
      product.a.data += group * windows.depth;
      return product;
    };
    // Small groups take turns on a few pixels, so that the image is read once and not for each.
    constexpr int64_t kPixels = 16 * simd::kTileRows;
    const int64_t groups = op_.conv.group, pixels = y.size() / maps;
    const auto weight_bytes = static_cast<int64_t>(groups * matrix.size() * sizeof(float));
    if (groups == 1 || op_.may_round || pixels < 2 * kPixels * ctx.pool().threads() ||
        weight_bytes > Caches().l2 / 2)
      return Multiply(ctx.pool(), groups, product_of);
    ctx.pool().For(DivideUp(pixels, kPixels), [&](int64_t task, int) {
      for (int64_t group = 0; group < groups; ++group) {
        MultiplyPart(product_of(group), task * kPixels, std::min((task + 1) * kPixels, pixels), 0,
                     matrix.panels());
      }
    });
  }
  std::string_view name() const override { return "convolution"; }
  bool Consumes(int input) const override {
    return input == FusedConv::kWeights || input == FusedConv::kBias;
  }
  bool MayOverwrite(int input) const override { return input == FusedConv::kAddend; }

 private:
  // The gates multiply either the image or a copy of the weights, whichever is smaller.
  static void MultiplyGated(StepContext& ctx, const Matrix& weights,
                            const simd::Epilogue& epilogue) {
    const Tensor& input = ctx.Input(FusedConv::kX);
    const int64_t images = input.shape()[0], depth = weights.depth, maps = weights.columns,
                  pixels = input.size() / images / depth;
    const float *x = input.data<float>(), *gates = ctx.Input(FusedConv::kGate).data<float>();
    float* y = ctx.Output(0).data<float>();
    const bool on_weights = !weights.is_narrow() && weights.padded_columns < pixels;
    Matrix copy = weights;
    copy.data = reinterpret_cast<float*>(
        ctx.Scratch((on_weights ? images * weights.size() : input.size()) * sizeof(float)));
    if (!on_weights) {
      ctx.pool().ForRanges(images * pixels, depth, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          simd::Combine(simd::Arithmetic::kMul, {x + i * depth}, {gates + i / pixels * depth},
                        {copy.data + i * depth, 0, 1, depth});
        }
      });
      return Multiply(ctx.pool(),
                      {{copy.data, depth, depth}, images * pixels, weights, epilogue, y, maps});
    }
    const int64_t panels = weights.panels();
    ctx.pool().ForRanges(images * panels, depth * weights.panel_width,
                         [&](int64_t begin, int64_t end) {
                           for (int64_t i = begin; i < end; ++i) {
                             const int64_t p = i % panels, width = weights.Stride(p);
                             simd::Combine(simd::Arithmetic::kMul, {weights.Panel(p), width},
                                           {gates + i / panels * depth, 1, true},
                                           {copy.Item(i / panels).Panel(p), width, depth, width});
                           }
                         });
    Multiply(ctx.pool(), images, [&](int64_t image) {
      const int64_t first = image * pixels;
      return MatrixProduct{{x + first * depth, depth, depth}, pixels,           copy.Item(image),
                           epilogue.From(first, 0),           y + first * maps, maps};
    });
  }

  // A depthwise convolution of a volume. Images have a kernel of their own.
  void ConvolveEachChannel(const simd::Rows& windows, Tensor& y, ThreadPool& pool) const {
    const int64_t maps = y.shape().back(), taps = std::ssize(tap_rows_);
    pool.ForRanges(y.size() / maps, maps * taps, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* pixel = y.data<float>() + i * maps;
        simd::SumProducts(windows.data + (windows.offsets ? windows.offsets[i] : i * maps),
                          windows.taps.data(), by_tap_.data(), tap_rows_.data(), taps, bias_.data(),
                          pixel, maps);
        simd::Activate(op_.activation, {pixel}, {pixel, 0, 1, maps});
      }
    });
  }

  // The first group's window for each output pixel.
  simd::Rows Windows(StepContext& ctx, const ops::WindowGeometry& geometry) const {
    const Tensor& x = ctx.Input(FusedConv::kX);
    const int rank = geometry.rank();
    const int64_t channels = x.shape().back();
    simd::Rows rows = {x.data<float>(), channels, channels / op_.conv.group};
    Shape padded = x.shape();
    for (int axis = 0; axis < rank; ++axis)
      padded[axis + 1] += geometry.pads_begin[axis] + geometry.pads_end[axis];
    const bool pads = padded != x.shape();
    if (!pads && kernel_.NumElements() == 1 && geometry.output == geometry.input) return rows;

    // Neighbouring pixels follow one another in memory, so a whole row of the window is one tap.
    Shape taps = kernel_;
    if (op_.conv.group == 1 && geometry.dilations.back() == 1)
      rows.depth *= std::exchange(taps[rank - 1], 1);
    const Shape pixels = ctx.Output(0).shape().Slice(0, rank + 1);
    ScratchLayout scratch;
    const auto image = scratch.Reserve(pads ? padded.NumElements() : 0);
    const auto tap_offsets = scratch.Reserve<int64_t>(taps.NumElements());
    const auto row_offsets = scratch.Reserve<int64_t>(pixels.NumElements());
    scratch.Allocate(ctx);
    if (pads) {
      PadImages(x, geometry.pads_begin, padded, scratch.Get(image), ctx.pool());
      rows.data = scratch.Get(image);
    }
    Shape pixel_steps = padded.Strides().Slice(0, rank + 1),
          tap_steps = pixel_steps.Slice(1, rank + 1);
    for (int axis = 0; axis < rank; ++axis) {
      pixel_steps[axis + 1] *= geometry.strides[axis];
      tap_steps[axis] *= geometry.dilations[axis];
    }
    ListOffsets(taps, tap_steps, scratch.Get(tap_offsets));
    ListOffsets(pixels, pixel_steps, scratch.Get(row_offsets));
    rows.taps = {scratch.Get(tap_offsets), static_cast<size_t>(taps.NumElements())};
    rows.offsets = scratch.Get(row_offsets);
    return rows;
  }

  const FusedConv& op_;
  Shape kernel_;
  bool has_winograd_window_ = false;
  bool may_transform_ = false;  // By Winograd's method.
  PackedWeights weights_;
  std::vector<float> bias_;
  std::vector<float> by_tap_;  // Depthwise weights, as [taps, channels].
  std::vector<int64_t> tap_rows_;
};

std::unique_ptr<Kernel> MakeConv(const Request& request) {
  const bool is_flat = request.constants[FusedConv::kWeights]->dims.size() <= 4;
  if (request.op.As<FusedConv>()->depthwise && is_flat) return nullptr;
  return std::make_unique<ConvKernel>(request);
}
SARD_TUNED_KERNEL(FusedConv, MakeConv);

}  // namespace
}  // namespace sard::cpu
