// The transforms of Winograd's F(4x4, 3x3), on the points 0, 1, -1, 2, -2 and infinity. A 6x6 patch
// and a 3x3 kernel each become 36 components, whose 36 products give 4x4 outputs that would take
// 144. Channels come last, and their counts are whole vectors. Strides count floats.
#pragma once

#include <cstdint>

#include "simd/gemm.h"

namespace sard::simd {

inline constexpr int kWinogradComponents = 36;

// `pixels` points at each of the patch's 36 pixels, in row-major order.
void WinogradInput(const float* const* pixels, int64_t channels, float* components,
                   int64_t component_stride);

// Each of the 9 taps has `size` floats, and so has each component.
void WinogradWeights(const float* taps, int64_t tap_stride, int64_t size, float* components,
                     int64_t component_stride);

// The part of a 4x4 tile that lies inside the image.
struct OutputTile {
  float* data;
  const float* addend;  // Null, or laid out as `data` is.
  int64_t rows, row_stride;
  int64_t columns, column_stride;
};
// Returns how many channels it wrote. It stops where a NaN, an infinity or a huge input would reach
// outputs that do not read it.
int64_t WinogradOutput(const float* components, int64_t component_stride, int64_t channels,
                       const float* bias, const Activation& activation, const OutputTile& tile);

}  // namespace sard::simd
