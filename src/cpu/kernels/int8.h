// What the kernels on quantised bytes share.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/matrix.h"
#include "cpu/operators/int8.h"
#include "simd/int8_fused.h"

namespace sard::cpu {

// What makes bytes of this type unsigned, with the same differences.
inline uint8_t FlipOf(ElementType type) { return type == kInt8 ? 0x80 : 0; }

inline const uint8_t* BytesOf(const Tensor& tensor) {
  return reinterpret_cast<const uint8_t*>(tensor.bytes());
}
inline uint8_t* BytesOf(Tensor& tensor) { return reinterpret_cast<uint8_t*>(tensor.bytes()); }

// The zero point in input `zero`, flipped as the bytes of input 0 are.
inline uint8_t UnsignedZero(const StepContext& ctx, int zero) {
  return (ctx.HasInput(zero) ? *BytesOf(ctx.Input(zero)) : 0) ^ FlipOf(ctx.Input(0).type());
}

inline simd::ByteMeaning MeaningOf(const ByteScale& bytes) {
  return {bytes.scale, bytes.zero + FlipOf(bytes.type), FlipOf(bytes.type)};
}

// For floats that have been divided by the scale. The clamp's bounds have not.
simd::Rounding RoundingTo(const ByteScale& bytes, const simd::Activation& clamp = {});

// Those i below `count` for which start + i * step is from 0 up to `size`.
struct Inside {
  Inside(int64_t start, int64_t step, int64_t count, int64_t size)
      : first(std::min(DivideUp(std::max<int64_t>(-start, 0), step), count)),
        last(std::min(DivideUp(std::max<int64_t>(size - start, 0), step), count)) {}

  bool Has(int64_t i) const { return i >= first && i < last; }

  int64_t first, last;
};

// Turns a product's sums into its output.
class Int8Epilogue {
 public:
  explicit Int8Epilogue(const Int8Product& op);

  // The kernel must add each weight, less its zero point. Totals wrap, as the sums do.
  void AddToTotal(int64_t column, int64_t weights) {
    totals_[column] = static_cast<int32_t>(totals_[column] + weights);
  }
  // `zero` is the zero point of x as it was multiplied.
  simd::SumsEpilogue For(StepContext& ctx, int32_t zero) const;
  void Finish(const int32_t* sums, int64_t stride, const simd::SumsEpilogue& epilogue,
              const simd::Placement& place) const;
  // Whether the loops of int8_fused.h can do the finishing.
  bool MayFuse(const StepContext& ctx) const {
    return may_fuse_ && !ctx.HasInput(Int8Product::kXScale);
  }

 private:
  const Int8Product& op_;
  std::vector<int32_t> totals_;
  std::vector<float> scales_, bias_;
  bool may_fuse_ = false;
};

// One output for each input channel, over one or two axes. A few channels count as groups.
inline bool IsDepthwise(const Request& request) {
  const std::optional<ops::Conv>& conv = request.op.As<Int8Product>()->conv;
  const std::vector<int64_t>& dims = request.constants[Int8Product::kWeights]->dims;
  return conv && conv->group >= simd::kLeastDepthwiseChannels && dims[0] == conv->group &&
         dims[1] == 1;
}

}  // namespace sard::cpu
