// Matrix products whose sums are floats.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/partition.h"
#include "cpu/matrix/matrix.h"
#include "simd/float_tiles.h"

namespace sard::cpu {

// C = epilogue(A * B). A has as many taps times floats as B has rows.
struct MatrixProduct {
  simd::Rows a;
  int64_t rows;
  Matrix b;
  simd::Epilogue epilogue;
  float* c;
  int64_t c_stride;
};

// `count` products of `rows` rows by matrices of b's shape.
Work ProductWork(const simd::Tile& tile, const Matrix& b, int64_t rows, int64_t count, int threads);

// Computes a part on this thread. How a product is cut up changes no result. Columns are cut
// between panels or, if the weights are floats, between vectors.
void MultiplyPart(const simd::FloatTile& tile, const MatrixProduct& product, Interval rows,
                  Interval columns);

// The floats from one plain row of A to the next, as this tile reads them.
inline int64_t RowStride(const simd::FloatTile& tile, const Matrix& b) {
  return tile.prepare ? PreparedRowSize(b.narrow) : b.depth;
}
// For a tile with `prepare`.
void PrepareRows(const simd::FloatTile& tile, const Matrix& b, const float* a, int64_t rows,
                 float* prepared, ThreadPool& pool);

// The tile and the tasks for products of one shape.
class Multiplier {
 public:
  Multiplier(const Matrix& b, int64_t rows, int64_t count, const ThreadPool& pool)
      : Multiplier(simd::BestTile(b.narrow), b, rows, count, pool) {}
  Multiplier(const simd::FloatTile& tile, const Matrix& b, int64_t rows, int64_t count,
             const ThreadPool& pool);

  const simd::FloatTile& tile() const { return tile_; }
  void Run(ThreadPool& pool, FunctionRef<MatrixProduct(int64_t)> product) const;
  void Run(ThreadPool& pool, const MatrixProduct& product) const {
    Run(pool, [&](int64_t) { return product; });
  }

 private:
  simd::FloatTile tile_;
  Tasks tasks_;
};

}  // namespace sard::cpu
