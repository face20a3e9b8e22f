#include "cpu/matrix/pieces.h"

#include "sard/cancel.h"

namespace sard::cpu {
namespace {

int64_t RowsInBlock(const simd::Tile& tile, const Matrix& b, int64_t rows) {
  if (rows <= tile.rows) return rows;
  if (tile.block_rows > 0) return EvenPiece(rows, tile.block_rows, tile.rows);
  const int64_t row_bytes =
      EvenPiece(std::max<int64_t>(b.depth, 64), simd::kDepthBlock) * sizeof(float);
  return EvenPiece(rows, ThisProcessor().caches.l2 * 5 / 8 / row_bytes, tile.rows);
}

// For a piece whose rows and steps are set.
void PassPanels(const Matrix& b, Interval columns, Piece& piece,
                FunctionRef<void(const Piece&)> multiply) {
  const int64_t first = columns.begin / b.panel_width, panel_size = b.Panel(1) - b.Panel(0);
  const int64_t offset = b.Offset(piece.steps.begin), size = b.Offset(piece.steps.end) - offset;
  // Only the last panel can be narrower than the others.
  const auto start_of = [&](int64_t p) {
    const bool is_whole = (p + 1) * b.panel_width <= b.padded_columns;
    return is_whole ? b.data + p * panel_size + offset : b.At(p, piece.steps.begin);
  };
  for (int64_t p = first, left = p * b.panel_width; left < columns.end; ++p) {
    const int64_t right = left + b.panel_width;
    piece.columns = {std::max(left, columns.begin), std::min(right, columns.end)};
    piece.panel = p;
    piece.b = start_of(p);
    if (right < columns.end) {
      piece.upcoming = {start_of(p + 1), size};
    } else if (piece.steps.end < b.depth) {
      piece.upcoming = {b.At(first, piece.steps.end), size};
    } else {  // The next task usually starts there.
      piece.upcoming = {b.data + (p + 1) * panel_size, right < b.columns ? size : 0};
    }
    multiply(piece);
    left = right;
  }
}

}  // namespace

void ForEachPiece(const simd::Tile& tile, const Matrix& b, int64_t taps, Interval rows,
                  Interval columns, FunctionRef<void(const Piece&)> multiply) {
  const int64_t depth = b.depth / taps, height = RowsInBlock(tile, b, rows.size());
  const bool cuts_taps = depth > tile.block_depth;
  const int64_t steps =
      cuts_taps ? EvenPiece(depth, tile.block_depth, tile.block_unit) : std::max<int64_t>(depth, 1);
  const int64_t tap_count = cuts_taps || taps == 1 ? 1 : EvenPiece(taps, tile.block_depth / steps);
  Piece piece = {};
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    piece.rows = {row, std::min(row + height, rows.end)};
    for (int64_t tap = 0; tap < taps; tap += tap_count) {
      piece.taps = {tap, std::min(tap + tap_count, taps)};
      for (int64_t k = 0; k == 0 || k < depth; k += steps) {
        CheckCancelled();
        piece.in_a_tap = {k, std::min(k + steps, depth)};
        piece.steps = {tap * depth + k, (piece.taps.end - 1) * depth + piece.in_a_tap.end};
        PassPanels(b, columns, piece, multiply);
      }
    }
  }
}

}  // namespace sard::cpu
