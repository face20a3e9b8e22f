// Into and out of quantised bytes, and the lookups and pooling between.
#include "cpu/kernels/int8.h"

#include <cmath>

#include "ops/quantize.h"

namespace sard::cpu {

simd::Rounding RoundingTo(const ByteScale& bytes, const simd::Activation& clamp) {
  const auto low = static_cast<float>(-FlipOf(bytes.type) - bytes.zero), high = low + 255;
  if (clamp.kind != simd::Activation::kClamp) return {low, high, bytes.zero};
  // Rounding keeps the order, so the clamp may as well come after it.
  const auto bound = [&](float x) {
    return std::clamp(std::nearbyint(x / bytes.scale), low, high);
  };
  // Where a Clip's bounds cross, the upper one wins.
  return {bound(std::min(clamp.low(), clamp.high())), bound(clamp.high()), bytes.zero};
}

Int8Epilogue::Int8Epilogue(const Int8Product& op)
    : op_(op),
      totals_(op.columns() + simd::kSumsReadAtOnce),
      scales_(totals_.size()),
      bias_(totals_.size()) {
  const double unit = op.output ? op.output->scale : 1;
  for (size_t c = 0; c < op.scales.size(); ++c)
    scales_[c] = static_cast<float>(op.scales[c] / unit);
  for (size_t c = 0; c < op.bias.size(); ++c) bias_[c] = static_cast<float>(op.bias[c] / unit);
  if (!op.output) return;
  // Any sum times its scale, plus its bias, must fit an int32. So must a residual's two bytes.
  const auto fits = [](double factor, double largest) { return std::abs(factor) * largest < 1e9; };
  may_fuse_ = std::ranges::all_of(scales_, [&](float scale) { return fits(scale, 0x1p31); }) &&
              std::ranges::all_of(bias_, [&](float bias) { return fits(bias, 1); });
  if (!op.residual) return;
  const auto& [other, clamp, last] = *op.residual;
  may_fuse_ &= fits(unit / last.scale, 256) && (!other || fits(other->scale / last.scale, 256));
}

simd::SumsEpilogue Int8Epilogue::For(StepContext& ctx, int32_t zero) const {
  using enum simd::SumsEpilogue::Kind;
  const float* scale = FloatsOrNull(ctx, Int8Product::kXScale);
  const Tensor* addend = ctx.OptionalInput(Int8Product::kAddend);
  simd::SumsEpilogue epilogue = {.kind = op_.scales.empty() ? kIntegers : kFloats,
                                 .zero = zero,
                                 .scale = scale ? *scale : 1,
                                 .totals = totals_.data(),
                                 .scales = scales_.data(),
                                 .bias = bias_.data(),
                                 .addend = addend ? addend->bytes() : nullptr,
                                 .output = ctx.Output(0).bytes(),
                                 .stride = op_.columns()};
  if (!op_.output) return epilogue;
  epilogue.kind = op_.residual ? kResidual : kBytes;
  epilogue.rounding = RoundingTo(*op_.output, op_.activation);
  if (!op_.residual) return epilogue;
  const auto& [other, clamp, last] = *op_.residual;
  epilogue.last_rounding = RoundingTo(last, clamp);
  epilogue.rescale = op_.output->scale / last.scale;
  if (other)
    epilogue.addend_meaning = MeaningOf({other->type, other->scale / last.scale, other->zero});
  return epilogue;
}

void Int8Epilogue::Finish(const int32_t* sums, int64_t stride, const simd::SumsEpilogue& epilogue,
                          const simd::Placement& place) const {
  simd::FinishSums(sums, stride, epilogue, place);
  if (op_.output || op_.activation.kind == simd::Activation::kIdentity) return;
  float* y = static_cast<float*>(epilogue.output) + place.row * epilogue.stride + place.column;
  simd::Activate(op_.activation, {y, epilogue.stride},
                 {y, epilogue.stride, place.rows, place.columns});
}

namespace {

void Quantize(StepContext& ctx, const ByteScale& bytes) {
  const Tensor& x = ctx.Input(0);
  uint8_t* y = BytesOf(ctx.Output(0));
  ctx.pool().ForRanges(x.size(), 2, [&](int64_t begin, int64_t end) {
    simd::QuantizeFloats(x.data<float>() + begin, end - begin, bytes.scale, RoundingTo(bytes),
                         y + begin);
  });
}

void RunQuantize(const ops::QuantizeLinear&, StepContext& ctx) {
  Quantize(ctx, {ctx.Output(0).type(), *ctx.Input(1).data<float>(),
                 ctx.HasInput(2) ? ctx.Input(2).At<int32_t>(0) : 0});
}

void RunDequantize(const ops::DequantizeLinear&, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const simd::ByteMeaning meaning = {*ctx.Input(1).data<float>(), UnsignedZero(ctx, 2),
                                     FlipOf(x.type())};
  float* y = ctx.Output(0).data<float>();
  ctx.pool().ForRanges(x.size(), 1, [&](int64_t begin, int64_t end) {
    simd::DequantizeBytes(BytesOf(x) + begin, end - begin, meaning, y + begin);
  });
}

void RunDynamicQuantize(const ops::DynamicQuantizeLinear&, StepContext& ctx) {
  constexpr int64_t kParts = 64;
  const Tensor& x = ctx.Input(0);
  const int64_t part = RoundUp(DivideUp(x.size(), kParts), 64);
  simd::FloatRange ranges[kParts], all;
  ctx.pool().ForRanges(kParts, part, [&](int64_t begin, int64_t end) {
    const int64_t first = std::min(begin * part, x.size());
    ranges[begin] =
        simd::FindRange(x.data<float>() + first, std::min(end * part, x.size()) - first);
  });
  for (const auto& [low, high] : ranges) all = {std::min(all.low, low), std::max(all.high, high)};
  const float scale = all.high == all.low ? 1 : (all.high - all.low) / 255;
  const float ideal_zero = std::nearbyint(-all.low / scale);
  const int zero = ideal_zero > 0 ? static_cast<int>(std::min(ideal_zero, 255.0F)) : 0;
  if (ctx.HasOutput(0)) Quantize(ctx, {kUInt8, scale, zero});
  if (ctx.HasOutput(1)) *ctx.Output(1).data<float>() = scale;
  if (ctx.HasOutput(2)) *BytesOf(ctx.Output(2)) = static_cast<uint8_t>(zero);
}

void RunMaxPool(const Int8MaxPool& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const ops::Window& shape = op.pool.op.window;
  const Window2D window(shape.Resolve(ImageSizes(x.shape()), shape.kernel_shape));
  const WindowAxis &down = window.y, &along = window.x;
  const int64_t channels = x.shape().back(), line = along.output * channels;
  // The columns of the window that are ever on the image.
  const int64_t travel = (along.output - 1) * along.stride;
  const Inside columns(travel - along.pad_begin, along.dilation, along.kernel,
                       along.input + travel);
  uint8_t* y = BytesOf(ctx.Output(0));
  ctx.pool().ForRanges(x.shape()[0] * down.output, line * 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::fill_n(y + i * line, line, FlipOf(x.type()));
      const int64_t top = i % down.output * down.stride - down.pad_begin;
      const Inside rows(top, down.dilation, down.kernel, down.input);
      for (int64_t ky = rows.first; ky < rows.last; ++ky) {
        const int64_t row = i / down.output * down.input + top + ky * down.dilation;
        for (int64_t kx = columns.first; kx < columns.last; ++kx) {
          const int64_t left = kx * along.dilation - along.pad_begin;
          const Inside pixels(left, along.stride, along.output, along.input);
          if (pixels.first == pixels.last) continue;
          simd::KeepLargerBytes(
              BytesOf(x) + (row * along.input + left + pixels.first * along.stride) * channels,
              along.stride * channels, pixels.last - pixels.first, channels, x.type() == kInt8,
              y + i * line + pixels.first * channels);
        }
      }
    }
  });
}

