#include "simd/gemm.h"

#include <algorithm>
#include <utility>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

int Lanes() { return kLanes; }
int PanelWidth() { return kPanel; }

// The tiles of one panel. Each moves `prefetch` on.
struct Tiles {
  Rows a;
  const float* b;
  int64_t b_stride;
  const float* bias;
  const float* addend;
  int64_t addend_stride;
  float* c;
  int64_t c_stride;
  float low, high;
  bool clamps;
  const float *prefetch, *prefetch_end;
  int64_t prefetch_step;
};

// The most floats that a tile prefetches for every 4 steps of its depth: what one step reads.
constexpr int kPrefetchStep = kPanel < 16 ? 16 : kPanel;

template <int kRows, int kVectors>
HWY_INLINE void Step(const float* const (&a)[kRows], int64_t k, const float* b,
                     Vec (&sums)[kRows][kVectors]) {
  Vec weights[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) weights[j] = Load(b + j * kLanes);
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec factor = Splat(a[i][k]);
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) { AddProduct(sums[i][j], factor, weights[j]); }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void MultiplyTile(Tiles& tile, int64_t row) {
  Vec sums[kRows][kVectors];
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = Splat(0);
  }
  const float* b = tile.b;
  if (tile.prefetch >= tile.prefetch_end) {
    tile.prefetch = tile.prefetch_end = b;
    tile.prefetch_step = 0;
  }
  const float* prefetch = tile.prefetch;
  const int64_t b_stride = tile.b_stride, c_stride = tile.c_stride;
  const float* a[kRows];
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    a[i] = tile.a.data + (tile.a.offsets ? tile.a.offsets[row + i] : (row + i) * tile.a.stride);
  }
  // The hardware does not foresee a walk down the rows of C.
  const auto fetch = [](const float* at, int64_t stride) HWY_ATTR {
    SARD_UNROLL for (int i = 0; i < kRows; ++i, at += stride) {
      SARD_UNROLL for (int j = 0; j < kVectors * kLanes; j += 16) __builtin_prefetch(at + j);
    }
  };
  fetch(tile.c + row * c_stride, c_stride);
  if (tile.addend && tile.addend != tile.c)
    fetch(tile.addend + row * tile.addend_stride, tile.addend_stride);
  for (int64_t k : tile.a.taps) {
    for (const int64_t end = k + (tile.a.depth & ~3); k != end;
         k += 4, prefetch += tile.prefetch_step) {
      SARD_UNROLL for (int at = 0; at < kPrefetchStep; at += 16)
          __builtin_prefetch(prefetch + at, 0, 2);
      SARD_UNROLL for (int u = 0; u < 4; ++u, b += b_stride) Step(a, k + u, b, sums);
    }
    for (const int64_t end = k + (tile.a.depth & 3); k != end; ++k, b += b_stride)
      Step(a, k, b, sums);
  }
  tile.prefetch = prefetch;

  if (const float* addend = tile.addend) {
    addend += row * tile.addend_stride;
    SARD_UNROLL for (int i = 0; i < kRows; ++i, addend += tile.addend_stride) {
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] += Load(addend + j * kLanes);
    }
  }
  if (tile.bias) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vec bias = Load(tile.bias + j * kLanes);
      SARD_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] += bias;
    }
  }
  if (tile.clamps) {
    const Vec low = Splat(tile.low), high = Splat(tile.high);
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = Clamp(sums[i][j], low, high);
    }
  }
  float* c = tile.c + row * c_stride;
  SARD_UNROLL for (int i = 0; i < kRows; ++i, c += c_stride) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) Store(sums[i][j], c + j * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Tiles& tiles, int64_t row, int64_t last_row) {
  for (; row < last_row; row += kRows) MultiplyTile<kRows, kVectors>(tiles, row);
}

using TileFunction = void (*)(Tiles&, int64_t, int64_t);

template <int kVectors>
constexpr TileFunction kTiles[kTileRows] = {
    &MultiplyTiles<1, kVectors>, &MultiplyTiles<2, kVectors>, &MultiplyTiles<3, kVectors>,
    &MultiplyTiles<4, kVectors>, &MultiplyTiles<5, kVectors>, &MultiplyTiles<6, kVectors>};

