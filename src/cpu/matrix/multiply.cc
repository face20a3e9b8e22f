#include "cpu/matrix/multiply.h"

#include "base/memory.h"
#include "base/thread_pool.h"
#include "cpu/matrix/pieces.h"

namespace sard::cpu {
namespace {

// The part of the epilogue that belongs to this piece. Earlier steps are summed in C.
simd::Epilogue EpilogueOf(const MatrixProduct& product, const Piece& piece, const float* c) {
  simd::Epilogue epilogue = product.epilogue.From(piece.rows.begin, piece.columns.begin);
  if (piece.steps.begin > 0) epilogue = {nullptr, c, product.c_stride, epilogue.activation};
  if (piece.steps.end < product.b.depth) epilogue.activation = {};
  return epilogue;
}

simd::Rows RowsInPlace(simd::Rows a, const Piece& piece) {
  a.taps = a.taps.subspan(piece.taps.begin, piece.taps.size());
  a.depth = piece.in_a_tap.size();
  a.data += piece.in_a_tap.begin + (a.offsets ? 0 : piece.rows.begin * a.stride);
  if (a.offsets) a.offsets += piece.rows.begin;
  return a;
}

// One row has too few sums in a panel to hide the latency of an FMA, so it takes several at once.
// Returns the columns that are left, which are those of a panel that is cut short.
Interval MultiplyOneRow(const MatrixProduct& product, Interval columns) {
  const Matrix& b = product.b;
  const int64_t whole =
      std::clamp(b.columns / b.panel_width * b.panel_width, columns.begin, columns.end);
  simd::MultiplyRow(product.a.data + product.a.taps[0], b.depth, b.data, product.epilogue,
                    product.c, columns.begin, whole);
  return {whole, columns.end};
}

}  // namespace

Work ProductWork(const simd::Tile& tile, const Matrix& b, int64_t rows, int64_t count,
                 int threads) {
  // A piece of one operand reads all of the other. That costs more if the other is the larger, and
  // so comes from further away, or has to be decoded.
  const bool is_tall = rows >= b.columns && !b.is_narrow();
  Work work = {.items = count,
               .rows = {rows, tile.rows, is_tall ? 2.0 : 12.0},
               .columns = {b.columns, b.panel_width, is_tall ? 8.0 : 1.0},
               .cost = Real(b.depth + 8) / 2};
  if (rows < simd::kTileRows) work.rows.overhead = 4;     // Then reading B takes the time.
  if (rows == 1 && !is_tall) work.columns.overhead = 24;  // Each piece starts a new stream.
  if (rows != 1 || b.is_narrow()) return work;

  // One row of floats reads memory faster from several panels at once. Narrower pieces are for when
  // those groups are too few, down to a cache line.
  int64_t& unit = work.columns.unit;
  const auto is_enough = [&](int64_t width) {
    return count * DivideUp(b.columns, width) >= 4 * threads;
  };
  if (is_enough(4 * unit)) unit *= 4;
  if (!is_enough(unit)) unit = std::min<int64_t>(unit, 16);
  return work;
}

void MultiplyPart(const simd::FloatTile& tile, const MatrixProduct& product, Interval rows,
                  Interval columns) {
  const Matrix& b = product.b;
  if (product.rows == 1 && product.a.taps.size() == 1 && !product.a.offsets && !b.is_narrow())
    columns = MultiplyOneRow(product, columns);
  if (columns.size() == 0) return;
  constexpr int64_t kStride = simd::FloatTile::kPackedStride;
  alignas(kAlignment) float words[simd::FloatTile::kPackedRows * kStride];
  // Packing joins the taps.
  const int64_t taps = tile.pack ? 1 : std::ssize(product.a.taps);
  ForEachPiece(tile, b, taps, rows, columns, [&](const Piece& piece) {
    const simd::Rows a = tile.pack
                             ? simd::Rows{words, kStride, DivideUp(piece.steps.size(), tile.depth)}
                             : RowsInPlace(product.a, piece);
    if (tile.pack && piece.columns.begin == columns.begin) {
      tile.pack(product.a, piece.rows.begin, piece.steps.begin, piece.steps.end,
                {words, kStride, piece.rows.size(), a.depth});
    }
    float* const c = product.c + piece.rows.begin * product.c_stride + piece.columns.begin;
    const int64_t skipped = piece.columns.begin - piece.panel * b.panel_width;
    tile.multiply(a, {piece.b + skipped, b.Stride(piece.panel), b.narrow},
                  EpilogueOf(product, piece, c),
                  {c, product.c_stride, piece.rows.size(), piece.columns.size()}, piece.upcoming);
  });
}

void PrepareRows(const simd::FloatTile& tile, const Matrix& b, const float* a, int64_t rows,
                 float* prepared, ThreadPool& pool) {
  pool.ForRanges(rows, 8 * b.depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      tile.prepare(b.narrow, a + row * b.depth, b.depth, prepared + row * RowStride(tile, b));
  });
}

Multiplier::Multiplier(const simd::FloatTile& tile, const Matrix& b, int64_t rows, int64_t count,
                       const ThreadPool& pool)
    : tile_(tile), tasks_(Partition(ProductWork(tile, b, rows, count, pool.threads()), pool)) {}

void Multiplier::Run(ThreadPool& pool, FunctionRef<MatrixProduct(int64_t)> product) const {
  tasks_.Run(pool, [&](const Task& task) {
    MultiplyPart(tile_, product(task.item), task.rows, task.columns);
  });
}

}  // namespace sard::cpu
