#include "cli/pictures/raster.h"

#include <algorithm>

#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

using Alpha = Raster::Alpha;
using Colours = Raster::Colours;

bool IsTurned(int orientation) { return orientation >= 5 && orientation <= 8; }

template <class Sample>
double ColourOf(const Sample* pixel, Colours colours, int channel, double white) {
  if (colours == Colours::kGrey) return pixel[0];
  if (colours == Colours::kInvertedGrey) return white - pixel[0];
  // Grey is the luma of ITU-R 601.
  const double value = channel == Raster::kLuma
                           ? (299.0 * pixel[0] + 587.0 * pixel[1] + 114.0 * pixel[2]) / 1000
                           : pixel[channel];
  return colours == Colours::kRgb ? value : value * pixel[3] / white;
}

template <class Sample>
void Show(const Raster& raster, int channel, float* shown) {
  const Shape& shape = raster.samples.shape();
  const int64_t height = shape[0], width = shape[1], channels = shape[2];
  const int orientation = raster.orientation;
  const bool turned = IsTurned(orientation);
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int alpha_index = raster.colours == Colours::kRgb ? 3 : 1;
  const double white = raster.white();
  const auto* pixel = raster.samples.data<Sample>();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, pixel += channels) {
      double value = ColourOf(pixel, raster.colours, channel, white);
      if (raster.alpha != Alpha::kNone) {
        if (raster.alpha == Alpha::kStraight) value = value * pixel[alpha_index] / white;
        value += white - pixel[alpha_index];
      }
      const int64_t row = from_bottom ? height - 1 - y : y, column = from_right ? width - 1 - x : x;
      shown[turned ? column * height + row : row * width + column] = static_cast<float>(value);
    }
  }
}

}  // namespace

void CheckPictureSize(int64_t width, int64_t height, const Limits& limits) {
  if (width < 1 || height < 1) {
    throw FormatError(Format("the image has {} x {} pixels. Save it again.", width, height));
  }
  // The samples, the decoder's copy, and one channel as floats and as the resizer's doubles.
  constexpr int64_t kBytesForPixel = 32;
  const int64_t most = std::min<int64_t>(limits.max_memory / kBytesForPixel, 1 << 28);
  if (std::max(width, height) > kLongestSide || width * height > most) {
    throw LimitError(
        Format("an image of {} x {} pixels needs too much memory: the limit is {} pixels, and {} "
               "on a side. Use a smaller one.",
               width, height, most, kLongestSide));
  }
}

Raster::Raster(int64_t width, int64_t height, int64_t channels, ElementType type,
               const Limits& limits) {
  CheckPictureSize(width, height, limits);
  samples = Tensor(type, {height, width, channels});
}

std::byte* Raster::Pixel(int64_t x, int64_t y) {
  const Shape& shape = samples.shape();
  return samples.bytes() + (y * shape[1] + x) * shape[2] * ElementSize(samples.type());
}

double Raster::white() const {
  return samples.type() == kUInt8 ? UINT8_MAX : samples.type() == kUInt16 ? UINT16_MAX : 1;
}

Shape Raster::ShownShape() const {
  const Shape& shape = samples.shape();
  return IsTurned(orientation) ? Shape{shape[1], shape[0]} : Shape{shape[0], shape[1]};
}

Tensor Raster::Shown(int channel) const {
  Tensor shown(kFloat32, ShownShape());
  const ElementType type = samples.type();
  const auto show = type == kUInt8 ? Show<uint8_t> : type == kUInt16 ? Show<uint16_t> : Show<float>;
  show(*this, channel, shown.data<float>());
  return shown;
}

}  // namespace sard::cli
