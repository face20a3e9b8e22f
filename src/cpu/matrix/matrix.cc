#include "cpu/matrix/matrix.h"

#include <cstring>

#include "base/memory.h"
#include "simd/packing.h"

namespace sard::cpu {

void Matrix::PackRows(const void* source, int64_t stride, int64_t first_row, int64_t last_row,
                      int64_t skipped) const {
  // A few rows at a time, so that the lines that are read and those that are written stay cached.
  constexpr int64_t kRows = 16;
  for (int64_t top = first_row; top < last_row; top += kRows) {
    for (int64_t p = 0; p < panels(); ++p) {
      simd::CopyPadded(
          FloatAt(source, (top - skipped) * stride + p * panel_width), stride,
          {Panel(p) + top * Stride(p), Stride(p), std::min(kRows, last_row - top), Columns(p)});
    }
  }
}

void Matrix::PackTransposed(const void* source, int64_t stride, int64_t panel, int64_t taps,
                            int64_t skipped) const {
  const int64_t width = Stride(panel), count = Columns(panel);
  source = FloatAt(source, (panel * panel_width - skipped) * stride);
  if (count < width) std::fill_n(Panel(panel), depth * width, 0.0F);
  if (taps == 1) return simd::Transpose(source, stride, {Panel(panel), width, depth, count});
  constexpr int64_t kRows = 144;
  alignas(kAlignment) float rows[kRows * simd::kWidestPanel];
  const int64_t channels = depth / taps;
  for (int64_t top = 0, channel = 0, tap = 0; top < depth; top += kRows) {
    const int64_t height = std::min(kRows, depth - top);
    simd::Transpose(FloatAt(source, top), stride, {rows, width, height, count});
    for (int64_t i = 0; i < height; ++i) {
      std::copy_n(rows + i * width, count, Panel(panel) + (tap * channels + channel) * width);
      if (++tap < taps) continue;
      tap = 0;
      ++channel;
    }
  }
}

}  // namespace sard::cpu
