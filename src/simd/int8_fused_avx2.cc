// The loops of int8_fused.h for AVX2: products of limited bytes, and depthwise sums of 16-bit
// pairs. Its 16 registers hold the sums, so weights and constants are read from the L1 cache.
#if defined(__x86_64__)
#include <algorithm>
#include <cstring>

#include "simd/int8_fused.h"
#include "simd/intrinsics.h"

HWY_PUSH_ATTRIBUTES("avx2,fma")
namespace sard::simd {
namespace {

constexpr int kLanes = 8, kGroup = 2 * kLanes;

HWY_INLINE __m256i LoadInts(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
HWY_INLINE __m128i LoadGroup(const uint8_t* from) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}
HWY_INLINE __m128i LoadHalfGroup(const uint8_t* from) {
  return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
}

// For a group of columns. Sums start at `starts` rather than at 0.
struct Columns {
  HWY_INLINE Columns(const SumsEpilogue& epilogue, int64_t column) {
    SARD_UNROLL for (int j = 0; j < 2; ++j, column += kLanes) {
      starts[j] =
          _mm256_mullo_epi32(LoadInts(epilogue.totals + column), _mm256_set1_epi32(-epilogue.zero));
      scales[j] = _mm256_loadu_ps(epilogue.scales + column);
      bias[j] = _mm256_loadu_ps(epilogue.bias + column);
    }
  }
  HWY_INLINE __m256 Scale(__m256i sum, int j) const {
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(sum), scales[j], bias[j]);
  }

  __m256i starts[2];
  __m256 scales[2], bias[2];
};

// Packing works within each half of a vector: half h of the result has half h of each operand.
struct Packer {
  HWY_INLINE explicit Packer(const ByteRange& range)
      : low(_mm256_set1_epi16(range.low)),
        span(_mm256_set1_epi8(range.span)),
        lowest(_mm256_set1_epi8(range.lowest)) {}

  HWY_INLINE __m256i Halve(__m256 a, __m256 b) const {
    return _mm256_subs_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)), low);
  }
  HWY_INLINE __m256i Pack(__m256i a, __m256i b) const {
    return _mm256_add_epi8(_mm256_min_epu8(_mm256_packus_epi16(a, b), span), lowest);
  }

  __m256i low, span, lowest;
};

// Rounds x as the product's own output would be, rescales it, and adds the addend.
struct Residual {
  HWY_INLINE explicit Residual(const SumsEpilogue& epilogue)
      : low(_mm256_set1_ps(epilogue.rounding.low)),
        high(_mm256_set1_ps(epilogue.rounding.high)),
        rescale(_mm256_set1_ps(epilogue.rescale)),
        scale(_mm256_set1_ps(epilogue.addend_meaning.scale)),
        zero(_mm256_set1_ps(kBase + static_cast<float>(epilogue.addend_meaning.zero))),
        flip(_mm256_castps_si256(_mm256_set1_ps(kBase)) |
             _mm256_set1_epi32(epilogue.addend_meaning.flip)) {}

  HWY_INLINE __m256 Add(__m256 x, const uint8_t* addend) const {
    const __m256 own = _mm256_min_ps(_mm256_max_ps(x, low), high);
    const __m256i other = _mm256_cvtepu8_epi32(LoadHalfGroup(addend)) ^ flip;
    return _mm256_fmadd_ps(_mm256_castsi256_ps(other) - zero, scale,
                           _mm256_round_ps(own, _MM_FROUND_NO_EXC) * rescale);
  }

  static constexpr float kBase = 0x1p23F;  // A byte under its exponent is the float 2^23 + byte.
  __m256 low, high, rescale, scale, zero;
  __m256i flip;
};

// One panel, down some rows.
struct Panel {
  const uint8_t* a;
  const int64_t* offsets;
  int64_t rows, length;
  const int8_t* weights;
  const int32_t* excess;  // Its sums, in rows of kFusedColumns. Null if there is none.
  const uint8_t* addend;
  uint8_t* output;
  int64_t stride;
  const Columns& columns;
  const Packer& packer;
  const Residual& residual;
  std::span<const int8_t>& upcoming;
  int64_t fetched_by_tile;
};