void RunLookup(const Int8Lookup& op, StepContext& ctx) {
  const uint8_t* x = BytesOf(ctx.Input(0));
  uint8_t* y = BytesOf(ctx.Output(0));
  ctx.pool().ForRanges(ctx.Input(0).size(), 1, [&](int64_t begin, int64_t end) {
    simd::LookUpBytes(x + begin, end - begin, op.table.data(), y + begin);
  });
}

void RunMean(const Int8Mean& op, StepContext& ctx) {
  constexpr int64_t kStrip = 64, kPixelsAtOnce = 128;
  const Tensor& x = ctx.Input(0);
  const AxisSplit split(x.shape(), 1, x.rank() - 1);
  const int64_t pixels = split.length, channels = split.inner, strips = DivideUp(channels, kStrip);
  const simd::ByteMeaning meaning = MeaningOf(op.input);
  ctx.pool().ForRanges(split.outer * strips, pixels * kStrip / 2, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / strips, first = task % strips * kStrip;
      const int64_t count = std::min(kStrip, channels - first);
      int64_t totals[kStrip] = {};
      for (int64_t pixel = 0; pixel < pixels; pixel += kPixelsAtOnce) {
        int32_t sums[kStrip] = {};
        simd::AddBytes(BytesOf(x) + (image * pixels + pixel) * channels + first, channels,
                       std::min(kPixelsAtOnce, pixels - pixel), count, meaning.flip, sums);
        for (int64_t c = 0; c < kStrip; ++c) totals[c] += sums[c];
      }
      float* y = ctx.Output(0).data<float>() + image * channels + first;
      for (int64_t c = 0; c < count; ++c)
        y[c] = static_cast<float>(Real(totals[c] - pixels * meaning.zero) * meaning.scale /
                                  Real(pixels));
    }
  });
}

