#include "simd/int8_depthwise.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/int8_depthwise.cc"
#include <hwy/foreach_target.h>

#include "simd/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kLeastDepthwiseChannels);

// Pixels that are computed together. The widths in image networks tend to be multiples of it.
constexpr int kStrip = 7;

template <int kRows>
HWY_INLINE void AddStep(Ints& sum, Vec column, Ints weights) {
  if constexpr (kRows == 2) AddPairs(sum, column, weights);
  if constexpr (kRows == 3) AddQuads(sum, column, weights);
}

// Where a column of the image lies. One in the padding is read at the image's edge, and masked.
struct Place {
  int64_t offset;
  int32_t kept, flipped;
};

template <int kRows>
HWY_INLINE Place PlaceOf(const DepthwiseLine& line, int64_t x) {
  constexpr int32_t kEachRow = kRows == 2 ? 0x10001 : 0x10101;
  if (x >= 0 && x < line.width) return {x * line.pixel_stride, -1, line.flip * kEachRow};
  return {0, 0, (line.padding ^ line.flip) * kEachRow};
}

// One vector of channels, with the rows of a step side by side in each lane.
template <int kRows>
HWY_INLINE Vec LoadColumn(const uint8_t* top, const uint8_t* middle, const uint8_t* bottom,
                          const Place& place) {
  Ints word =
      LoadByteLanes(top + place.offset) | hn::ShiftLeft<16>(LoadByteLanes(bottom + place.offset));
  if constexpr (kRows == 3) word = word | hn::ShiftLeft<8>(LoadByteLanes(middle + place.offset));
  return hn::BitCast(Tag(), (word & SplatInt(place.kept)) ^ SplatInt(place.flipped));
}

// With the window's width and stride known, each column is put together once for all the windows
// that it is in. A width of 0 stands for any window.
template <int kRows, int kPixels, int kWidth, int kStride>
HWY_NOINLINE void SumStrip(const DepthwiseLine& line, int64_t first, const Place* places,
                           int64_t channel, const Sums& sums) {
  const auto [data, stride, columns, accumulates] = sums;
  const int64_t weight_stride = line.weight_stride;
  for (int64_t done = 0; done < columns; done += kLanes) {
    const int64_t c = std::min(done, columns - kLanes);  // The last overlaps the one before.
    const int32_t* weights = line.weights + channel + c;
    Ints totals[kPixels];
    SARD_UNROLL for (int i = 0; i < kPixels; ++i) totals[i] = SplatInt(0);
    for (const uint8_t* const* rows = line.rows; rows != line.rows + line.steps * kRows;
         rows += kRows) {
      const uint8_t *top = rows[0] + channel + c, *middle = rows[1] + channel + c,
                    *bottom = rows[kRows - 1] + channel + c;
      if constexpr (kWidth > 0) {
        Ints taps[kWidth];
        SARD_UNROLL for (int x = 0; x < kWidth; ++x, weights += weight_stride) taps[x] =
            LoadInts(weights);
        _Pragma("GCC unroll 32") for (int at = 0; at < (kPixels - 1) * kStride + kWidth; ++at) {
          const Vec column = LoadColumn<kRows>(top, middle, bottom, places[at]);
          SARD_UNROLL for (int i = 0; i < kPixels; ++i) {
            const int x = at - i * kStride;
            if (x >= 0 && x < kWidth) AddStep<kRows>(totals[i], column, taps[x]);
          }
        }
      } else {
        for (int64_t x = 0; x < line.kernel_width; ++x, weights += weight_stride) {
          const Ints tap = LoadInts(weights);
          SARD_UNROLL for (int i = 0; i < kPixels; ++i) {
            const Place place = PlaceOf<kRows>(line, first + i * line.stride + x * line.dilation);
            AddStep<kRows>(totals[i], LoadColumn<kRows>(top, middle, bottom, place), tap);
          }
        }
      }
    }
    SARD_UNROLL for (int i = 0; i < kPixels; ++i) StoreInts(totals[i], data + i * stride + c);
  }
}

template <int kRows, int kPixels, int kWidth, int kStride>
void SumStrips(const DepthwiseLine& line, int64_t channel, const Sums& sums) {
  for (int64_t next = 0; next < line.pixels; next += kPixels) {
    const int64_t pixel = std::min(next, line.pixels - kPixels);  // The last strip overlaps too.
    const int64_t first = line.first_column + pixel * line.stride;
    constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
    Place places[kColumns + 1];
    SARD_UNROLL for (int at = 0; at < kColumns; ++at) places[at] = PlaceOf<kRows>(line, first + at);
    SumStrip<kRows, kPixels, kWidth, kStride>(
        line, first, places, channel, {sums.data + pixel * sums.stride, sums.stride, sums.columns});
  }
}

template <int kRows>
void SumLine(const DepthwiseLine& line, int64_t channel, const Sums& sums) {
  auto sum = SumStrips<kRows, 1, 0, 0>;
  if constexpr (kHasDotProducts) {
    const auto is = [&](int64_t width, int64_t stride) {
      return line.kernel_width == width && line.stride == stride && line.dilation == 1;
    };
    if (line.pixels >= kStrip) {
      sum = is(3, 1)   ? SumStrips<kRows, kStrip, 3, 1>
            : is(3, 2) ? SumStrips<kRows, kStrip, 3, 2>
            : is(5, 1) ? SumStrips<kRows, kStrip, 5, 1>
            : is(5, 2) ? SumStrips<kRows, kStrip, 5, 2>
                       : SumStrips<kRows, kStrip, 0, 0>;
    }
  }
  sum(line, channel, sums);
}

}  // namespace

void MultiplyDepthwise(const Int8Form& form, const DepthwiseLine& line, int64_t channel,
                       const Sums& sums) {
  RowsInStep(form) == 2 ? SumLine<2>(line, channel, sums) : SumLine<3>(line, channel, sums);
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void MultiplyDepthwise(const Int8Form& form, const DepthwiseLine& line, int64_t channel,
                       const Sums& sums) {
  SARD_DISPATCH(MultiplyDepthwise)(form, line, channel, sums);
}

}  // namespace sard::simd
#endif
