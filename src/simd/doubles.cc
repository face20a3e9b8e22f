#include "simd/doubles.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/doubles.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

constexpr int kWidth = static_cast<int>(hn::MaxLanes(DoubleTag())), kColumns = 2 * kWidth;
constexpr int64_t kMostSteps = 256;

HWY_INLINE void AddDoubles(Doubles& sum, Doubles a, Doubles b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto total = sum.raw;  // As in AddProduct.
  asm volatile("vfmadd231pd %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
  sum.raw = total;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// A few steps of the depth, and columns of B, which have been copied side by side.
struct Piece {
  const double* panel;
  int64_t step, steps, column, columns;
};

template <int kRows>
HWY_NOINLINE void AddTile(const DoubleProduct& product, const Piece& piece, int64_t row) {
  const DoubleTag d;
  Doubles sums[kRows][2];
  const double* a[kRows];
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    sums[i][0] = sums[i][1] = hn::Zero(d);
    a[i] = product.a + (row + i) * product.depth + piece.step;
    __builtin_prefetch(product.c + (row + i) * product.c_stride + piece.column + piece.columns - 1);
  }
  const double* b = piece.panel;
  for (int64_t k = 0, steps = piece.steps; k < steps; ++k, b += kColumns) {
    const Doubles left = hn::Load(d, b), right = hn::Load(d, b + kWidth);
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      const Doubles factor = hn::Set(d, a[i][k]);
      AddDoubles(sums[i][0], factor, left);
      AddDoubles(sums[i][1], factor, right);
    }
  }
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    double* c = product.c + (row + i) * product.c_stride + piece.column;
    if (piece.columns == kColumns) {
      SARD_UNROLL for (int j = 0; j < 2; ++j)
          hn::StoreU(hn::LoadU(d, c + j * kWidth) + sums[i][j], d, c + j * kWidth);
      continue;
    }
    double lanes[kColumns];
    SARD_UNROLL for (int j = 0; j < 2; ++j) hn::StoreU(sums[i][j], d, lanes + j * kWidth);
    for (int64_t j = 0; j < piece.columns; ++j) c[j] += lanes[j];
  }
}

void CopyPanel(const DoubleProduct& product, const Piece& piece, double* panel) {
  const DoubleTag d;
  const int64_t along = product.b_column_stride;
  const double* b = product.b + piece.step * product.b_row_stride + piece.column * along;
  for (int64_t k = 0; k < piece.steps; ++k, b += product.b_row_stride, panel += kColumns) {
    if (along == 1 && piece.columns == kColumns) {
      SARD_UNROLL for (int j = 0; j < kColumns; j += kWidth)
          hn::Store(hn::LoadU(d, b + j), d, panel + j);
    } else {
      for (int j = 0; j < kColumns; ++j) panel[j] = j < piece.columns ? b[j * along] : 0;
    }
  }
}

}  // namespace

void AddDoubleProduct(const DoubleProduct& product) {
  alignas(64) double panel[kMostSteps * kColumns];
  for (int64_t step = 0; step < product.depth; step += kMostSteps) {
    for (int64_t column = 0; column < product.columns; column += kColumns) {
      const Piece piece = {panel, step, std::min(kMostSteps, product.depth - step), column,
                           std::min<int64_t>(kColumns, product.columns - column)};
      CopyPanel(product, piece, panel);
      int64_t row = 0;
      for (; row + 6 <= product.rows; row += 6) AddTile<6>(product, piece, row);
      for (; row + 2 <= product.rows; row += 2) AddTile<2>(product, piece, row);
      if (row < product.rows) AddTile<1>(product, piece, row);
    }
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void AddDoubleProduct(const DoubleProduct& product) { SARD_DISPATCH(AddDoubleProduct)(product); }

}  // namespace sard::simd
#endif