constexpr const TileFunction* kTilesByWidth[] = {
    kTiles<1>, kTiles<2>, kTiles<kPanelVectors == 4 ? 3 : 2>, kTiles<kPanelVectors>};

// A tile whose last vector is cut short works in a buffer, so that it touches nothing past a row.
void MultiplyRaggedTile(TileFunction multiply, Tiles& tiles, int64_t row, int64_t rows,
                        int64_t columns) {
  float buffer[kTileRows][kPanel] = {};
  const size_t bytes = columns * sizeof(float);
  for (int64_t i = 0; tiles.addend && i < rows; ++i) {
    std::memcpy(buffer[i], tiles.addend + (row + i) * tiles.addend_stride, bytes);
  }
  Tiles tile = tiles;
  if (tile.a.offsets) {
    tile.a.offsets += row;
  } else {
    tile.a.data += row * tile.a.stride;
  }
  tile.c = buffer[0];
  if (tile.addend) tile.addend = buffer[0];
  tile.c_stride = tile.addend_stride = kPanel;
  multiply(tile, 0, rows);
  tiles.prefetch = tile.prefetch;
  for (int64_t i = 0; i < rows; ++i)
    std::memcpy(tiles.c + (row + i) * tiles.c_stride, buffer[i], bytes);
}

void MultiplyPanel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                   const Block& c, Upcoming upcoming) {
  const Activation& activation = epilogue.activation;
  Tiles tiles = {.a = a,
                 .b = b,
                 .b_stride = b_stride,
                 .bias = epilogue.bias,
                 .addend = epilogue.addend,
                 .addend_stride = epilogue.addend_stride,
                 .c = c.data,
                 .c_stride = c.stride,
                 .low = activation.low(),
                 .high = activation.high(),
                 .clamps = activation.kind == Activation::kClamp,
                 .prefetch = upcoming.data,
                 .prefetch_end = upcoming.data + upcoming.size,
                 .prefetch_step = kPrefetchStep};
  // Fetching no faster than it must leaves the memory system free for A.
  const int64_t turns = a.depth / 4 * std::ssize(a.taps) * (c.rows / kTileRows);
  while (tiles.prefetch_step > 1 && tiles.prefetch_step / 2 * turns >= upcoming.size)
    tiles.prefetch_step /= 2;
  const bool ragged = c.columns % kLanes != 0;
  float bias[kPanel];
  if (ragged && tiles.bias) {
    std::fill(std::copy_n(tiles.bias, c.columns, bias), bias + kPanel, 0.0F);
    tiles.bias = bias;
  }
  const TileFunction* by_height = kTilesByWidth[(c.columns - 1) / kLanes];
  // Fewer than 4 rows cannot keep the FMA units busy, so the last two tiles share what is left.
  int64_t row = ragged || c.rows < 4 ? 0 : (c.rows - 4) / kTileRows * kTileRows;
  if (row > 0) by_height[kTileRows - 1](tiles, 0, row);
  while (row < c.rows) {
    const int64_t left = c.rows - row;
    const int64_t rows = left <= kTileRows      ? left
                         : left < kTileRows + 4 ? (left + 1) / 2
                                                : kTileRows;
    ragged ? MultiplyRaggedTile(by_height[rows - 1], tiles, row, rows, c.columns)
           : by_height[rows - 1](tiles, row, row + rows);
    row += rows;
  }
  if (!activation.IsClamp()) simd::Activate(activation, {c.data, c.stride}, c);
}

template <int kPanels>
HWY_INLINE void MultiplyRowBy(const float* a, int64_t depth, const float* b, int64_t panel_stride,
                              const Epilogue& epilogue, float* c, int64_t first_column) {
  constexpr int kAhead = 256;  // The hardware's own prefetch stops at each page.
  Vec sums[kPanels * kPanelVectors];
  SARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
  for (int64_t k = 0; k < depth; ++k, b += kPanel) {
    const Vec factor = Splat(a[k]);
    SARD_UNROLL for (int j = 0; j < kPanels * kPanelVectors; ++j) {
      const float* at = b + j / kPanelVectors * panel_stride + j % kPanelVectors * kLanes;
      if (j % kPanelVectors * kLanes % 16 == 0) __builtin_prefetch(at + kAhead);
      sums[j] = hn::MulAdd(factor, Load(at), sums[j]);
    }
  }
  SARD_UNROLL for (int j = 0; j < kPanels * kPanelVectors; ++j) {
    const int64_t column = first_column + j * kLanes;
    if (epilogue.addend) sums[j] += Load(epilogue.addend + column);
    if (epilogue.bias) sums[j] += Load(epilogue.bias + column);
    Store(sums[j], c + column);
  }
}

