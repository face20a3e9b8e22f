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

static_assert(kPanel <= kWidestPanel);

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

HWY_INLINE void AddBf16Pairs([[maybe_unused]] Vec& sum, [[maybe_unused]] Vec a,
                             [[maybe_unused]] Vec b) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
}

template <bool kInBf16, int kRows, int kVectors>
HWY_INLINE void Step(const float* const (&a)[kRows], int64_t k, const float* b,
                     Vec (&sums)[kRows][kVectors]) {
  Vec weights[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) weights[j] = Load(b + j * kLanes);
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    const Vec factor = Splat(a[i][k]);
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      kInBf16 ? AddBf16Pairs(sums[i][j], factor, weights[j])
              : AddProduct(sums[i][j], factor, weights[j]);
    }
  }
}

template <bool kInBf16, int kRows, int kVectors>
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
      SARD_UNROLL for (int u = 0; u < 4; ++u, b += b_stride) Step<kInBf16>(a, k + u, b, sums);
    }
    for (const int64_t end = k + (tile.a.depth & 3); k != end; ++k, b += b_stride)
      Step<kInBf16>(a, k, b, sums);
  }
  tile.prefetch = prefetch;

  if (tile.bias) {
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vec bias = Load(tile.bias + j * kLanes);
      SARD_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] += bias;
    }
  }
  if (const float* addend = tile.addend) {
    addend += row * tile.addend_stride;
    SARD_UNROLL for (int i = 0; i < kRows; ++i, addend += tile.addend_stride) {
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] += Load(addend + j * kLanes);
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

template <bool kInBf16, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Tiles& tiles, int64_t row, int64_t last_row) {
  for (; row < last_row; row += kRows) MultiplyTile<kInBf16, kRows, kVectors>(tiles, row);
}

using TileFunction = void (*)(Tiles&, int64_t, int64_t);

template <bool kInBf16, int kVectors>
constexpr TileFunction kTiles[kTileRows] = {
    &MultiplyTiles<kInBf16, 1, kVectors>, &MultiplyTiles<kInBf16, 2, kVectors>,
    &MultiplyTiles<kInBf16, 3, kVectors>, &MultiplyTiles<kInBf16, 4, kVectors>,
    &MultiplyTiles<kInBf16, 5, kVectors>, &MultiplyTiles<kInBf16, 6, kVectors>};

template <bool kInBf16>
constexpr const TileFunction* kTilesByWidth[] = {kTiles<kInBf16, 1>, kTiles<kInBf16, 2>,
                                                 kTiles<kInBf16, kPanelVectors == 4 ? 3 : 2>,
                                                 kTiles<kInBf16, kPanelVectors>};

// A tile whose last vector is cut short works in a buffer, so that it touches nothing past a row.
void MultiplyRaggedTile(TileFunction multiply, Tiles& tiles, int64_t row, int64_t rows,
                        int64_t columns) {
  float buffer[kTileRows][kPanel];
  for (int64_t i = 0; tiles.addend && i < rows; ++i) {
    const float* addend = tiles.addend + (row + i) * tiles.addend_stride;
    for (int64_t j = 0; j < columns; j += kLanes)
      Store(LoadFirst(addend + j, columns - j), buffer[i] + j);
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
  for (int64_t i = 0; i < rows; ++i) {
    float* c = tiles.c + (row + i) * tiles.c_stride;
    for (int64_t j = 0; j < columns; j += kLanes)
      StoreFirst(Load(buffer[i] + j), c + j, columns - j);
  }
}

void MultiplyByTiles(const TileFunction* const* by_width, const Rows& a, const float* b,
                     int64_t b_stride, const Epilogue& epilogue, const Block& c,
                     Upcoming upcoming) {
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
  const TileFunction* by_height = by_width[(c.columns - 1) / kLanes];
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

void MultiplyPanel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                   const Block& c, Upcoming upcoming) {
  MultiplyByTiles(kTilesByWidth<false>, a, b, b_stride, epilogue, c, upcoming);
}

void MultiplyBf16Panel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                       const Block& c, Upcoming upcoming) {
  MultiplyByTiles(kTilesByWidth<HWY_TARGET == HWY_AVX3>, a, b, b_stride, epilogue, c, upcoming);
}

template <int kVectors>
HWY_INLINE void MultiplyRowBy(const float* a, int64_t depth, const float* b,
                              const Epilogue& epilogue, float* c, int64_t first_column) {
  const Activation activation = epilogue.activation;
  const int64_t panel_stride = depth * kPanel;
  b += first_column / kPanel * panel_stride + first_column % kPanel;
  // The hardware's own prefetch stops at each page. Some 4 kB are on their way, over all panels.
  constexpr int kAhead = 1024 / std::max(kVectors / kPanelVectors, 1);
  float totals[kVectors * kLanes];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) Store(Splat(0), totals + j * kLanes);
  for (int64_t k = 0; k < depth;) {
    Vec sums[kVectors];
    SARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
    for (const int64_t end = std::min(k + kDepthBlock, depth); k < end; ++k, b += kPanel) {
      const Vec factor = Splat(a[k]);
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
        const float* at = b + j / kPanelVectors * panel_stride + j % kPanelVectors * kLanes;
        if (j % kPanelVectors * kLanes % 16 == 0) __builtin_prefetch(at + kAhead);
        sums[j] = hn::MulAdd(factor, Load(at), sums[j]);
      }
    }
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      Store(Load(totals + j * kLanes) + sums[j], totals + j * kLanes);
    }
  }
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    const int64_t column = first_column + j * kLanes;
    Vec sum = Load(totals + j * kLanes);
    if (epilogue.bias) sum += Load(epilogue.bias + column);
    if (epilogue.addend) sum += Load(epilogue.addend + column);
    if (activation.kind == Activation::kClamp)
      sum = Clamp(sum, Splat(activation.low()), Splat(activation.high()));
    Store(sum, c + column);
  }
}

void MultiplyRow(const float* a, int64_t depth, const float* b, const Epilogue& epilogue, float* c,
                 int64_t first, int64_t last) {
  for (int64_t column = first; column < last;) {
    const int64_t vectors = column % kPanel == 0 ? (last - column) / kLanes : 1;
    if (vectors >= 8) {
      MultiplyRowBy<8>(a, depth, b, epilogue, c, column);
      column += 8 * kLanes;
    } else if (vectors >= 4) {
      MultiplyRowBy<4>(a, depth, b, epilogue, c, column);
      column += 4 * kLanes;
    } else if (vectors >= 2) {
      MultiplyRowBy<2>(a, depth, b, epilogue, c, column);
      column += 2 * kLanes;
    } else {
      MultiplyRowBy<1>(a, depth, b, epilogue, c, column);
      column += kLanes;
    }
  }
  if (!epilogue.activation.IsClamp())
    simd::Activate(epilogue.activation, {c + first}, {c + first, 0, 1, last - first});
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
void MultiplyRow(const float* a, int64_t depth, const float* b, const Epilogue& epilogue, float* c,
                 int64_t first, int64_t last) {
  SARD_DISPATCH(MultiplyRow)(a, depth, b, epilogue, c, first, last);
}
void MultiplyBf16Panel(const Rows& a, const float* b, int64_t b_stride, const Epilogue& epilogue,
                       const Block& c, Upcoming upcoming) {
  SARD_DISPATCH(MultiplyBf16Panel)(a, b, b_stride, epilogue, c, upcoming);
}

}  // namespace sard::simd
#endif
