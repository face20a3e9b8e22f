#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/memory_account.h"
#include "ops/checks.h"

namespace sard::ops {
namespace {

using Coordinates = Resize::Coordinates;

// A scale that is a multiple of 1 / kScaleUnit is taken to be exact. Any other stands for a decimal
// that float cannot hold, so results are rounded to float too: 10 * 0.7f is 7, not 6.9999999.
constexpr int64_t kScaleUnit = 1024;

bool IsExact(double scale) { return scale < 0x1p31 && std::fmod(scale * kScaleUnit, 1) == 0; }

double ScaledExtent(int64_t size, float scale) {
  const double extent = static_cast<double>(size) * scale;
  return IsExact(scale) ? extent : static_cast<float>(extent);
}

int64_t ToSize(double extent) {
  if (!(extent < 0x1p62)) {
    Fail<LimitError>("an axis would grow to {} elements. Use a smaller scale.", extent);
  }
  return static_cast<int64_t>(extent);
}

Dim ScaledSize(const Dim& size, float scale) {
  if (!(scale > 0) || std::isinf(scale)) {
    Fail<ShapeError>("a scale is {}. Use finite scales above 0.", scale);
  }
  if (size.is_number()) return ToSize(ScaledExtent(size.number(), scale));
  if (!IsExact(scale)) return Dim::Unknown();
  const auto units = static_cast<int64_t>(scale * kScaleUnit);
  const int64_t common = std::gcd(units, kScaleUnit);
  return FloorDiv(size * (units / common), kScaleUnit / common);
}

std::vector<int> ResizedAxes(const Resize& op, int rank) {
  std::vector<int> axes(op.axes.empty() ? rank : op.axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) {
    axes[i] = op.axes.empty() ? i : static_cast<int>((op.axes[i] + rank) % rank);
  }
  return axes;
}

// Gives all resized axes the least or the greatest of their scales.
void KeepAspectRatio(const Resize& op, const std::vector<int>& resized,
                     std::vector<Resize::Axis>& axes) {
  std::optional<Resize::Axis> best;
  for (const int index : resized) {
    const Resize::Axis& axis = axes[index];
    if (axis.input == 0) continue;
    if (!best || (axis.numerator * best->denominator < best->numerator * axis.denominator) ==
                     (op.aspect_ratio == Resize::AspectRatio::kNotLarger)) {
      best = axis;
    }
  }
  for (const int index : resized) {
    Resize::Axis& axis = axes[index];
    axis.numerator = best ? best->numerator : 1;
    axis.denominator = best ? best->denominator : 1;
    axis.extent = static_cast<double>(axis.input) * axis.numerator / axis.denominator;
    axis.output = ToSize(axis.extent + 0.5);
  }
}

// Whether an input has elements, if that is known. Exporters write an empty tensor for none.
std::optional<bool> IsGiven(const ShapeContext& ctx, int index) {
  if (!ctx.HasInput(index)) return false;
  const Dim count = ElementsFrom(ctx.Input(index));
  return count.is_number() ? std::optional(!count.Is(0)) : std::nullopt;
}

void InferFromScales(const Resize& op, ShapeContext& ctx, const Dims& x,
                     const std::vector<int>& resized, Dims& y) {
  std::vector<float> scales = op.fixed_scales;
  if (scales.empty()) {
    CheckDims(ctx, op.scales_input, {std::ssize(resized)});
    const Tensor* given = ctx.Constant(op.scales_input);
    if (given == nullptr) return;
    scales = given->ToVector<float>();
  }
  if (scales.size() != resized.size()) {
    Fail<ShapeError>("there are {} scales for {}. Give one for each axis.", scales.size(),
                     ctx.DescribeInput(0));
  }
  for (size_t i = 0; i < resized.size(); ++i) y[resized[i]] = ScaledSize(x[resized[i]], scales[i]);
}

void InferFromSizes(const Resize& op, ShapeContext& ctx, const Dims& x,
                    const std::vector<int>& resized, Dims& y) {
  CheckDims(ctx, op.sizes_input, {std::ssize(resized)});
  const std::optional<Dims> sizes = ctx.ShapeFromValues(op.sizes_input);
  if (!sizes) return;
  for (const Dim& size : *sizes) CheckNotNegative(size, "sizes");
  if (op.aspect_ratio == Resize::AspectRatio::kStretch) {
    for (size_t i = 0; i < resized.size(); ++i) {
      const Dim& size = y[resized[i]] = (*sizes)[i];
      if (x[resized[i]].Is(0) && size.is_number() && !size.Is(0)) {
        Fail<ShapeError>("axis {} of {} is empty, so it cannot grow to {}. Give it elements.",
                         resized[i], ctx.DescribeInput(0), size);
      }
    }
    return;
  }
  const std::optional<Shape> wanted = ToShape(*sizes);
  Shape known = Shape::Filled(static_cast<int>(x.size()), 1);
  for (const int axis : resized) {
    if (!wanted || !x[axis].is_number()) return;
    known[axis] = x[axis].number();
  }
  const Tensor tensor = Tensor::Of({std::ssize(resized)}, wanted.value_or(Shape()).ToVector());
  const std::vector<Resize::Axis> axes = op.Resolve(known, nullptr, nullptr, &tensor);
  for (const int axis : resized) y[axis] = axes[axis].output;
}

// Where in the input an output position lies.
double SourceOf(const Resize& op, const Resize::Axis& axis, double position) {
  const auto unscaled = [&](double value) -> double {
    const double source = value * axis.denominator / axis.numerator;
    const bool rounds =
        op.mode == Resize::Mode::kNearest && axis.denominator == 1 && !IsExact(axis.numerator);
    return rounds ? static_cast<float>(source) : source;
  };
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  switch (op.coordinates) {
    case Coordinates::kHalfPixel: return unscaled(position + 0.5) - 0.5;
    case Coordinates::kPytorchHalfPixel:
      return axis.output > 1 ? unscaled(position + 0.5) - 0.5 : 0;
    case Coordinates::kAlignCorners:
      return axis.output > 1 ? position * (input - 1) / (output - 1) : 0;
    case Coordinates::kAsymmetric: return unscaled(position);
    case Coordinates::kHalfPixelSymmetric:
      return input / 2 * (1 - output / axis.extent) + unscaled(position + 0.5) - 0.5;
    case Coordinates::kHalfPixelForNearest: return unscaled(position + 0.5);
    case Coordinates::kCropAndResize: break;
  }
  if (axis.output == 1) return (axis.roi_start + axis.roi_end) / 2 * (input - 1);
  // In this form, the last position lands exactly on the end of the region.
  return (axis.roi_start * (output - 1 - position) + axis.roi_end * position) * (input - 1) /
         (output - 1);
}

double Nearest(Resize::Rounding rounding, double source, bool shrinks) {
  using enum Resize::Rounding;
  if (rounding == kPreferFloor) return std::ceil(source - 0.5);
  if (rounding == kPreferCeil) return std::floor(source + 0.5);
  return rounding == kCeil || (rounding == kByScale && shrinks) ? std::ceil(source)
                                                                : std::floor(source);
}

}  // namespace

double CubicWeight(double distance, double a) {
  const double d = std::abs(distance);
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

std::vector<Schema> Resize::Describe() {
  return {Schema("Resize", {10, 11, 13, 18, 19}, "Changes the sizes of axes by interpolation.")
              .Input("X", "T", kSingle, Before(11))
              .Input("X", "T1", kSingle, Since(11))
              .Input("roi", "T2", kSingle, Between(11, 13))
              .Input("roi", "T2", kOptional, Since(13))
              .Input("scales", "tensor(float)", kSingle, Before(13))
              .Input("scales", "tensor(float)", kOptional, Since(13))
              .Input("sizes", "tensor(int64)", kOptional, Since(11))
              .Output("Y", "T", kSingle, Before(11))
              .Output("Y", "T1", kSingle, Since(11))
              .Mark({"X", "Y"}, kDiff, Since(13))
              .Mark({"roi", "scales", "sizes"}, kNoDiff, Since(13))
              .Allow("T", kClassicTypes, Before(11))
              .Allow("T1", kClassicTypes, Since(11))
              .Allow("T1", kBFloat16, Since(13))
              .Allow("T2", kFloatTypes, Since(11))
              .Attr("mode", "nearest")
              .Attr("coordinate_transformation_mode", "half_pixel", Since(11))
              .Attr("cubic_coeff_a", -0.75, Since(11))
              .Attr("exclude_outside", 0, Since(11))
              .Attr("extrapolation_value", 0.0, Since(11))
              .Attr("nearest_mode", "round_prefer_floor", Since(11))
              .Attr("antialias", 0, Since(18))
              .Attr("axes", AttrType::kInts, Since(18))
              .Attr("keep_aspect_ratio_policy", "stretch", Since(18)),
          Schema("Upsample", {1}, "Enlarges an image by interpolation. Resize replaces it.")
              .Experimental()
              .Input("X", "T")
              .Output("Y", "T")
              .Allow("T", kFloatTypes | kIndexTypes | kBool)
              .Attr("mode", "nearest")
              .RequiredAttr("height_scale", AttrType::kFloat)
              .RequiredAttr("width_scale", AttrType::kFloat),
          Schema("Upsample", {7, 9, 10}, "Enlarges axes by interpolation. Resize replaces it.")
              .Input("X", "T")
              .Input("scales", "tensor(float)", kSingle, Since(9))
              .Output("Y", "T")
              .Allow("T", kClassicTypes)
              .Attr("mode", "nearest")
              .RequiredAttr("scales", AttrType::kFloats, Before(9))
              .Deprecated(Since(10))};
}

Resize Resize::Parse(const OpNode& node) {
  Resize op;
  if (node.version() < 11) {
    // The first version spelled it "bilinear", and exporters kept that for a while.
    const bool linear =
        node.String("mode") == "bilinear" || node.Choice("mode", {"nearest", "linear"}) == 1;
    op.mode = linear ? Mode::kLinear : Mode::kNearest;
    op.fixed_scales = node.Floats("scales");
    if (node.version() == 1) {
      op.fixed_scales = {1, 1, node.Float("height_scale"), node.Float("width_scale")};
    }
    return op;
  }
  op.mode = static_cast<Mode>(node.Choice("mode", {"nearest", "linear", "cubic"}));
  op.coordinates = static_cast<Coordinates>(
      node.Choice("coordinate_transformation_mode",
                  {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_crop_and_resize", "half_pixel_symmetric", "tf_half_pixel_for_nn"}));
  op.rounding = static_cast<Rounding>(
      node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  op.aspect_ratio = static_cast<AspectRatio>(
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  op.antialias = node.Int("antialias", 0) != 0 && op.mode != Mode::kNearest;
  op.exclude_outside = node.Int("exclude_outside") != 0;
  op.cubic_coefficient = node.Float("cubic_coeff_a");
  op.extrapolation_value = node.Float("extrapolation_value");
  op.axes = node.Ints("axes");
  op.roi_input = 1;
  op.scales_input = 2;
  return op;
}

void Resize::Infer(ShapeContext& ctx) const {
  const std::optional<bool> has_scales = fixed_scales.empty() ? IsGiven(ctx, scales_input) : true;
  const std::optional<bool> has_sizes = IsGiven(ctx, sizes_input);
  if (has_scales && has_scales == has_sizes) {
    Fail<ShapeError>("{} given. Give exactly one of them.",
                     *has_scales ? "both scales and sizes are" : "neither scales nor sizes is");
  }
  if (mode != Mode::kNearest && ctx.Input(0).element_type() == kString) {
    Fail<ShapeError>("{} cannot be interpolated. Use the mode \"nearest\".", ctx.DescribeInput(0));
  }
  if (!ctx.HasRank(0)) {
    if (axes.empty() && has_sizes == true && aspect_ratio == AspectRatio::kStretch) {
      if (std::optional<Dims> sizes = ctx.ShapeFromValues(sizes_input)) ctx.SetDims(0, *sizes);
    }
    return;
  }
  const Dims& x = ctx.Input(0).dims();
  ctx.Axes("axes", axes, ctx.Input(0).rank());
  const std::vector<int> resized = ResizedAxes(*this, ctx.Input(0).rank());
  if (coordinates == Coordinates::kCropAndResize && IsGiven(ctx, roi_input) == true) {
    CheckDims(ctx, roi_input, {2 * std::ssize(resized)});
  }
  Dims y = x;
  for (const int axis : resized) y[axis] = Dim::Unknown();
  if (has_scales == true) InferFromScales(*this, ctx, x, resized, y);
  if (has_sizes == true) InferFromSizes(*this, ctx, x, resized, y);
  ctx.SetDims(0, std::move(y));
}

Dim Resize::Flops(const ShapeContext& ctx) const {
  if (mode == Mode::kNearest) return 0;
  // As for an image: two passes, with a product and a sum for each tap.
  return (mode == Mode::kLinear ? 8 : 16) * ElementsFrom(ctx.Output(0));
}

std::vector<Resize::Axis> Resize::Resolve(const Shape& x, const Tensor* roi, const Tensor* scales,
                                          const Tensor* sizes) const {
  std::vector<Axis> result;
  for (const int64_t size : x) {
    result.push_back({.input = size, .output = size, .extent = static_cast<double>(size)});
  }
  const bool by_sizes = sizes != nullptr && sizes->size() != 0;
  const bool crops = coordinates == Coordinates::kCropAndResize && roi && roi->size() != 0;
  const std::vector<int> resized = ResizedAxes(*this, x.rank());
  for (int i = 0; i < std::ssize(resized); ++i) {
    Axis& axis = result[resized[i]];
    if (by_sizes) {
      axis.output = sizes->At<int64_t>(i);
      axis.numerator = axis.extent = static_cast<double>(axis.output);
      axis.denominator = static_cast<double>(axis.input);
    } else {
      const float scale = scales != nullptr ? scales->At<float>(i) : fixed_scales[i];
      axis.numerator = scale;
      axis.extent = ScaledExtent(axis.input, scale);
      axis.output = ToSize(axis.extent);
    }
    if (crops) {
      axis.roi_start = roi->At<double>(i);
      axis.roi_end = roi->At<double>(i + std::ssize(resized));
    }
  }
  if (by_sizes && aspect_ratio != AspectRatio::kStretch) KeepAspectRatio(*this, resized, result);
  return result;
}

Resize::Taps Resize::TapsAlong(const Axis& axis) const {
  Taps taps;
  const double scale = axis.numerator / axis.denominator;
  taps.is_identity = scale == 1 && axis.roi_start == 0 && axis.roi_end == 1;
  const bool picks = taps.is_identity || mode == Mode::kNearest;
  // Antialiasing widens the filter as much as the axis shrinks.
  const double squeeze = antialias ? std::min(scale, 1.0) : 1;
  constexpr double kBeyondAnyMemory = 0x1p50;
  const auto reach = static_cast<int64_t>(
      std::fmin(std::ceil((mode == Mode::kCubic ? 2 : 1) / squeeze), kBeyondAnyMemory));
  taps.width = picks ? 1 : 2 * reach;
  if (const MemoryAccount* account = MemoryAccount::Current()) {
    account->Check(CheckedMul(CheckedMul(axis.output, taps.width), 2 * sizeof(double)));
  }
  const auto last = static_cast<double>(axis.input - 1);
  for (int64_t position = 0; position < axis.output; ++position) {
    auto source = static_cast<double>(position);
    if (!taps.is_identity) source = SourceOf(*this, axis, source);
    if (coordinates == Coordinates::kCropAndResize && !(source >= 0 && source <= last)) {
      taps.outside.push_back(position);
      source = 0;
    }
    const double first = picks ? Nearest(rounding, source, scale < 1)
                               : std::floor(source) - static_cast<double>(reach - 1);
    double total = 0;
    for (int64_t k = 0; k < taps.width; ++k) {
      const double index = first + static_cast<double>(k);
      const double distance = std::abs(index - source) * squeeze;
      double weight = mode == Mode::kCubic ? CubicWeight(distance, cubic_coefficient)
                                           : std::max(1 - distance, 0.0);
      if (exclude_outside && (index < 0 || index > last)) weight = 0;
      taps.indices.push_back(static_cast<int64_t>(std::clamp(index, 0.0, last)));
      taps.weights.push_back(picks ? 1 : weight);
      total += taps.weights.back();
    }
    if ((antialias || exclude_outside) && total != 0) {
      for (int64_t k = 1; k <= taps.width; ++k) taps.weights.end()[-k] /= total;
    }
  }
  return taps;
}

SARD_REGISTER_OPS(ResizeOps);

}  // namespace sard::ops
