// The inner loops for weights that stay narrower than float in memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "simd/gemm.h"

namespace sard::simd {

enum class Narrow { kNone, kCodes4, kCodes8, kFloat16, kBFloat16, kBytes };

// A matrix is cut into strips of columns, kStripVectors wide. A strip is a run of blocks of the
// depth, and a block is a header and then lines. A line has a 32-bit word for each column, with the
// next steps of the depth from the low bits up. Only float16 differs: its steps are whole rows.
// Codes are unsigned. Their header is a line of scales, then the zero points, unless all are the
// same: a line of floats, or one vector whose byte v is for vector v. If every scale is a bfloat16,
// as those of a bfloat16 checkpoint are, two vectors of them share a word, with the first in its
// low half. kBytes is for the tiles of int8_products.h, which have widths and an order of their
// own.
struct NarrowLayout {
  enum class Zeros { kShared, kBytes, kFloats };

  static constexpr int kStripVectors = 4;
  static constexpr int kDepthUnit = 8;  // The depth is padded to this, and blocks are multiples.
  static constexpr int kLargestBlock = 128;

  static constexpr bool HasCodes(Narrow format) {
    return format == Narrow::kCodes4 || format == Narrow::kCodes8;
  }
  static constexpr int StepsInWord(Narrow format) {
    return format == Narrow::kCodes4                               ? 8
           : format == Narrow::kCodes8 || format == Narrow::kBytes ? 4
                                                                   : 2;
  }
  // These count words.
  int64_t ScalesSize() const { return has_short_scales ? width / 2 : width; }
  int64_t HeaderSize() const {
    if (!HasCodes(format)) return 0;
    return ScalesSize() + (zeros == Zeros::kFloats  ? width
                           : zeros == Zeros::kBytes ? width / 4
                                                    : 0);
  }
  // Where in a strip the block that starts at this step lies. For the whole depth, the strip's end.
  int64_t Offset(int64_t step) const {
    const int64_t words = step * width / StepsInWord(format);
    return HasCodes(format) ? (step + block - 1) / block * HeaderSize() + words : words;
  }

  bool operator==(const NarrowLayout&) const = default;

  Narrow format = Narrow::kNone;
  Zeros zeros = Zeros::kShared;
  float shared_zero = 0;
  bool has_short_scales = false;
  // Whether A may be rounded: to bfloat16 for such weights, and to int8 for 4-bit codes.
  bool may_round = false;
  int block = kLargestBlock;  // A power of 2.
  int64_t width = 0;
  int64_t depth = 0;  // Padded.
};

// For a few rows of A, weights are decoded in registers. Each row is prepared once for all strips.
inline int64_t PreparedRowSize(const NarrowLayout& layout) {
  return 2 * layout.depth;  // Rounding to int8 needs room for its notes.
}
inline void PadRow(const NarrowLayout& layout, const float* a, int64_t depth, float* prepared) {
  std::fill(std::copy_n(a, depth, prepared), prepared + layout.depth, 0.0F);
}
// c = epilogue(row * strip), leaving out the activation.
void MultiplyStrip(const NarrowLayout& layout, const float* prepared, const float* strip,
                   const Epilogue& epilogue, float* c, int64_t columns);

// For many, some steps from the start of a block are decoded into a float panel. `column` is the
// panel's first within the strip.
void DecodePanel(const NarrowLayout& layout, const float* blocks, int64_t column, int64_t steps,
                 float* panel);

// Whether products of bfloat16 by bfloat16 can run.
bool HasBf16();
// For tests: lets them run on any processor, with plain loops in place of the instructions.
void EmulateBf16(bool emulates);
// Rounds the steps from `first` to `last` of some rows of A, whatever taps they lie in, to words of
// two bfloat16. An odd step out is paired with 0.
void RoundToPairs(const Rows& a, int64_t first_row, int64_t first, int64_t last,
                  const Block& words);
// C = epilogue(A * B) for such words, and one strip of B.
void MultiplyBf16(const Rows& a, const float* lines, int64_t width, const Epilogue& epilogue,
                  const Block& c, Upcoming upcoming);

// For kFloat16 and kBFloat16. Rounding is to the nearest, and ties to even.
void WidenHalves(Narrow format, const void* halves, float* floats, int64_t count);
void RoundToHalves(Narrow format, const float* floats, void* halves, int64_t count);

}  // namespace sard::simd