bool HasOneFloatScale(const Request& request) {
  const ValueType& scale = request.input_types[1];
  return TakesFloat32(request, 1) && scale.has_rank() && Product(scale.dims()).Is(1);
}

bool IsUnsetOrFloat(ElementType type) { return type == kUndefined || type == kFloat32; }

std::unique_ptr<Kernel> MakeQuantize(const Request& request) {
  const auto& op = *request.op.As<ops::QuantizeLinear>();
  const bool to_bytes = request.node.HasInput(2)
                            ? IsByte(request.input_types[2].element_type())
                            : op.output_type == kUndefined || IsByte(op.output_type);
  if (!to_bytes || !TakesFloat32(request) || !HasOneFloatScale(request) ||
      !IsUnsetOrFloat(op.precision)) {
    return nullptr;
  }
  return MakePlain<ops::QuantizeLinear, RunQuantize>(request, "quantize");
}
SARD_TUNED_KERNEL(ops::QuantizeLinear, MakeQuantize);

std::unique_ptr<Kernel> MakeDequantize(const Request& request) {
  if (!IsByte(request.input_types[0].element_type()) || !HasOneFloatScale(request) ||
      !IsUnsetOrFloat(request.op.As<ops::DequantizeLinear>()->output_type)) {
    return nullptr;
  }
  return MakePlain<ops::DequantizeLinear, RunDequantize>(request, "dequantize");
}
SARD_TUNED_KERNEL(ops::DequantizeLinear, MakeDequantize);

std::unique_ptr<Kernel> MakeDynamicQuantize(const Request& request) {
  return MakePlain<ops::DynamicQuantizeLinear, RunDynamicQuantize>(request, "quantize");
}
SARD_TUNED_KERNEL(ops::DynamicQuantizeLinear, MakeDynamicQuantize);

std::unique_ptr<Kernel> MakeInt8MaxPool(const Request& request) {
  return MakePlain<Int8MaxPool, RunMaxPool>(request, "int8 pooling");
}
SARD_TUNED_KERNEL(Int8MaxPool, MakeInt8MaxPool);

std::unique_ptr<Kernel> MakeLookup(const Request& request) {
  return MakePlain<Int8Lookup, RunLookup>(request, "int8 lookup", /*in_place=*/true);
}
SARD_TUNED_KERNEL(Int8Lookup, MakeLookup);

std::unique_ptr<Kernel> MakeInt8Mean(const Request& request) {
  return MakePlain<Int8Mean, RunMean>(request, "int8 pooling");
}
SARD_TUNED_KERNEL(Int8Mean, MakeInt8Mean);

}  // namespace
}  // namespace sard::cpu
