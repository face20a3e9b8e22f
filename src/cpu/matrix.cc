#include "cpu/matrix.h"

#include <cstring>

#include "base/memory.h"

namespace sard::cpu {
namespace {

// Pages are given back after each piece of this size, which bounds what is held twice.
constexpr int64_t kPieceBytes = 1 << 20;

const char* At(const void* source, int64_t index) {
  return static_cast<const char*>(source) + index * sizeof(float);
}

void ReleaseFloats(const Bytes& source, int64_t first, int64_t count) {
  constexpr int64_t kWorthACall = 16 << 10;
  if (count >= kWorthACall)
    source.Slice({At(source.data(), first), count * sizeof(float)}).ReleasePages();
}

}  // namespace

// Most layers are smaller than a huge page, so they share slabs that are not. Streaming weights
// from small pages costs a TLB miss for every 4 kB.
std::shared_ptr<std::byte> AllocateWeights(int64_t bytes) {
  constexpr int64_t kSmall = 32 << 10, kSlab = 32 << 20;
  if (bytes < kSmall || bytes > kSlab / 2) return Allocate(bytes);
  thread_local std::weak_ptr<std::byte> current;
  thread_local int64_t used = 0;
  std::shared_ptr<std::byte> slab = current.lock();
  if (!slab || used + bytes > kSlab) {
    current = slab = Allocate(kSlab);
    used = 0;
  }
  std::byte* start = slab.get() + used;
  used += RoundUp(bytes, kAlignment);
  return {slab, start};
}

void Matrix::PackRows(const void* source, int64_t stride, int64_t first_row,
                      int64_t last_row) const {
  // A few rows at a time, so that the lines that are read and those that are written stay cached.
  constexpr int64_t kRows = 16;
  for (int64_t top = first_row; top < last_row; top += kRows) {
    for (int64_t p = 0; p < panels(); ++p) {
      const int64_t width = Stride(p), count = Columns(p);
      for (int64_t k = top; k < std::min(top + kRows, last_row); ++k) {
        float* row = Panel(p) + k * width;
        std::memcpy(row, At(source, k * stride + p * panel_width), count * sizeof(float));
        std::fill(row + count, row + width, 0.0F);
      }
    }
  }
}

void Matrix::PackTransposed(const void* source, int64_t stride, int64_t panel) const {
  if (Columns(panel) < Stride(panel)) std::fill_n(Panel(panel), depth * Stride(panel), 0.0F);
  simd::Transpose(At(source, panel * panel_width * stride), stride,
                  {Panel(panel), Stride(panel), depth, Columns(panel)});
}

PackedWeights::PackedWeights(int64_t items, const Matrix& shape)
    : matrix_(shape), memory_(AllocateWeights(items * matrix_.size() * sizeof(float))) {
  matrix_.data = reinterpret_cast<float*>(memory_.get());
}

PackedWeights PackedWeights::FromRows(const Bytes& source, int64_t depth, int64_t columns,
                                      ThreadPool& pool) {
  PackedWeights packed(1, {depth, columns});
  const int64_t rows = RoundUp(DivideUp(kPieceBytes / sizeof(float), columns), 16);
  pool.For(DivideUp(depth, rows), [&](int64_t piece, int) {
    const int64_t first = piece * rows, last = std::min(first + rows, depth);
    packed.matrix_.PackRows(source.data(), columns, first, last);
    ReleaseFloats(source, first * columns, (last - first) * columns);
  });
  return packed;
}

PackedWeights PackedWeights::FromColumns(const Bytes& source, int64_t items, int64_t columns,
                                         int64_t channels, int64_t taps, ThreadPool& pool) {
  const int64_t depth = channels * taps;
  PackedWeights packed(items, {depth, columns});
  const int64_t panels = packed.matrix_.panels(), width = packed.matrix_.panel_width;
  const int64_t group = DivideUp(kPieceBytes / sizeof(float), depth * width);
  const int64_t pieces = DivideUp(panels, group);
  const auto pack = [&](int64_t task, int) {
    const Matrix matrix = packed.matrix_.Item(task / pieces);
    const int64_t start = task / pieces * columns * depth, first = task % pieces * group;
    std::vector<float> by_channel(taps > 1 ? depth * width : 0);
    for (int64_t p = first; p < std::min(first + group, panels); ++p) {
      matrix.PackTransposed(At(source.data(), start), depth, p);
      if (taps == 1) continue;
      const int64_t stride = matrix.Stride(p);
      std::copy_n(matrix.Panel(p), depth * stride, by_channel.data());
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          std::copy_n(&by_channel[(channel * taps + tap) * stride], stride,
                      matrix.Panel(p) + (tap * channels + channel) * stride);
        }
      }
    }
    ReleaseFloats(source, start + first * width * depth,
                  std::min(group * width, columns - first * width) * depth);
  };
  // A small model should not have to start the threads.
  ThreadPool alone(1);
  (std::ssize(source) < kPieceBytes ? alone : pool).For(items * pieces, pack);
  return packed;
}

std::vector<float> PackBias(const StoredTensor* bias, int64_t size) {
  std::vector<float> values(RoundUp(size, simd::PanelWidth()));
  if (bias) std::memcpy(values.data(), bias->data.data(), size * sizeof(float));
  return values;
}

}  // namespace sard::cpu
