// Loops between floats, 32-bit sums and quantised bytes. Signed bytes go by their bits.
#pragma once

#include <cstdint>

namespace sard::simd {

// A float becomes the byte of round(clamp(x, low, high)) + zero. NaN becomes the lowest.
struct Rounding {
  float low, high;
  int zero;
};

// A byte stands for ((byte ^ flip) - zero) * scale.
struct ByteMeaning {
  float scale;
  int zero;
  uint8_t flip;
};

void QuantizeFloats(const float* x, int64_t count, float scale, const Rounding& rounding,
                    uint8_t* y);
void DequantizeBytes(const uint8_t* x, int64_t count, const ByteMeaning& meaning, float* y);

// It takes in 0, and leaves out NaN.
struct FloatRange {
  float low = 0, high = 0;
};
FloatRange FindRange(const float* x, int64_t count);

// y = the larger of itself and x, for `pixels` runs of `channels`. Those of x are `stride` apart.
void KeepLargerBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels,
                     bool is_signed, uint8_t* y);

// y = table[x], for a table of 256. `y` may be `x`.
void LookUpBytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* y);

// Adds each of `pixels` runs of `channels` bytes, `stride` apart and each flipped, to `sums`.
void AddBytes(const uint8_t* x, int64_t stride, int64_t pixels, int64_t channels, uint8_t flip,
              int32_t* sums);

// Sums and the arrays for their columns are read in whole groups of at most this many.
inline constexpr int64_t kSumsReadAtOnce = 64;

// What happens to sums on their way out. Each loses `zero` times its column's total. As a float it
// is then multiplied by `scale` and its column's, and gains its column's bias.
struct SumsEpilogue {
  enum Kind {
    kIntegers,
    kFloats,    // Plus the addend, if there is one.
    kBytes,     // By `rounding`.
    kResidual,  // That result times `rescale`, plus the addend if there is one, by `last_rounding`.
  };

  Kind kind;
  int32_t zero;
  float scale;
  const int32_t* totals;
  const float *scales, *bias;
  Rounding rounding, last_rounding;
  float rescale;
  ByteMeaning addend_meaning;
  const void* addend;  // Laid out as the output, which it may be.
  void* output;
  int64_t stride;
};

// Where a block of sums lies in the output.
struct Placement {
  int64_t row, rows, column, columns;
};
void FinishSums(const int32_t* sums, int64_t stride, const SumsEpilogue& epilogue,
                const Placement& place);

}  // namespace sard::simd
