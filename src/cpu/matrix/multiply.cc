#include "cpu/matrix/multiply.h"

#include "base/machine.h"
#include "base/memory.h"
#include "sard/cancel.h"

namespace sard::cpu {
namespace {

using simd::kDepthBlock;

// The part of the epilogue that belongs to these steps of the depth. Earlier ones are summed in C.
simd::Epilogue EpilogueOfSteps(const MatrixProduct& product, int64_t row, int64_t first,
                               int64_t last) {
  simd::Epilogue epilogue = product.epilogue.From(row, 0);
  if (first > 0) {
    epilogue = {nullptr, product.c + row * product.c_stride, product.c_stride, epilogue.activation};
  }
  if (last < product.b.depth) epilogue.activation = {};
  return epilogue;
}

// Each panel passes over a block of A's rows, which stays in the L2 cache.
void MultiplyBlock(const MatrixProduct& product, int64_t first_row, int64_t rows,
                   int64_t first_panel, int64_t last_panel) {
  const Matrix& b = product.b;
  const int64_t taps = std::ssize(product.a.taps), depth = product.a.depth;
  const int64_t depth_step = depth == 0 ? 1 : EvenPiece(depth, kDepthBlock, 16);
  const int64_t tap_step =
      depth > depth_step ? 1 : EvenPiece(taps, kDepthBlock / std::max<int64_t>(depth, 1), 1);
  float* c = product.c + first_row * product.c_stride;
  for (int64_t tap = 0; tap < taps; tap += tap_step) {
    for (int64_t k = 0; k == 0 || k < depth; k += depth_step) {
      CheckCancelled();
      simd::Rows a = product.a;
      a.taps = a.taps.subspan(tap, std::min(tap_step, taps - tap));
      a.depth = std::min(depth_step, depth - k);
      a.data += k + (a.offsets ? 0 : first_row * a.stride);
      if (a.offsets) a.offsets += first_row;
      const int64_t done = tap * depth + k, span = a.depth * std::ssize(a.taps);
      const bool is_last = done + span == b.depth;
      const simd::Epilogue epilogue = EpilogueOfSteps(product, first_row, done, done + span);
      for (int64_t p = first_panel; p < last_panel; ++p) {
        const bool wraps = p + 1 == last_panel && !is_last;
        const int64_t next = wraps ? first_panel : p + 1;
        const int64_t next_done = wraps ? done + span : p + 1 == last_panel ? 0 : done;
        simd::Upcoming upcoming;
        if (next < b.panels())
          upcoming = {b.Panel(next) + next_done * b.Stride(next), span * b.Stride(next)};
        simd::MultiplyPanel(
            a, b.Panel(p) + done * b.Stride(p), b.Stride(p), epilogue.From(0, p * b.panel_width),
            {c + p * b.panel_width, product.c_stride, rows, b.Columns(p)}, upcoming);
      }
    }
  }
}

// The same for narrow weights, and an A of plain rows. Each panel is decoded into the L1 cache.
void MultiplyDecodedBlock(const MatrixProduct& product, int64_t first_row, int64_t rows,
                          int64_t first_strip, int64_t last_strip) {
  constexpr int64_t kSteps = 2 * simd::NarrowLayout::kLargestBlock;
  alignas(kAlignment) float panel[kSteps * simd::kWidestPanel];
  const Matrix& b = product.b;
  const int64_t width = simd::PanelWidth();
  float* c = product.c + first_row * product.c_stride;
  for (int64_t k = 0; k < b.depth; k += kSteps) {
    const int64_t end = std::min(k + kSteps, b.depth);
    const simd::Rows a = {product.a.data + first_row * product.a.stride + k, product.a.stride,
                          end - k};
    const simd::Epilogue epilogue = EpilogueOfSteps(product, first_row, k, end);
    const int64_t start = b.narrow.Offset(k), size = b.narrow.Offset(end) - start;
    for (int64_t p = first_strip; p < last_strip; ++p) {
      const float* next =
          p + 1 < last_strip ? b.Strip(p + 1) + start : b.Strip(first_strip) + start + size;
      for (int64_t at = 0; at < b.Columns(p); at += width) {
        const int64_t column = p * b.panel_width + at;
        simd::DecodePanel(b.narrow, b.Strip(p), at, k, end, panel);
        simd::MultiplyPanel(
            a, panel, width, epilogue.From(0, column),
            {c + column, product.c_stride, rows, std::min(width, b.columns - column)},
            {next, size});
      }
    }
  }
}

constexpr int64_t kBf16Rows = 8 * simd::kTileRows, kBf16Depth = 512;

// The same for bfloat16 by bfloat16, and at most kBf16Rows.
void MultiplyBf16Block(const MatrixProduct& product, int64_t first_row, int64_t rows,
                       int64_t first_strip, int64_t last_strip) {
  constexpr int64_t kStride = kBf16Depth / 2 + 16;  // So that rows do not share cache sets.
  alignas(kAlignment) float words[kBf16Rows * kStride];
  const Matrix& b = product.b;
  const int64_t step = EvenPiece(b.depth, kBf16Depth, 16);
  float* c = product.c + first_row * product.c_stride;
  for (int64_t k = 0; k < b.depth; k += step) {
    const int64_t end = std::min(k + step, b.depth);
    const int64_t pairs = DivideUp(end - k, 2);
    simd::RoundToPairs(product.a, first_row, k, end, {words, kStride, rows, pairs});
    const simd::Epilogue epilogue = EpilogueOfSteps(product, first_row, k, end);
    const int64_t start = b.narrow.Offset(k), size = pairs * b.panel_width;
    for (int64_t p = first_strip; p < last_strip; ++p) {
      const float* next = p + 1 < last_strip ? b.Strip(p + 1) + start
                          : end < b.depth    ? b.Strip(first_strip) + start + size
                                             : b.Strip(p + 1);
      simd::MultiplyBf16({words, kStride, pairs}, b.Strip(p) + start, b.panel_width,
                         epilogue.From(0, p * b.panel_width),
                         {c + p * b.panel_width, product.c_stride, rows, b.Columns(p)},
                         {next, size});
    }
  }
}

int64_t RowsInCache(const MatrixProduct& product) {
  const int64_t row_bytes =
      EvenPiece(std::max<int64_t>(product.b.depth, 64), kDepthBlock) * sizeof(float);
  return Caches().l2 * 5 / 8 / row_bytes;
}

}  // namespace

void MultiplyPart(const MatrixProduct& product, int64_t first_row, int64_t last_row,
                  int64_t first_panel, int64_t last_panel) {
  const Matrix& b = product.b;
  if (product.rows == 1 && product.a.taps.size() == 1 && !product.a.offsets && !b.is_narrow()) {
    const int64_t whole = std::clamp(b.columns / b.panel_width, first_panel, last_panel);
    const int64_t column = first_panel * b.panel_width;
    simd::MultiplyRow(product.a.data + product.a.taps[0], b.depth, b.Panel(first_panel),
                      b.depth * b.panel_width, product.epilogue.From(0, column), product.c + column,
                      whole - first_panel);
    first_panel = whole;
  }
  if (first_panel == last_panel || first_row == last_row) return;
  const bool in_bf16 = b.narrow.format == simd::Narrow::kBFloat16 && b.narrow.may_round;
  const auto multiply = in_bf16         ? MultiplyBf16Block
                        : b.is_narrow() ? MultiplyDecodedBlock
                                        : MultiplyBlock;
  const int64_t step =
      EvenPiece(last_row - first_row, in_bf16 ? kBf16Rows : RowsInCache(product), simd::kTileRows);
  for (int64_t row = first_row; row < last_row; row += step) {
    multiply(product, row, std::min(step, last_row - row), first_panel, last_panel);
  }
}

void Multiply(ThreadPool& pool, int64_t count, FunctionRef<MatrixProduct(int64_t)> product) {
  const MatrixProduct first = product(0);
  const int64_t rows = first.rows, panels = first.b.panels();
  // Small tasks even out cores of unequal speed, but one should take a few microseconds.
  // One row is bound by reading B, not by arithmetic.
  constexpr double kProductsForATask = 1 << 17;
  const double work = static_cast<double>(std::max<int64_t>(rows, 4)) *
                      static_cast<double>(first.b.depth * first.b.padded_columns * count);
  const auto wanted =
      static_cast<int64_t>(std::min(work / kProductsForATask, 16.0 * pool.threads()));
  if (wanted <= 1 || pool.threads() == 1) {
    for (int64_t item = 0; item < count; ++item) MultiplyHere(item == 0 ? first : product(item));
    return;
  }
  // Each thread reads all of the operand that is not cut, so the larger one is.
  const int64_t parts = DivideUp(RoundUp(wanted, pool.threads()), count);
  const int64_t tiles = DivideUp(rows, simd::kTileRows);
  const int64_t panel_unit = rows == 1 ? 4 : 1, panel_groups = DivideUp(panels, panel_unit);
  int64_t row_parts = 1, panel_parts = 1;
  if (rows >= first.b.columns) {
    // Short blocks would stream B too often, so those get just one part for each thread.
    constexpr int64_t kLeastTiles = 8;
    row_parts =
        std::min({parts, tiles,
                  std::max<int64_t>(tiles / kLeastTiles / pool.threads(), 1) * pool.threads()});
  } else {
    panel_parts = std::min(parts, panel_groups);
    if (panel_parts * count < pool.threads())
      row_parts = std::min(tiles, DivideUp(pool.threads(), panel_parts * count));
  }
  pool.For(count * row_parts * panel_parts, [&](int64_t task, int) {
    const int64_t item = task / (row_parts * panel_parts), r = task / panel_parts % row_parts,
                  p = task % panel_parts;
    const auto row_at = [&](int64_t part) {
      return std::min(tiles * part / row_parts * simd::kTileRows, rows);
    };
    const auto panel_at = [&](int64_t part) {
      return std::min(panel_groups * part / panel_parts * panel_unit, panels);
    };
    MultiplyPart(item == 0 ? first : product(item), row_at(r), row_at(r + 1), panel_at(p),
                 panel_at(p + 1));
  });
}

void MultiplyRowByRow(ThreadPool& pool, const MatrixProduct& product, float* scratch) {
  const Matrix& b = product.b;
  const int64_t size = simd::PreparedRowSize(b.narrow), strips = b.panels();
  pool.ForRanges(product.rows, 2 * b.depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      simd::PrepareRow(b.narrow, product.a.data + row * product.a.stride, b.depth,
                       scratch + row * size);
    }
  });
  // A strip stays in the cache while a group of rows passes over it.
  const int64_t group = EvenPiece(product.rows, 64, 1);
  const auto multiply = [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / strips * group, rows = std::min(group, product.rows - first);
      const int64_t p = task % strips, column = p * b.panel_width;
      const simd::Block c = {product.c + first * product.c_stride + column, product.c_stride, rows,
                             b.Columns(p)};
      const float* strip = b.Strip(p);
      for (int64_t i = 0; i < rows; ++i) {
        simd::MultiplyStrip(b.narrow, scratch + (first + i) * size, strip,
                            product.epilogue.From(first + i, column), c.data + i * c.stride,
                            c.columns);
      }
      if (product.epilogue.activation.kind != simd::Activation::kIdentity) {
        simd::Activate(product.epilogue.activation, {c.data, c.stride}, c);
      }
    }
  };
  pool.ForRanges(DivideUp(product.rows, group) * strips, group * b.depth * b.panel_width / 4,
                 multiply);
}

}  // namespace sard::cpu
