// Products of 4-bit codes with rows that are rounded to int8, a short run of steps at a time.
#pragma once

#include <optional>

#include "simd/float_tiles.h"

namespace sard::simd {

// Nothing unless the weights allow the rounding, and the processor multiplies bytes.
std::optional<FloatTile> RoundedRowsTile(const NarrowLayout& weights);

}  // namespace sard::simd
