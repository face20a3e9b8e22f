#include "cpu/kernels/windows.h"

#include <utility>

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

}  // namespace

Windows::Windows(const Convolution& conv, int64_t groups)
    : channels_(conv.channels),
      depth_(conv.channels / groups),
      pads_begin_(conv.geometry.pads_begin),
      padded_{conv.batch},
      pixels_{conv.batch},
      taps_(conv.geometry.kernel) {
  const ops::WindowGeometry& geometry = conv.geometry;
  const int rank = geometry.rank();
  for (int axis = 0; axis < rank; ++axis) {
    padded_.push_back(geometry.input[axis] + geometry.pads_begin[axis] + geometry.pads_end[axis]);
    pixels_.push_back(geometry.output[axis]);
    pads_ |= padded_.back() != geometry.input[axis];
  }
  padded_.push_back(channels_);
  is_pointwise_ = !pads_ && taps_.NumElements() == 1 && geometry.output == geometry.input;
  if (is_pointwise_) return;

  // Neighbouring pixels follow one another in memory, so a whole row of the window is one tap.
  if (groups == 1 && geometry.dilations.back() == 1) depth_ *= std::exchange(taps_[rank - 1], 1);
  pixel_steps_ = padded_.Strides().Slice(0, rank + 1);
  tap_steps_ = pixel_steps_.Slice(1, rank + 1);
  for (int axis = 0; axis < rank; ++axis) {
    pixel_steps_[axis + 1] *= geometry.strides[axis];
    tap_steps_[axis] *= geometry.dilations[axis];
  }
  image_ = scratch_.Reserve(pads_ ? padded_.NumElements() : 0);
  tap_offsets_ = scratch_.Reserve<int64_t>(taps_.NumElements());
  row_offsets_ = scratch_.Reserve<int64_t>(pixels_.NumElements());
}

simd::Rows Windows::Read(StepContext& ctx) const {
  const Tensor& x = ctx.Input(FusedConv::kX);
  if (is_pointwise_) return {x.data<float>(), channels_, depth_};
  ScratchLayout scratch = scratch_;
  scratch.Allocate(ctx);
  if (pads_) PadImages(x, pads_begin_, padded_, scratch.Get(image_), ctx.pool());
  ListOffsets(taps_, tap_steps_, scratch.Get(tap_offsets_));
  ListOffsets(pixels_, pixel_steps_, scratch.Get(row_offsets_));
  return {pads_ ? scratch.Get(image_) : x.data<float>(),
          channels_,
          depth_,
          {scratch.Get(tap_offsets_), static_cast<size_t>(taps_.NumElements())},
          scratch.Get(row_offsets_)};
}

}  // namespace sard::cpu
