// A picture's samples as its file holds them, and what a viewer shows of them.
#pragma once

#include <cstdint>

#include "sard/limits.h"
#include "sard/tensor.h"

namespace sard::cli {

inline constexpr int64_t kLongestSide = 1 << 16;

// Throws unless a picture of this size can be decoded and resized within the limits.
void CheckPictureSize(int64_t width, int64_t height, const Limits& limits);

struct Raster {
  enum class Colours { kGrey, kInvertedGrey, kRgb, kInvertedCmyk };
  enum class Alpha { kNone, kStraight, kPremultiplied };  // The sample after the colours.

  // `type` is uint8, uint16 or float.
  Raster(int64_t width, int64_t height, int64_t channels, ElementType type, const Limits& limits);

  std::byte* Pixel(int64_t x, int64_t y);
  double white() const;
  // The height and width once it is upright.
  Shape ShownShape() const;
  // Red, green or blue, or with kLuma the grey of all three: upright, with white behind what is
  // transparent, as floats up to white().
  Tensor Shown(int channel) const;
  static constexpr int kLuma = -1;

  Tensor samples;  // [height, width, channels]
  Colours colours = Colours::kRgb;
  Alpha alpha = Alpha::kNone;
  // Cameras store what the sensor saw, and an EXIF number from 1 to 8 to set it upright.
  int orientation = 1;
};

}  // namespace sard::cli
