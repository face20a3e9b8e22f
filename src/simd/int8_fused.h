// Products and depthwise convolution whose sums become bytes while they are still in registers.
// Their epilogue must give bytes, and its floats must fit an int32 before they are clamped.
#pragma once

#include <algorithm>

#include "simd/int8_depthwise.h"
#include "simd/int8_rows.h"

namespace sard::simd {

inline constexpr int64_t kFusedColumns = 64;

struct FusedProduct {
  StagedRows a;
  std::span<const Excess> excess;  // Of limited bytes, in the order of their rows.
  const int8_t* panels;            // Neighbours, with at most kFusedColumns in all.
  int64_t panel_size;
  std::span<const int8_t> upcoming;  // It is fetched meanwhile.
};
using MultiplyToBytes = void(const FusedProduct& product, const SumsEpilogue& epilogue,
                             const Placement& place);
// The loop for weights with so many columns, places in their window and steps in a tap, or null.
MultiplyToBytes* FindFusedProduct(const Int8Form& form, int64_t columns, int64_t places,
                                  int64_t steps);

// For all channels of some whole lines or a part of one, with no residual. The window is 3 wide,
// and has a stride of 1 or 2 and no dilation along the line. `line.rows` goes on to the later
// lines, and the weights are readable for kFusedColumns past their end.
using ConvolveDepthwiseToBytes = void(const DepthwiseLine& line, int64_t lines,
                                      const SumsEpilogue& epilogue, int64_t first_pixel);
// The loop for a window of this height, or null.
ConvolveDepthwiseToBytes* FindFusedDepthwise(const Int8Form& form, int64_t height);

// A rounded number becomes the byte min(max(number - low, 0), span) + lowest.
struct ByteRange {
  int16_t low;
  char span, lowest;
};
inline ByteRange RangeOf(const SumsEpilogue& epilogue) {
  const auto [low, high, zero] =
      epilogue.kind == SumsEpilogue::kResidual ? epilogue.last_rounding : epilogue.rounding;
  return {static_cast<int16_t>(low),
          static_cast<char>(static_cast<int>(std::max(high - low, 0.0F))),
          static_cast<char>(static_cast<int>(low) + zero)};
}

// The loops to choose from, on x86.
MultiplyToBytes MultiplyWithVnni, MultiplyWithAvx2;
ConvolveDepthwiseToBytes ConvolveWithVnni, ConvolveWithAvx2;

}  // namespace sard::simd
