// A fast Fourier transform of as many frames at once as a vector has lanes. Each lane is a frame,
// so no frame touches another, and no step shuffles.
//
// It computes in double. In float, a bin that is far weaker than its frame would round to 0, and
// the phase that a vocoder takes of it, as atan(0 / 0), would be NaN.
#pragma once

#include <cstdint>
#include <span>

namespace sard::simd {

inline constexpr int kLargestRadix = 61;

struct FourierTables {
  int64_t length;  // Of a frame, in samples.
  bool is_real;
  // A real frame of even length is transformed as complex numbers of two samples each.
  int64_t points;
  std::span<const int> radices;  // Their product is `points`. Each is 4 or a prime.
  const int32_t* places;         // Where each point lies before the first pass.
  const double* roots;           // The two parts of e^(-2 pi i k / length), for each k.
};

int FramesAtOnce();  // The lanes.

// `data` is [length, parts, lanes] before, and [bins, 2, lanes] after. `window` may be null. `work`
// has room for [points, 2, lanes].
void TransformFrames(const FourierTables& tables, const float* window, int64_t bins, float* data,
                     double* work);

}  // namespace sard::simd
