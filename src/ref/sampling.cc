#include "ops/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/thread_pool.h"
#include "ref/chunks.h"
#include "ref/copier.h"
#include "ref/dense.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using ops::GridSample;

// The pixel that stands in for one that may be outside the axis.
int64_t Padded(const GridSample& op, int64_t index, int64_t size) {
  if (op.padding == GridSample::Padding::kZeros) return index;
  if (op.padding == GridSample::Padding::kBorder || size == 1) {
    return std::clamp<int64_t>(index, 0, size - 1);
  }
  // The mirrors are at the centres of the outer pixels, or else at their edges.
  const int64_t period = op.align_corners ? 2 * size - 2 : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - (op.align_corners ? 0 : 1);
}

// `coordinate` runs from -1 to 1 across the axis. NaN reads nothing, and so gives zero.
void AddGridAxis(const GridSample& op, double coordinate, bool is_double, int64_t size,
                 Stencil& stencil) {
  constexpr double kCubicCoefficient = -0.75;
  if (std::isnan(coordinate) || size == 0) return stencil.AddAxis(size, {});
  const auto extent = static_cast<double>(size);
  const double unit = (std::clamp(coordinate, -1e300, 1e300) + 1) / 2;
  const double position =
      std::clamp(op.align_corners ? unit * (extent - 1) : unit * extent - 0.5, -0x1p52, 0x1p52);
  std::array<Stencil::Tap, 4> taps{};
  if (op.mode == GridSample::Mode::kNearest) {
    // What is a tie at the grid's precision must stay one.
    const double nearest = std::nearbyint(is_double ? position : static_cast<float>(position));
    taps[0] = {Padded(op, static_cast<int64_t>(nearest), size), 1};
    return stencil.AddAxis(size, taps);
  }
  for (int k = 0; k < 4; ++k) {
    const double index = std::floor(position) + k - 1;
    const double distance = std::abs(index - position);
    taps[k] = {Padded(op, static_cast<int64_t>(index), size),
               op.mode == GridSample::Mode::kCubic ? ops::CubicWeight(distance, kCubicCoefficient)
                                                   : std::max(1 - distance, 0.0)};
  }
  stencil.AddAxis(size, taps);
}

void Run(const GridSample& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  Tensor& output = ctx.Output(0);
  const int rank = input.rank() - 2;
  const int64_t channels = input.shape()[1];
  const int64_t pixels = input.shape().Product(2, rank + 2);
  const int64_t points = output.shape().Product(2, rank + 2);
  const Doubles grid = ctx.Input(1).ToVector<double>();
  const bool is_double = ctx.Input(1).type() == kFloat64;
  // Calls visit(stencil, first pixel of the plane, output element) for each output element.
  const auto sample = [&](const auto& visit) {
    ctx.pool().ForRanges(std::ssize(grid) / rank, 16 * channels, [&](int64_t begin, int64_t end) {
      Stencil stencil;
      for (int64_t point = begin; point < end; ++point) {
        CheckCancelled();
        stencil.Reset();
        for (int axis = 0; axis < rank; ++axis) {  // A point names the last axis first.
          AddGridAxis(op, grid[(point + 1) * rank - 1 - axis], is_double, input.shape()[axis + 2],
                      stencil);
        }
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t plane = point / points * channels + channel;
          visit(stencil, plane * pixels, plane * points + point % points);
        }
      }
    });
  };
  if (op.mode == GridSample::Mode::kNearest) {
    Fill(nullptr, output, 0, output.size());
    const Copier copier(input, output);
    return sample([&](const Stencil& stencil, int64_t first, int64_t target) {
      for (const Stencil::Tap& tap : stencil.taps()) copier.Copy(first + tap.index, target);
    });
  }
  Tensor result = RealParts(output);
  const int64_t parts = result.shape().back();
  const Doubles x = RealParts(input).ToVector<double>();
  Doubles y(CheckRoom(ctx, {result.size()}));
  sample([&](const Stencil& stencil, int64_t first, int64_t target) {
    for (int64_t part = 0; part < parts && !x.empty(); ++part) {
      y[target * parts + part] = stencil.Apply(&x[first * parts + part], parts);
    }
  });
  result.Assign(y);
}
SARD_REFERENCE_KERNEL(GridSample);