// Assembly, for the reason that AddProduct is. Only the first vector of weights has a register.
template <int kRows, int kVectors>
HWY_INLINE void Step(const uint8_t* const (&a)[kRows], int64_t at, const int8_t* b, __m256i ones,
                     __m256i (&sums)[kRows][kVectors]) {
  const __m256i first = LoadInts(b);
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    float word;
    std::memcpy(&word, a[i] + at, sizeof(word));
    const __m256 factor = _mm256_set1_ps(word);
    SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
      __m256i total = sums[i][j], product;
      if (j == 0) {
        asm volatile("vpmaddubsw %2, %1, %0" : "=x"(product) : "x"(factor), "x"(first));
      } else {
        asm volatile("vpmaddubsw %2, %1, %0"
                     : "=x"(product)
                     : "x"(factor), "m"(reinterpret_cast<const __m256i_u*>(b)[j]));
      }
      asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
                   : "+x"(total), "+x"(product)
                   : "x"(ones));
      sums[i][j] = total;
    }
  }
}

// Two rows make a vector of bytes. In a tile of just two, a row past the last repeats it.
template <int kRows, int kVectors, bool kResidual>
HWY_NOINLINE int64_t MultiplyTiles(const Panel& __restrict panel, int64_t row) {
  const __m256i ones = _mm256_set1_epi16(1);
  for (; row + (kRows == 2 ? 1 : kRows) <= panel.rows; row += kRows) {
    const int64_t fetched = std::min(panel.fetched_by_tile, std::ssize(panel.upcoming));
    for (int64_t at = 0; at < fetched; at += 64) __builtin_prefetch(&panel.upcoming[at], 0, 2);
    panel.upcoming = panel.upcoming.subspan(fetched);

    const int64_t last = kRows == 2 ? panel.rows - 1 - row : kRows;
    const uint8_t* a[kRows];
    __m256i sums[kRows][kVectors];
    SARD_UNROLL for (int64_t i = 0; i < kRows; ++i) {
      a[i] = panel.a + panel.offsets[row + std::min(i, last)];
      SARD_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = panel.columns.starts[j];
    }
    if (panel.excess) {
      SARD_UNROLL for (int64_t i = 0; i < kRows; ++i) {
        const int32_t* excess = panel.excess + (row + std::min(i, last)) * kFusedColumns;
        SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = _mm256_add_epi32(sums[i][j], LoadInts(excess + j * kLanes));
        }
      }
    }
    const int8_t* b = panel.weights;
    for (int64_t at = 0, end = panel.length; at != end; at += 4, b += 4 * kGroup)
      Step(a, at, b, ones, sums);

    SARD_UNROLL for (int64_t i = 0; i < kRows; i += 2) {
      const int64_t at[] = {(row + i) * panel.stride, (row + std::min(i + 1, last)) * panel.stride};
      __m256i halves[2];
      SARD_UNROLL for (int k = 0; k < 2; ++k) {
        __m256 x[kVectors];
        SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
          x[j] = panel.columns.Scale(sums[i + k][j], j);
          if (kResidual) x[j] = panel.residual.Add(x[j], panel.addend + at[k] + j * kLanes);
        }
        halves[k] = panel.packer.Halve(x[0], x[kVectors - 1]);
      }
      const __m256i bytes = _mm256_permutevar8x32_epi32(panel.packer.Pack(halves[0], halves[1]),
                                                        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
      const __m128i rows[] = {_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)};
      SARD_UNROLL for (int k = 0; k < 2; ++k) {
        std::memcpy(panel.output + at[k], &rows[k], kVectors * kLanes);
      }
    }
  }
  return row;
}

template <int kVectors, bool kResidual>
void MultiplyPanel(const Panel& panel) {
  const int64_t done = MultiplyTiles<6, kVectors, kResidual>(panel, 0);
  if (done < panel.rows) MultiplyTiles<2, kVectors, kResidual>(panel, done);
}

