// Convolution over any number of axes. Unless Winograd's method is faster, it is a matrix product
// that reads each window in place.
#include "cpu/kernels/signal_winograd.h"
#include "cpu/kernels/windows.h"
#include "cpu/kernels/winograd.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/operators/fused.h"
#include "kernel/packed_forms.h"
#include "passes/hand_made.h"
#include "simd/dots.h"
#include "simd/packing.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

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

class ConvKernel final : public Kernel {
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

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape &x = ctx.Input(FusedConv::kX).shape(), &y = ctx.Output(0).shape();
    const Convolution conv = {op_.conv.window.Resolve(ImageSizes(x), kernel_),
                              x[0],
                              x.back(),
                              weights_.matrix(),
                              {bias_.data(), nullptr, y.back(), op_.activation}};
    const int64_t pixels = y.NumElements() / y.back();
    if (ctx.HasInput(FusedConv::kGate)) return GatedRoute(conv, pixels, ctx.pool());
    if (op_.depthwise) return EachChannelRoute(conv, pixels);
    if (HasFewMaps(conv)) return DotRoute(conv, pixels);
    std::shared_ptr<const Route> route;
    if (may_transform_ && has_winograd_window_) route = WinogradRoute(conv, ctx.pool());
    if (may_transform_ && !route) route = SignalWinogradRoute(conv, ctx.pool());
    return route ? route : DirectRoute(conv, pixels, ctx.pool());
  }
  bool Consumes(int input) const override {
    return input == FusedConv::kWeights || input == FusedConv::kBias;
  }
  bool MayOverwrite(int input) const override { return input == FusedConv::kAddend; }

 private:
  std::shared_ptr<const Route> DirectRoute(const Convolution& conv, int64_t pixels,
                                           const ThreadPool& pool) const {
    const Matrix& matrix = weights_.matrix();
    const simd::FloatTile tile = simd::BestTile(matrix.narrow);
    const int64_t groups = op_.conv.group;
    // Small groups take turns on a few pixels, so that the image is read once and not for each.
    const int64_t few_pixels = 16 * tile.rows, bytes = groups * matrix.size() * sizeof(float);
    const bool in_turns = groups > 1 && !op_.may_round && pixels >= 4 * few_pixels &&
                          bytes <= ThisProcessor().caches.l2 / 2;
    Work work = ProductWork(tile, matrix, pixels, in_turns ? 1 : groups, pool.threads());
    if (in_turns) {
      work.rows.most = few_pixels;
      work.cost *= Real(groups);
    }
    const auto run = [=, &matrix, windows = Windows(conv, groups), epilogue = conv.epilogue,
                      tasks = Partition(work, pool)](StepContext& ctx) {
      const ConvolutionData data(ctx, epilogue);
      const simd::Rows rows = windows.Read(ctx);
      tasks.Run(ctx.pool(), [&](const Task& task) {
        for (int64_t group = task.item; group < (in_turns ? groups : task.item + 1); ++group) {
          const int64_t column = group * matrix.columns;
          MatrixProduct product = {rows,
                                   pixels,
                                   matrix.Item(group),
                                   data.epilogue.From(0, column),
                                   data.y + column,
                                   groups * matrix.columns};
          product.a.data += group * rows.depth;
          MultiplyPart(tile, product, task.rows, task.columns);
        }
      });
    };
    return MakeRoute("convolution, " + tile.Label(), run);
  }

  // Then most lanes of a tile would be idle, and it is quicker to spread each sum over them.
  bool HasFewMaps(const Convolution& conv) const {
    const Matrix& weights = conv.weights;
    if (op_.conv.group != 1 || weights.is_narrow() || weights.columns >= simd::Lanes() ||
        weights.depth > simd::kDepthBlock * simd::Lanes()) {
      return false;
    }
    const int64_t run = conv.channels * (conv.geometry.dilations.back() == 1 ? kernel_.back() : 1);
    constexpr int64_t kJoiningLanes = 8;
    return weights.columns * (weights.depth / run * DivideUp(run, simd::Lanes()) + kJoiningLanes) <
           weights.depth;
  }

  static std::shared_ptr<const Route> DotRoute(const Convolution& conv, int64_t pixels) {
    const int64_t maps = conv.weights.columns, depth = conv.weights.depth;
    std::vector<float> by_map(maps * depth);
    simd::Transpose(conv.weights.data, conv.weights.Stride(0), {by_map.data(), depth, maps, depth});
    return MakeRoute("convolution, dot products", [=, windows = Windows(conv, 1),
                                                   epilogue = conv.epilogue](StepContext& ctx) {
      const ConvolutionData data(ctx, epilogue);
      const simd::Rows rows = windows.Read(ctx);
      ctx.pool().ForRanges(pixels, maps * (depth + 32), [&](int64_t begin, int64_t end) {
        simd::MultiplyByDots(rows, begin, by_map.data(), data.epilogue.From(begin, 0),
                             {data.y + begin * maps, maps, end - begin, maps});
      });
    });
  }

  // The gates multiply either the image or a copy of the weights, whichever is smaller.
  static std::shared_ptr<const Route> GatedRoute(const Convolution& conv, int64_t all_pixels,
                                                 const ThreadPool& pool) {
    const int64_t images = conv.batch, pixels = all_pixels / images;
    const bool on_weights = !conv.weights.is_narrow() && conv.weights.padded_columns < pixels;
    const Multiplier multiplier(conv.weights, on_weights ? pixels : all_pixels,
                                on_weights ? images : 1, pool);
    const auto run = [=, weights = conv.weights, epilogue = conv.epilogue](StepContext& ctx) {
      const ConvolutionData data(ctx, epilogue);
      const float* gates = ctx.Input(FusedConv::kGate).data<float>();
      const int64_t depth = weights.depth, maps = weights.columns, panels = weights.panels();
      Matrix copy = weights;
      copy.data = reinterpret_cast<float*>(
          ctx.Scratch((on_weights ? images * weights.size() : all_pixels * depth) * sizeof(float)));
      if (!on_weights) {
        ctx.pool().ForRanges(all_pixels, 2 * depth, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            simd::Combine(simd::Arithmetic::kMul, {data.x + i * depth},
                          {gates + i / pixels * depth}, {copy.data + i * depth, 0, 1, depth});
          }
        });
        return multiplier.Run(
            ctx.pool(),
            {{copy.data, depth, depth}, all_pixels, weights, data.epilogue, data.y, maps});
      }
      const auto scale_panels = [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t p = i % panels, width = weights.Stride(p);
          simd::Combine(simd::Arithmetic::kMul, {weights.Panel(p), width},
                        {gates + i / panels * depth, 1, true},
                        {copy.Item(i / panels).Panel(p), width, depth, width});
        }
      };
      ctx.pool().ForRanges(images * panels, 2 * depth * weights.panel_width, scale_panels);
      multiplier.Run(ctx.pool(), [&](int64_t image) {
        const int64_t first = image * pixels;
        return MatrixProduct{{data.x + first * depth, depth, depth},
                             pixels,
                             copy.Item(image),
                             data.epilogue.From(first, 0),
                             data.y + first * maps,
                             maps};
      });
    };
    return MakeRoute("gated convolution, " + multiplier.tile().Label(), run);
  }

  // A depthwise convolution of a volume. Images have a kernel of their own.
  std::shared_ptr<const Route> EachChannelRoute(const Convolution& conv, int64_t pixels) const {
    return MakeRoute(
        "depthwise", [this, pixels, windows = Windows(conv, op_.conv.group)](StepContext& ctx) {
          const simd::Rows rows = windows.Read(ctx);
          const int64_t maps = op_.conv.group, taps = std::ssize(tap_rows_);
          float* const y = ctx.Output(0).data<float>();
          ctx.pool().ForRanges(pixels, maps * taps, [&](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; ++i) {
              float* pixel = y + i * maps;
              simd::SumProducts(rows.data + (rows.offsets ? rows.offsets[i] : i * maps),
                                rows.taps.data(), by_tap_.data(), tap_rows_.data(), taps,
                                bias_.data(), pixel, maps);
              simd::Activate(op_.activation, {pixel}, {pixel, 0, 1, maps});
            }
          });
        });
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