void MultiplyRow(const float* a, int64_t depth, const float* b, int64_t panel_stride,
                 const Epilogue& epilogue, float* c, int64_t panels) {
  constexpr int kGroup = 8 / kPanelVectors;
  int64_t p = 0;
  for (; p + kGroup <= panels; p += kGroup) {
    MultiplyRowBy<kGroup>(a, depth, b + p * panel_stride, panel_stride, epilogue, c, p * kPanel);
  }
  for (; p + 2 <= panels; p += 2) {
    MultiplyRowBy<2>(a, depth, b + p * panel_stride, panel_stride, epilogue, c, p * kPanel);
  }
  if (p < panels) MultiplyRowBy<1>(a, depth, b + p * panel_stride, 0, epilogue, c, p * kPanel);
  if (epilogue.activation.kind != Activation::kIdentity) {
    simd::Activate(epilogue.activation, {c}, {c, 0, 1, panels * kPanel});
  }
}

void Transpose(const void* source, int64_t source_stride, const Block& target) {
  const auto at = [=](int64_t row, int64_t column) {
    return static_cast<const uint8_t*>(source) + (row * source_stride + column) * sizeof(float);
  };
  int64_t whole_rows = 0, whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  whole_rows = target.rows / 4 * 4;
  whole_columns = target.columns / 4 * 4;
  const hn::Full128<float> d;
  const hn::Full128<uint64_t> pairs;
  constexpr int64_t kStrip = 16;  // A cache line of each target row is written at a time.
  for (int64_t strip = 0; strip < whole_columns; strip += kStrip) {
    for (int64_t i = 0; i < whole_rows; i += 4) {
      for (int64_t j = strip; j < std::min(strip + kStrip, whole_columns); j += 4) {
        hn::Vec<decltype(d)> in[4];
        SARD_UNROLL for (int k = 0; k < 4; ++k) {
          in[k] = hn::BitCast(d, hn::LoadU(hn::Full128<uint8_t>(), at(j + k, i)));
        }
        SARD_UNROLL for (int half = 0; half < 2; ++half) {
          const auto top = hn::BitCast(pairs, half ? hn::InterleaveUpper(d, in[0], in[1])
                                                   : hn::InterleaveLower(in[0], in[1]));
          const auto bottom = hn::BitCast(pairs, half ? hn::InterleaveUpper(d, in[2], in[3])
                                                      : hn::InterleaveLower(in[2], in[3]));
          float* out = target.data + (i + 2 * half) * target.stride + j;
          hn::StoreU(hn::BitCast(d, hn::InterleaveLower(top, bottom)), d, out);
          hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, top, bottom)), d,
                     out + target.stride);
        }
      }
    }
  }
#endif
  // What is left is two thin strips. Each is walked along its length.
  float* const out = target.data;
  const int64_t stride = target.stride, rows = target.rows, columns = target.columns;
  for (int64_t j = whole_columns; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) std::memcpy(out + i * stride + j, at(j, i), sizeof(float));
  }
  for (int64_t i = whole_rows; i < rows; ++i) {
    for (int64_t j = 0; j < whole_columns; ++j)
      std::memcpy(out + i * stride + j, at(j, i), sizeof(float));
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

int Lanes() { return SARD_DISPATCH(Lanes)(); }
int PanelWidth() { return SARD_DISPATCH(PanelWidth)(); }
void MultiplyPanel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                   const Block& c, Upcoming upcoming) {
  SARD_DISPATCH(MultiplyPanel)(a, b, b_stride, epilogue, c, upcoming);
}
void MultiplyRow(const float* a, int64_t depth, const float* b, int64_t panel_stride,
                 const Epilogue& epilogue, float* c, int64_t panels) {
  SARD_DISPATCH(MultiplyRow)(a, depth, b, panel_stride, epilogue, c, panels);
}
void Transpose(const void* source, int64_t source_stride, const Block& target) {
  SARD_DISPATCH(Transpose)(source, source_stride, target);
}

}  // namespace sard::simd
#endif