// Between the order that unpacking leaves and the plain one, either way.
template <class Vector>
HWY_INLINE void TransposeHalves(Vector (&v)[2]) {
  const auto a = reinterpret_cast<__m256i>(v[0]), b = reinterpret_cast<__m256i>(v[1]);
  v[0] = reinterpret_cast<Vector>(_mm256_permute2x128_si256(a, b, 0x20));
  v[1] = reinterpret_cast<Vector>(_mm256_permute2x128_si256(a, b, 0x31));
}

// A group of channels in one column of the window. The upper two rows make a pair, and the bottom
// one pairs with that of the column before. So nine taps take five products.
struct WindowColumn {
  HWY_INLINE void Load(const DepthwiseLine& line, const uint8_t* const (&rows)[3], int64_t x) {
    __m256i y[3];
    if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(line.width)) [[unlikely]] {
      y[0] = y[1] = y[2] = _mm256_set1_epi16(line.padding);
    } else {
      SARD_UNROLL for (int k = 0; k < 3; ++k) {
        y[k] = _mm256_cvtepu8_epi16(LoadGroup(rows[k] + x * line.pixel_stride));
      }
    }
    if (line.flip != 0) {
      SARD_UNROLL for (int k = 0; k < 3; ++k) y[k] ^= _mm256_set1_epi16(0x80);
    }
    upper[0] = _mm256_unpacklo_epi16(y[0], y[1]);
    upper[1] = _mm256_unpackhi_epi16(y[0], y[1]);
    lower[0] = _mm256_unpacklo_epi16(bottom, y[2]);
    lower[1] = _mm256_unpackhi_epi16(bottom, y[2]);
    bottom = y[2];
  }

  __m256i upper[2], lower[2], bottom;
};

HWY_INLINE void AddPairs(__m256i (&sums)[2], const __m256i (&before)[2], const __m256i (&pairs)[2],
                         const __m256i (&weights)[2]) {
  SARD_UNROLL for (int j = 0; j < 2; ++j) {
    sums[j] = _mm256_add_epi32(before[j], _mm256_madd_epi16(pairs[j], weights[j]));
  }
}

// One group of channels. Each column is put together once, and added to the sums of all the windows
// that it is in.
template <int kStride>
HWY_NOINLINE void SlideWindow(const DepthwiseLine& given, int64_t lines, int64_t channel,
                              const SumsEpilogue& epilogue, uint8_t* to) {
  const DepthwiseLine line = given;  // Stores of bytes could change anything but a local.
  Columns columns(epilogue, channel);
  TransposeHalves(columns.starts);
  TransposeHalves(columns.scales);
  TransposeHalves(columns.bias);
  __m256i taps[6][2];  // The upper pair of each column, and then its bottom alone.
  SARD_UNROLL for (int x = 0; x < 6; ++x) {
    const int32_t* weights = line.weights + x * line.weight_stride + channel;
    SARD_UNROLL for (int j = 0; j < 2; ++j) taps[x][j] = LoadInts(weights + j * kLanes);
    TransposeHalves(taps[x]);
  }
  SARD_UNROLL for (int j = 0; j < 2; ++j) {
    taps[3][j] = _mm256_slli_epi32(taps[3][j], 16);
    taps[4][j] |= _mm256_slli_epi32(taps[5][j], 16);
  }
  const Packer packer(RangeOf(epilogue));
  for (const uint8_t* const* listed = line.rows; listed != line.rows + 4 * lines; listed += 4) {
    const uint8_t* const rows[] = {listed[0] + channel, listed[1] + channel, listed[2] + channel};
    WindowColumn column = {};
    __m256i one[2], two[2], three[2];  // The sums of windows with so many columns.
    int64_t x = line.first_column;
    column.Load(line, rows, x++);
    AddPairs(one, columns.starts, column.upper, taps[0]);
    AddPairs(one, one, column.lower, taps[3]);
    if (kStride == 1) column.Load(line, rows, x++);
    for (int64_t left = line.pixels; left > 0; --left, to += line.pixel_stride) {
      if (kStride == 2) column.Load(line, rows, x++);
      AddPairs(two, one, column.upper, taps[1]);
      if (kStride == 1) AddPairs(one, columns.starts, column.upper, taps[0]);
      if (kStride == 1) AddPairs(one, one, column.lower, taps[3]);
      column.Load(line, rows, x++);
      AddPairs(three, two, column.upper, taps[2]);
      AddPairs(three, three, column.lower, taps[4]);
      if (kStride == 2) AddPairs(one, columns.starts, column.upper, taps[0]);
      if (kStride == 2) AddPairs(one, one, column.lower, taps[3]);
      const __m256i half = packer.Halve(columns.Scale(three[0], 0), columns.Scale(three[1], 1));
      const __m256i bytes = _mm256_permute4x64_epi64(packer.Pack(half, half), 0x08);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + channel), _mm256_castsi256_si128(bytes));
    }
  }
}

}  // namespace

