// A matrix product gives what each input pixel adds at each tap, and then each output pixel
// collects its share. A depthwise one needs no product, and collects from the input itself.
#include <cstring>
#include <optional>

#include "base/late_bytes.h"
#include "cpu/kernels/copy_rows.h"
#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/matrix/weight_memory.h"
#include "cpu/operators/fused.h"
#include "simd/packing.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

// Calls visit(input, tap) for each pair that lands on this output position.
template <class Visit>
void ForEachSource(const WindowAxis& axis, int64_t output, const Visit& visit) {
  const int64_t position = output + axis.pad_begin;
  if (position < 0) return;
  for (int64_t input = std::min(position / axis.stride, axis.input - 1); input >= 0; --input) {
    const int64_t distance = position - input * axis.stride;
    if (distance >= axis.span()) return;
    if (axis.dilation == 1) {
      visit(input, distance);
    } else if (distance % axis.dilation == 0) {
      visit(input, distance / axis.dilation);
    }
  }
}

// Input pixels, and the taps by which they land on one output pixel or line.
struct Sources {
  void Add(int64_t pixel, int64_t tap) {
    pixels[count] = pixel;
    taps[count++] = tap;
  }

  int64_t* pixels;
  int64_t* taps;
  int64_t count = 0;
};

// Adds the sources of a line, which is a position on all axes but the last.
void ListSources(const ops::WindowGeometry& geometry, const Shape& line, Sources& sources,
                 int axis = 0, int64_t pixel = 0, int64_t tap = 0) {
  const WindowAxis along = AxisOf(geometry, axis);
  if (axis == line.rank()) return sources.Add(pixel * along.input, tap * along.kernel);
  ForEachSource(along, line[axis], [&](int64_t input, int64_t own_tap) {
    ListSources(geometry, line, sources, axis + 1, pixel * along.input + input,
                tap * along.kernel + own_tap);
  });
}

// Whether each input pixel makes a patch of the output by itself.
bool MakesPatches(const ops::WindowGeometry& geometry) {
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const WindowAxis along = AxisOf(geometry, axis);
    if (along.stride != along.kernel || along.span() != along.kernel || along.pad_begin != 0 ||
        along.output != along.input * along.kernel) {
      return false;
    }
  }
  return true;
}