void Run(const ops::AffineGrid& op, StepContext& ctx) {
  const Shape& shape = ctx.Output(0).shape();
  const int rank = shape.rank() - 2;
  const Shape points = shape.Slice(0, rank + 1);
  const Doubles theta = ctx.Input(0).ToVector<double>();
  Doubles grid(CheckRoom(ctx, {shape.NumElements()}));
  Shape index = Shape::Filled(rank + 1, 0);
  for (int64_t first = 0; first < std::ssize(grid); first += rank, NextIndex(index, points)) {
    std::array<double, 4> point = {1, 1, 1, 1};
    for (int k = 0; k < rank; ++k) {
      const auto at = static_cast<double>(index[rank - k]);
      const auto size = static_cast<double>(points[rank - k]);
      point[k] = (op.align_corners ? 2 * at / std::max(size - 1, 1.0) : (2 * at + 1) / size) - 1;
    }
    for (int k = 0; k < rank; ++k) {
      grid[first + k] = Dot(&theta[(index[0] * rank + k) * (rank + 1)], point.data(), rank + 1);
    }
  }
  ctx.Output(0).Assign(grid);
}
SARD_REFERENCE_KERNEL(AffineGrid);

int64_t CheckImageIndex(double index, int64_t batch) {
  if (!(index >= 0 && index < static_cast<double>(batch))) {
    Fail<RunError>("a box is in image {}, but the batch has {}. Count images from 0.", index,
                   batch);
  }
  return static_cast<int64_t>(index);
}

// An edge of a box, in pixels. The bound also bounds the samples that a box can ask for.
float CheckEdge(double edge, float scale) {
  constexpr float kFarthest = 1 << 22;
  const double scaled = edge * scale;
  if (!(std::abs(scaled) <= kFarthest)) {
    Fail<RunError>("a box has an edge at {} pixels. Keep boxes within {} of the image.", scaled,
                   kFarthest);
  }
  return static_cast<float>(scaled);
}

// Where the bins of a box are sampled along one axis.
struct BinSamples {
  int64_t count;                // In each bin, with those outside the image, which read as zero.
  std::vector<Doubles> inside;  // For each bin.
};

BinSamples SampleBins(const ops::RoiAlign& op, double low, double high, int64_t bins,
                      int64_t size) {
  const float shift = op.half_pixel ? 0.5F : 0;
  const float start = CheckEdge(low, op.spatial_scale) - shift;
  const float drawn = CheckEdge(high, op.spatial_scale) - shift - start;
  const float length = op.half_pixel ? drawn : std::max(drawn, 1.0F);
  // In float, as the count of samples jumps where this quotient is a whole number.
  const auto adaptive =
      static_cast<int64_t>(std::max(std::ceil(length / static_cast<float>(bins)), 0.0F));
  BinSamples samples = {op.sampling_ratio > 0 ? op.sampling_ratio : adaptive,
                        std::vector<Doubles>(bins)};
  const auto total = static_cast<double>(bins * samples.count);
  const auto extent = static_cast<double>(size);
  for (int64_t bin = 0; bin < bins && size > 0; ++bin) {
    for (int64_t k = 0; k < samples.count; ++k) {
      // Dividing last keeps a sample that is exactly on the image's limit inside.
      const double at =
          start + length * (static_cast<double>(bin * samples.count + k) + 0.5) / total;
      if (at >= -1 && at <= extent) samples.inside[bin].push_back(std::clamp(at, 0.0, extent - 1));
    }
  }
  return samples;
}

