#include "cpu/matrix/packed_weights.h"

#include <cstring>

#include "base/late_bytes.h"
#include "cpu/matrix/weight_memory.h"

namespace sard::cpu {
namespace {

constexpr int64_t kFloat = sizeof(float);

}  // namespace

PackedWeights::PackedWeights(int64_t items, const Matrix& shape, ThreadPool& pool)
    : matrix_(shape), memory_(AllocateWeights(items * shape.size() * kFloat, pool)) {
  matrix_.data = reinterpret_cast<float*>(memory_.get());
}

PackedWeights PackedWeights::FromRows(const Bytes& source, int64_t depth, int64_t columns,
                                      ThreadPool& pool) {
  PackedWeights packed(1, {depth, columns}, pool);
  const int64_t line = columns * kFloat, rows = PieceReader::LinesInPiece(depth, line, 16);
  PieceReader reader(source, pool);
  pool.For(DivideUp(depth, rows), [&](int64_t piece, int thread) {
    const int64_t first = piece * rows, count = std::min(rows, depth - first);
    packed.matrix_.PackRows(reader.Read(first * line, count * line, thread), columns, first,
                            first + count, first);
  });
  ReadBackFromPacked(source, depth, line, [packed](int64_t row, char* target) {
    const Matrix& matrix = packed.matrix_;
    for (int64_t p = 0; p < matrix.panels(); ++p) {
      std::memcpy(target + p * matrix.panel_width * kFloat,
                  matrix.Panel(p) + row * matrix.Stride(p), matrix.Columns(p) * kFloat);
    }
  });
  return packed;
}

PackedWeights PackedWeights::FromColumns(const Bytes& source, int64_t items, int64_t columns,
                                         int64_t channels, int64_t taps, ThreadPool& pool) {
  const int64_t depth = channels * taps, line = depth * kFloat;
  PackedWeights packed(items, {depth, columns}, pool);
  const int64_t width = packed.matrix_.panel_width;
  const int64_t step = PieceReader::LinesInPiece(columns, line, width);
  const int64_t pieces = DivideUp(columns, step);
  PieceReader reader(source, pool);
  pool.For(items * pieces, [&](int64_t task, int thread) {
    const int64_t item = task / pieces, first = task % pieces * step;
    const int64_t count = std::min(step, columns - first);
    const char* piece = reader.Read((item * columns + first) * line, count * line, thread);
    for (int64_t p = first / width; p * width < first + count; ++p) {
      packed.matrix_.Item(item).PackTransposed(piece, depth, p, taps, first);
    }
  });
  ReadBackFromPacked(source, items * columns, line, [=](int64_t index, char* target) {
    const Matrix matrix = packed.matrix_.Item(index / columns);
    const int64_t p = index % columns / width, stride = matrix.Stride(p);
    const float* column = matrix.Panel(p) + index % columns % width;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap, target += kFloat) {
        std::memcpy(target, column + (tap * channels + channel) * stride, kFloat);
      }
    }
  });
  return packed;
}

std::vector<float> PackBias(const StoredTensor* bias, int64_t size) {
  std::vector<float> values(RoundUp(size, simd::PanelWidth()));
  if (bias) CopyBytes(bias->data, 0, size * kFloat, reinterpret_cast<char*>(values.data()));
  return values;
}

}  // namespace sard::cpu