void MultiplyWithAvx2(const FusedProduct& product, const SumsEpilogue& epilogue,
                      const Placement& place) {
  constexpr int64_t kRowsAtOnce = 48;
  const bool has_residual = epilogue.kind == SumsEpilogue::kResidual;
  const auto whole = has_residual ? MultiplyPanel<2, true> : MultiplyPanel<2, false>;
  const auto half = has_residual ? MultiplyPanel<1, true> : MultiplyPanel<1, false>;
  const Packer packer(RangeOf(epilogue));
  const Residual residual(epilogue);
  std::span<const int8_t> upcoming = product.upcoming;
  const int64_t fetched = FetchedByTile(upcoming, place.rows * place.columns / (6 * kGroup));
  alignas(64) int32_t sums[kRowsAtOnce * kFusedColumns];
  auto next = product.excess.begin();
  for (int64_t row = 0; row < place.rows; row += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, place.rows - row);
    const auto first = next;
    while (next != product.excess.end() && next->row < row + rows) ++next;
    if (first != next) {
      std::fill_n(sums, rows * kFusedColumns, 0);
      AddExcess({first, next}, row, product.panels, product.panel_size,
                {sums, kFusedColumns, place.columns});
    }
    for (int64_t c = 0; c < place.columns; c += kGroup) {
      const int64_t start = (place.row + row) * epilogue.stride + place.column + c;
      uint8_t* const output = static_cast<uint8_t*>(epilogue.output) + start;
      // Without an addend, its scale is 0, and any bytes will do.
      const auto* addend = static_cast<const uint8_t*>(epilogue.addend);
      (place.columns - c >= kGroup ? whole : half)(
          {.a = product.a.data,
           .offsets = product.a.offsets.data() + row,
           .rows = rows,
           .length = 4 * product.a.steps,
           .weights = product.panels + c / kGroup * product.panel_size,
           .excess = first != next ? sums + c : nullptr,
           .addend = addend ? addend + start : output,
           .output = output,
           .stride = epilogue.stride,
           .columns = {epilogue, place.column + c},
           .packer = packer,
           .residual = residual,
           .upcoming = upcoming,
           .fetched_by_tile = fetched});
    }
  }
}

void ConvolveWithAvx2(const DepthwiseLine& line, int64_t lines, const SumsEpilogue& epilogue,
                      int64_t first_pixel) {
  // Four groups share a line of the cache, which should last from the first to the last of them.
  constexpr int64_t kPixelsAtOnce = 112;
  const int64_t channels = line.pixel_stride;
  const int64_t at_once = std::max<int64_t>(kPixelsAtOnce / line.pixels, 1);
  const auto slide = line.stride == 1 ? SlideWindow<1> : SlideWindow<2>;
  DepthwiseLine part = line;
  for (int64_t top = 0; top < lines; top += at_once) {
    part.rows = line.rows + 4 * top;
    uint8_t* const output =
        static_cast<uint8_t*>(epilogue.output) + (first_pixel + top * line.pixels) * channels;
    for (int64_t c = 0; c < channels; c += kGroup)  // The last overlaps the one before.
      slide(part, std::min(at_once, lines - top), std::min(c, channels - kGroup), epilogue, output);
  }
}

}  // namespace sard::simd
HWY_POP_ATTRIBUTES
#endif
