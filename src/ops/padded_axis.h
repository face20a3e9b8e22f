#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/movement.h"

namespace sard::ops {

// One axis of a padded tensor.
struct PaddedAxis {
  PaddedAxis(int64_t size, int64_t before, int64_t after)
      : cropped(std::max<int64_t>(-before, 0)),
        border(std::max<int64_t>(before, 0)),
        kept(std::max<int64_t>(size - cropped + std::min<int64_t>(after, 0), 0)) {}

  // The position in the source that a position in the target shows, or -1 for the constant.
  int64_t Source(int64_t position, Pad::Mode mode) const {
    const int64_t at = position - border;
    if (at >= 0 && at < kept) return cropped + at;
    if (mode == Pad::Mode::kConstant) return -1;
    if (mode == Pad::Mode::kEdge || kept == 1) return cropped + (at < 0 ? 0 : kept - 1);
    const int64_t period = mode == Pad::Mode::kWrap ? kept : 2 * (kept - 1);
    const int64_t phase = (at % period + period) % period;
    return cropped + (phase < kept ? phase : period - phase);
  }

  int64_t cropped;
  int64_t border;
  int64_t kept;
};

}  // namespace sard::ops