// Pools one bin of every channel of an image into `results`.
void AlignBin(const ops::RoiAlign& op, const Shape& shape, const double* image, const Doubles& rows,
              const Doubles& columns, int64_t count, Doubles& results) {
  const bool all_inside = count > 0 && std::ssize(rows) * std::ssize(columns) == count;
  results.assign(shape[1], op.takes_maximum && all_inside ? -INFINITY : 0);
  Stencil stencil;
  for (const double row : rows) {
    CheckCancelled();
    for (const double column : columns) {
      stencil.Reset();
      stencil.AddLinearAxis(shape[2], row);
      stencil.AddLinearAxis(shape[3], column);
      const double* plane = image;
      for (double& result : results) {
        if (op.takes_maximum) {
          // The standard takes the largest of a sample's four weighted pixels, not their sum.
          if (stencil.taps().size() < 4) result = Larger(result, 0.0);
          for (const auto& tap : stencil.taps()) {
            result = Larger(result, tap.weight * plane[tap.index]);
          }
        } else {
          result += stencil.Apply(plane) / static_cast<double>(count);
        }
        plane += shape[2] * shape[3];
      }
    }
  }
}

void Run(const ops::RoiAlign& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles boxes = ctx.Input(1).ToVector<double>();
  const Doubles images = ctx.Input(2).ToVector<double>();
  const int64_t bins = op.height * op.width;
  CheckRoom(ctx, {op.height + op.width, op.sampling_ratio + 3});  // For the BinSamples.
  Doubles y(CheckRoom(ctx, {ctx.Output(0).size()}));
  ctx.pool().ForRanges(std::ssize(images), 32 * shape[1] * bins, [&](int64_t begin, int64_t end) {
    Doubles results;
    for (int64_t box = begin; box < end; ++box) {
      const double* image = x.data() + CheckImageIndex(images[box], shape[0]) * shape.Product(1, 4);
      const double* edges = &boxes[4 * box];
      const BinSamples rows = SampleBins(op, edges[1], edges[3], op.height, shape[2]);
      const BinSamples columns = SampleBins(op, edges[0], edges[2], op.width, shape[3]);
      for (int64_t bin = 0; bin < bins; ++bin) {
        CheckCancelled();
        AlignBin(op, shape, image, rows.inside[bin / op.width], columns.inside[bin % op.width],
                 rows.count * columns.count, results);
        for (int64_t c = 0; c < shape[1]; ++c) y[(box * shape[1] + c) * bins + bin] = results[c];
      }
    }
  });
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(RoiAlign);

// The pixels that one bin covers along an axis, from the first to just past the last. It is worked
// out in float, as it is in the frameworks that train these models.
std::pair<int64_t, int64_t> BinRange(const ops::MaxRoiPool& op, double low, double high,
                                     int64_t bin, int64_t bins, int64_t size) {
  const float start = std::round(CheckEdge(low, op.spatial_scale));
  const float length = std::max(std::round(CheckEdge(high, op.spatial_scale)) - start + 1, 1.0F);
  const float step = length / static_cast<float>(bins);
  const auto pixel = [&](float at) {
    return std::clamp<int64_t>(static_cast<int64_t>(start + at), 0, size);
  };
  return {pixel(std::floor(static_cast<float>(bin) * step)),
          pixel(std::ceil(static_cast<float>(bin + 1) * step))};
}

void Run(const ops::MaxRoiPool& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(0).shape();
  const Shape& pooled = ctx.Output(0).shape();
  const Doubles x = ctx.Input(0).ToVector<double>();
  const Doubles boxes = ctx.Input(1).ToVector<double>();
  Doubles y(CheckRoom(ctx, {pooled.NumElements()}));
  Shape at = {0, 0, 0, 0};
  for (double& peak : y) {
    CheckCancelled();
    const double* box = &boxes[5 * at[0]];
    const int64_t plane = CheckImageIndex(box[0], shape[0]) * shape[1] + at[1];
    const auto [top, bottom] = BinRange(op, box[2], box[4], at[2], op.height, shape[2]);
    const auto [left, right] = BinRange(op, box[1], box[3], at[3], op.width, shape[3]);
    peak = top < bottom && left < right ? -INFINITY : 0;
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        peak = Larger(peak, x[(plane * shape[2] + row) * shape[3] + column]);
      }
    }
    NextIndex(at, pooled);
  }
  ctx.Output(0).Assign(y);
}
SARD_REFERENCE_KERNEL(MaxRoiPool);

}  // namespace
}  // namespace sard::ref
