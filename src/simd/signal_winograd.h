// The transforms of Winograd's F(4, 4) along one axis, on the points 0, 1, -1, 2, -2, 1/2 and
// infinity. 7 samples and 4 taps each become 7 components, whose 7 products give 4 outputs that
// would take 16. Channels come last. Strides count floats.
#pragma once

#include <cstdint>

#include "simd/elementwise.h"

namespace sard::simd {

inline constexpr int kSignalTile = 4;
inline constexpr int kSignalComponents = 7;

// The largest magnitudes among a tile's first 4 samples, and among its last 3.
struct SignalPeaks {
  float head, tail;
};
// `samples` points at each of the 7. Each component is written in whole vectors.
SignalPeaks SignalInput(const float* const* samples, int64_t channels, float* components,
                        int64_t component_stride);

// There are `count` taps, and the rest of the 4 are zero. Each has `size` floats, in whole vectors,
// and so has each component. The last component is the last tap itself, and is not written.
void SignalWeights(const float* taps, int64_t tap_stride, int64_t count, int64_t size,
                   float* components, int64_t component_stride);

// Writes the tile's first `y.rows` outputs. `addend` is null, or laid out as `y` is. The components
// and the bias are readable in whole vectors. Returns how many columns it wrote: it stops where a
// NaN, an infinity or a huge input would reach outputs that do not read it.
int64_t SignalOutput(const float* components, int64_t component_stride, const float* bias,
                     const float* addend, const Activation& activation, const Block& y);

}  // namespace sard::simd