class ConvTransposeKernel final : public Kernel {
 public:
  explicit ConvTransposeKernel(const Request& request)
      : op_(request.op.As<FusedConvTranspose>()->op),
        weight_shape_(request.constants[1]->dims),
        depth_(weight_shape_[0] / op_.group),
        maps_(weight_shape_[1]),
        taps_(weight_shape_.Product(2, weight_shape_.rank())) {
    const Bytes& source = request.constants[1]->data;
    bias_ = PackBias(ConstantInput(request, 2), op_.group * maps_);
    if (IsDepthwise()) {
      by_tap_.resize(taps_ * op_.group);
      simd::Transpose(source.Loaded().data(), taps_, {by_tap_.data(), op_.group, taps_, op_.group});
      return;
    }
    // From [channels, maps, taps] to [channels, taps, maps].
    const int64_t row = taps_ * maps_, line = row * static_cast<int64_t>(sizeof(float));
    std::vector<Bytes> groups;
    for (int64_t group = 0; group < op_.group; ++group) {
      const Bytes rows = source.Slice(group * depth_ * line, depth_ * line).Loaded();
      Tensor turned(kFloat32, {depth_, row});
      for (int64_t c = 0; c < depth_; ++c) {
        simd::Transpose(rows.data() + c * line, taps_,
                        {turned.data<float>() + c * row, maps_, taps_, maps_});
      }
      groups.push_back(LateBytes::StandIn(StoredTensor(turned).data, /*shares=*/true));
      weights_.push_back(PackedWeights::FromRows(groups.back(), depth_, row, request.pool));
    }
    const auto turn_back = [groups, line, depth = depth_, maps = maps_, taps = taps_](
                               int64_t c, char* target) {
      const Bytes turned = groups[c / depth].Slice(c % depth * line, line).Loaded();
      std::vector<float> floats(maps * taps);
      simd::Transpose(turned.data(), maps, {floats.data(), taps, maps, taps});
      std::memcpy(target, floats.data(), line);
    };
    ReadBackFromPacked(source, op_.group * depth_, line, turn_back);
    ones_.assign(taps_ + 1, 1.0F);
  }

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape& x = ctx.Input(0).shape();
    Shape channels_first = {x[0], x.back()};
    for (const int64_t size : ImageSizes(x)) channels_first.push_back(size);
    const ops::WindowGeometry geometry = op_.Resolve(channels_first, weight_shape_);
    if (op_.group == 1 && !IsDepthwise() && MakesPatches(geometry))
      return PatchRoute(geometry, x[0], ctx.pool());
    const int64_t pixels = geometry.input.NumElements(), outputs = geometry.output.NumElements();
    const int64_t channels = op_.group * depth_, maps = op_.group * maps_;
    std::optional<Multiplier> multiplier;
    if (!IsDepthwise()) multiplier.emplace(weights_[0].matrix(), pixels, op_.group, ctx.pool());
    const double terms_of_pixel = 1 + Real(pixels) * Real(taps_) / Real(outputs);
    const Tasks tasks = Partition({.columns = {.size = outputs, .most = 1 << 16},
                                   .cost = terms_of_pixel * Real(maps + 64 * op_.group)},
                                  ctx.pool());
    ScratchLayout layout;
    const auto shares = layout.Reserve(IsDepthwise() ? 0 : CheckedMul(pixels, PixelStep()));
    const auto lists = layout.Reserve<int64_t>(4 * taps_, tasks.threads());
    const auto terms = layout.Reserve<const float*>(taps_ + 1, tasks.threads());
    return MakeRoute("transposed convolution", [=, this, batch = x[0]](StepContext& ctx) {
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      for (int64_t image = 0; image < batch; ++image) {
        const float* source = ctx.Input(0).data<float>() + image * pixels * channels;
        if (multiplier) {
          multiplier->Run(ctx.pool(), [&](int64_t group) {
            return MatrixProduct{.a = {source + group * depth_, channels, depth_},
                                 .rows = pixels,
                                 .b = weights_[group].matrix(),
                                 .c = scratch.Get(shares) + group * taps_ * maps_,
                                 .c_stride = PixelStep()};
          });
          source = scratch.Get(shares);
        }
        float* y = ctx.Output(0).data<float>() + image * outputs * maps;
        tasks.Run(ctx.pool(), [&](const Task& task) {
          CollectPixels(geometry, source, task.columns, scratch.Get(lists, task.thread),
                        scratch.Get(terms, task.thread), y);
        });
      }
    });
  }
  bool Consumes(int input) const override { return input > 0; }

 private:
  bool IsDepthwise() const { return depth_ == 1 && maps_ == 1; }

  // Nothing has to be collected, so a few pixels' patches go from the cache to their places.
  std::shared_ptr<const Route> PatchRoute(const ops::WindowGeometry& geometry, int64_t batch,
                                          const ThreadPool& pool) const {
    Matrix weights = weights_[0].matrix();
    weights.columns = weights.padded_columns;
    std::vector<float> bias(weights.columns);
    for (int64_t i = 0; i < taps_ * maps_; ++i) bias[i] = bias_[i % maps_];
    const int last = geometry.rank() - 1;
    const int64_t width = geometry.input[last], run = geometry.kernel[last] * maps_;
    const Shape lines = geometry.input.Slice(0, last), patch_lines = geometry.kernel.Slice(0, last);
    const Shape steps = geometry.output.Slice(0, last).Strides();
    const simd::FloatTile tile = simd::BestTile(weights.narrow);
    const Tasks tasks =
        Partition({.rows = {batch * lines.NumElements() * width, tile.rows, 8, 16 * tile.rows},
                   .cost = Real(weights.columns) * Real(depth_ + 8) / 2},
                  pool);
    ScratchLayout layout;
    const auto part = layout.Reserve(tasks.rows().longest() * weights.columns, tasks.threads());
    return MakeRoute("transposed convolution, by patches", [=, this](StepContext& ctx) {
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      tasks.Run(ctx.pool(), [&](const Task& task) {
        float* patches = scratch.Get(part, task.thread);
        const float* x = ctx.Input(0).data<float>() + task.rows.begin * depth_;
        MultiplyPart(tile,
                     {{x, depth_, depth_},
                      task.rows.size(),
                      weights,
                      {bias.data()},
                      patches,
                      weights.columns},
                     {0, task.rows.size()}, {0, weights.columns});
        for (int64_t at = task.rows.begin, count = 0; at < task.rows.end; at += count) {
          count = std::min(width - at % width, task.rows.end - at);
          const int64_t line = at / width, in_image = line % lines.NumElements();
          Shape corner = IndexAt(in_image, lines), tap = Shape::Filled(last, 0);
          for (int axis = 0; axis < last; ++axis) corner[axis] *= patch_lines[axis];
          const int64_t top = (line - in_image) * patch_lines.NumElements() + Offset(corner, steps);
          const float* from = patches + (at - task.rows.begin) * weights.columns;
          do {
            float* to = ctx.Output(0).data<float>() +
                        ((top + Offset(tap, steps)) * width + at % width) * run;
            CopyRows(from, 4 * weights.columns, to, 4 * run, count, 4 * run);
            from += run;
          } while (NextIndex(tap, patch_lines));
        }
      });
    });
  }

  // The floats between the shares of neighbouring pixels, and of neighbouring taps.
  int64_t PixelStep() const { return IsDepthwise() ? op_.group : taps_ * op_.group * maps_; }
  int64_t TapStep() const { return IsDepthwise() ? op_.group : maps_; }

  void CollectPixels(const ops::WindowGeometry& geometry, const float* source, Interval pixels,
                     int64_t* list, const float** terms, float* y) const {
    const WindowAxis along = AxisOf(geometry, geometry.rank() - 1);
    const Shape lines = geometry.output.Slice(0, geometry.rank() - 1);
    const int64_t pixel_step = PixelStep(), tap_step = TapStep();
    for (int64_t at = pixels.begin; at < pixels.end;) {
      Sources line = {list, list + taps_};
      ListSources(geometry, IndexAt(at / along.output, lines), line);
      for (int64_t column = at % along.output; column < along.output && at < pixels.end;
           ++column, ++at) {
        Sources offsets = {list + 2 * taps_, list + 3 * taps_};
        ForEachSource(along, column, [&](int64_t input, int64_t tap) {
          for (int64_t i = 0; i < line.count; ++i)
            offsets.Add((line.pixels[i] + input) * pixel_step, (line.taps[i] + tap) * tap_step);
        });
        Collect(source, offsets, terms, y + at * op_.group * maps_);
      }
    }
  }

  void Collect(const float* source, const Sources& offsets, const float** rows, float* y) const {
    if (IsDepthwise()) {
      return simd::SumProducts(source, offsets.pixels, by_tap_.data(), offsets.taps, offsets.count,
                               bias_.data(), y, op_.group);
    }
    for (int64_t group = 0; group < op_.group; ++group, source += taps_ * maps_) {
      rows[0] = &bias_[group * maps_];
      for (int64_t i = 0; i < offsets.count; ++i)
        rows[i + 1] = source + offsets.pixels[i] + offsets.taps[i];
      simd::BlendRows(rows, ones_.data(), offsets.count + 1, y + group * maps_, maps_);
    }
  }

  const ops::ConvTranspose& op_;
  Shape weight_shape_;
  int64_t depth_, maps_, taps_;  // Of each group.
  std::vector<PackedWeights> weights_;
  std::vector<float> by_tap_;  // Depthwise weights, as [taps, channels].
  std::vector<float> bias_;
  std::vector<float> ones_;
};

std::unique_ptr<Kernel> MakeConvTranspose(const Request& request) {
  return std::make_unique<ConvTransposeKernel>(request);
}
SARD_TUNED_KERNEL(FusedConvTranspose, MakeConvTranspose);

}  // namespace
}  // namespace sard::cpu
