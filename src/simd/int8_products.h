// The inner loops of exact products of 8-bit integers. Offsets into staged memory count bytes.
//
// Here a step is what one instruction takes of a row of A and of each column of B: four 8-bit
// numbers with VNNI or Arm's sdot, eight with its smmla, and otherwise two 16-bit numbers.
//
// AVX2's product of bytes overflows when two neighbouring inputs add up to more than 256. So before
// multiplying, we clip the few large inputs and note how much we took off. A second, sparse product
// adds that back, and the sum stays exact. 3x3 convolutions widen to 16 bits instead, in which
// Winograd's method is exact. That does not pay with a dot product of bytes, which is twice as
// fast.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "simd/tile.h"

namespace sard::simd {

// How a tile wants the numbers of A.
struct Int8Form {
  int width;             // Bytes for each staged number: 1 or 2.
  int centre;            // What staging takes from an unsigned byte.
  bool limited = false;  // Whether staged bytes must go through LimitBytes.
};

// Bytes of an activation: `count` runs of `length`, which start `stride` apart.
struct ByteRuns {
  const uint8_t* data;
  int64_t count, stride, length;
  uint8_t flip;  // 0x80 for signed bytes, which makes them unsigned with the same differences.
};

// Writes the runs one after another, in the form that steps read.
void StageRuns(const ByteRuns& runs, const Int8Form& form, uint8_t* target);
// Makes 16-bit numbers of whole steps of a panel.
void WidenWeights(const int8_t* weights, int64_t count, int16_t* target);

// Row i is the concatenation of `steps` steps at data + offsets[i] + tap, for each tap.
struct StagedRows {
  const uint8_t* data;
  std::span<const int64_t> offsets;
  std::span<const int64_t> taps;
  int64_t steps;
};

struct Sums {
  int32_t* data;
  int64_t stride;
  int64_t columns;  // Those that matter. There is room for a whole panel.
  bool accumulates = false;
};

// Four bytes that LimitBytes took out of a step, or with a sign of -1 put into it.
struct Excess {
  uint32_t bytes;
  int32_t sign;
  int64_t at;       // Where the step is staged. For AddExcess, where it is in a panel.
  int64_t row = 0;  // For AddExcess.
};

// Takes `base`, which is below 128, from each byte. What is left must not be negative, nor a pair
// of neighbours above 256, and then no product saturates. Most activations lie near their zero
// point, so few steps break that. This mends those, and lists what it changed: at most two for each
// step. `staged` has room for 32 more bytes, and `excess` for one more item.
int64_t LimitBytes(uint8_t* staged, int64_t size, uint8_t base, Excess* excess);
// Adds their products with neighbouring panels.
void AddExcess(std::span<const Excess> excess, int64_t first_row, const int8_t* panels,
               int64_t panel_size, const Sums& sums);

// How much of what is upcoming each of so many tiles fetches, in whole lines. A longer burst of
// prefetches would stall until the first had arrived.
inline int64_t FetchedByTile(std::span<const int8_t> upcoming, int64_t tiles) {
  constexpr int64_t kLongestBurst = 24 * 64;
  return std::min<int64_t>((std::ssize(upcoming) / (tiles + 1) | 63) + 1, kLongestBurst);
}

struct ByteTile : Tile {
  Int8Form form;
  // By one panel, of [steps, columns, depth]. `upcoming` is fetched meanwhile.
  void (*multiply)(const StagedRows& a, const void* panel, const Sums& sums,
                   std::span<const int8_t> upcoming);
};
ByteTile BestByteTile(bool may_limit);
// With Arm's smmla, for a processor that has it.
ByteTile ByteMatrixTile();

// Takes from each sum its column's factor times its row's, which starts a panel's worth of them.
void SubtractProducts(const int32_t* row_factors, int64_t rows, const int32_t* column_factors,
                      const Sums& sums);

// Winograd's F(4x4, 3x3), for the 16-bit form and whole panels of channels. With its fractions
// cleared it gives 576 times each sum, modulo 2^32. The 9 in that has an inverse and the 64 costs 6
// bits, so it is exact for sums below 2^25, as those over this many channels are.
inline constexpr int64_t kExactWinogradChannels = 224;

// From 6x6 staged pixels to 36 vectors of channels, `point_stride` apart.
void TransformInt8Tile(const uint8_t* pixels, int64_t line_stride, int64_t channels,
                       uint8_t* points, int64_t point_stride);
// From `count` weights at each of 9 taps to as many at each of the 6 points in one row.
void TransformInt8Weights(const int8_t* weights, int64_t tap_stride, int64_t count, int row,
                          int16_t* points);
// From a panel of products at each of 36 points to 4x4 pixels, `width` of which make a line.
void UntransformInt8Tile(const int32_t* points, int64_t point_stride, const Sums& sums,
                         int64_t width);

}  // namespace sard::simd
