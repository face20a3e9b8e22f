// The tile for Arm's smmla, which multiplies 2 rows by 2 columns over 8 signed bytes.
#include "simd/int8_products.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#include <algorithm>

#define SARD_UNROLL _Pragma("GCC unroll 4")

namespace sard::simd {
namespace {

// 8 rows by 8 columns make 16 vectors of sums. With 4 for B and 4 for A, that is 24 of the 32.
constexpr int kRows = 8, kColumns = 8, kDepth = 8;

// Assembly, so that the rest of the file needs no more than Armv8.0.
inline void AddProducts(int32x4_t& sums, int8x16_t rows, int8x16_t columns) {
  int32x4_t total = sums;
  asm(".arch armv8.2-a+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
      : "+w"(total)
      : "w"(rows), "w"(columns));
  sums = total;
}

// Each vector of sums has two columns of one row, and then of the next.
inline void StoreRow(int32x4_t left, int32x4_t right, bool is_second, bool accumulates,
                     int32_t* to) {
  int32x4_t row = is_second ? vcombine_s32(vget_high_s32(left), vget_high_s32(right))
                            : vcombine_s32(vget_low_s32(left), vget_low_s32(right));
  if (accumulates) row = vaddq_s32(row, vld1q_s32(to));
  vst1q_s32(to, row);
}

// A row that is missing from the last pair is read as the one before it, and not stored.
template <int kPairs>
void MultiplyPairs(const StagedRows& a, int64_t first, const int8_t* b, const Sums& sums) {
  const int64_t rows = std::min<int64_t>(std::ssize(a.offsets) - first, 2 * kPairs);
  const int8_t* starts[2 * kPairs];
  for (int i = 0; i < 2 * kPairs; ++i) {
    starts[i] =
        reinterpret_cast<const int8_t*>(a.data) + a.offsets[first + std::min<int64_t>(i, rows - 1)];
  }
  int32x4_t totals[kPairs][kColumns / 2] = {};
  for (int64_t at : a.taps) {
    for (const int64_t end = at + a.steps * kDepth; at != end; at += kDepth) {
      const int8x16x4_t columns = vld1q_s8_x4(b);
      b += kColumns * kDepth;
      SARD_UNROLL for (int i = 0; i < kPairs; ++i) {
        const int8x16_t pair =
            vcombine_s8(vld1_s8(starts[2 * i] + at), vld1_s8(starts[2 * i + 1] + at));
        SARD_UNROLL for (int j = 0; j < kColumns / 2; ++j)
            AddProducts(totals[i][j], pair, columns.val[j]);
      }
    }
  }
  SARD_UNROLL for (int i = 0; i < kPairs; ++i) {
    for (int row = 2 * i; row < std::min<int64_t>(2 * i + 2, rows); ++row) {
      int32_t* const to = sums.data + (first + row) * sums.stride;
      StoreRow(totals[i][0], totals[i][1], row % 2 == 1, sums.accumulates, to);
      StoreRow(totals[i][2], totals[i][3], row % 2 == 1, sums.accumulates, to + 4);
    }
  }
}

void Multiply(const StagedRows& a, const void* panel, const Sums& sums, std::span<const int8_t>) {
  const auto* b = static_cast<const int8_t*>(panel);
  int64_t row = 0;
  for (; row + kRows - 1 <= std::ssize(a.offsets); row += kRows)
    MultiplyPairs<kRows / 2>(a, row, b, sums);
  for (; row < std::ssize(a.offsets); row += 2) MultiplyPairs<1>(a, row, b, sums);
}

}  // namespace

ByteTile ByteMatrixTile() {
  return {{"smmla", kRows, kColumns, kDepth, 1024, kDepth, INT32_MAX}, {1, 128}, Multiply};
}

}  // namespace sard::simd
#endif
