// The loops of int8_fused.h for AVX-512 with VNNI, whose 32 registers hold a tile and its
// constants.
#if defined(__x86_64__)
#include <algorithm>
#include <cstring>

#include "simd/int8_fused.h"
#include "simd/intrinsics.h"

HWY_PUSH_ATTRIBUTES("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,bmi2,fma")
namespace sard::simd {
namespace {

constexpr int kLanes = 16;

// Assembly, for the reason that AddProduct is.
HWY_INLINE void AddQuads(__m512i& sum, __m512i a, __m512i b) {
  __m512i total = sum;
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
  sum = total;
}

HWY_INLINE __mmask64 FirstBytes(int64_t count) { return _bzhi_u64(~0ULL, count); }

// For four vectors of sums, which make one of bytes. Sums start at `starts` rather than at 0.
struct Columns {
  // With fewer vectors of columns than four, they repeat.
  HWY_INLINE Columns(const SumsEpilogue& epilogue, int64_t first, int vectors) {
    SARD_UNROLL for (int j = 0; j < 4; ++j) {
      const int64_t column = first + j % vectors * kLanes;
      starts[j] = _mm512_mullo_epi32(_mm512_loadu_si512(epilogue.totals + column),
                                     _mm512_set1_epi32(-epilogue.zero));
      scales[j] = _mm512_loadu_ps(epilogue.scales + column);
      bias[j] = _mm512_loadu_ps(epilogue.bias + column);
    }
  }
  HWY_INLINE __m512 Scale(__m512i sum, int j) const {
    return _mm512_fmadd_ps(_mm512_cvtepi32_ps(sum), scales[j], bias[j]);
  }

  __m512i starts[4];
  __m512 scales[4], bias[4];
};

// Packing works within each quarter of a vector: quarter q of the bytes has quarter q of each x.
struct Packer {
  HWY_INLINE explicit Packer(const ByteRange& range)
      : low(_mm512_set1_epi16(range.low)),
        span(_mm512_set1_epi8(range.span)),
        lowest(_mm512_set1_epi8(range.lowest)) {}

  HWY_INLINE __m512i Halve(__m512 a, __m512 b) const {
    return _mm512_subs_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)), low);
  }
  HWY_INLINE __m512i Pack(const __m512 (&x)[4]) const {
    const __m512i bytes = _mm512_packus_epi16(Halve(x[0], x[1]), Halve(x[2], x[3]));
    return _mm512_add_epi8(_mm512_min_epu8(bytes, span), lowest);
  }

  __m512i low, span, lowest;
};

// Between the order that packing leaves and the plain one, either way.
HWY_INLINE __m512i TransposeWords(__m512i bytes) {
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes);
}

// A vector of bytes is kPieces runs, each from a place of its own. `inside` is for one run.
template <int kPieces>
HWY_INLINE __m512i LoadPieces(const uint8_t* const (&from)[kPieces], __mmask64 inside) {
  if constexpr (kPieces == 1) {
    return _mm512_maskz_loadu_epi8(inside, from[0]);
  } else if constexpr (kPieces == 2) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_maskz_loadu_epi8(inside, from[0])),
                              _mm256_maskz_loadu_epi8(inside, from[1]), 1);
  } else {
    __m512i bytes = _mm512_zextsi128_si512(_mm_maskz_loadu_epi8(inside, from[0]));
    bytes = _mm512_inserti32x4(bytes, _mm_maskz_loadu_epi8(inside, from[1]), 1);
    bytes = _mm512_inserti32x4(bytes, _mm_maskz_loadu_epi8(inside, from[2]), 2);
    return _mm512_inserti32x4(bytes, _mm_maskz_loadu_epi8(inside, from[3]), 3);
  }
}

template <int kPieces>
HWY_INLINE void StorePieces(__m512i bytes, uint8_t* const (&to)[kPieces], __mmask64 inside) {
  if constexpr (kPieces == 1) {
    _mm512_mask_storeu_epi8(to[0], inside, bytes);
  } else if constexpr (kPieces == 2) {
    _mm256_mask_storeu_epi8(to[0], inside, _mm512_castsi512_si256(bytes));
    _mm256_mask_storeu_epi8(to[1], inside, _mm512_extracti64x4_epi64(bytes, 1));
  } else {
    _mm_mask_storeu_epi8(to[0], inside, _mm512_castsi512_si128(bytes));
    _mm_mask_storeu_epi8(to[1], inside, _mm512_extracti32x4_epi32(bytes, 1));
    _mm_mask_storeu_epi8(to[2], inside, _mm512_extracti32x4_epi32(bytes, 2));
    _mm_mask_storeu_epi8(to[3], inside, _mm512_extracti32x4_epi32(bytes, 3));
  }
}

// Rounds x as the product's own output would be, rescales it, and adds the addend.
HWY_INLINE void AddResidual(__m512 (&x)[4], __m512i addend, const SumsEpilogue& epilogue) {
  // A byte under this exponent is the float 2^23 + byte.
  constexpr float kBase = 0x1p23F;
  const ByteMeaning& meaning = epilogue.addend_meaning;
  const __m512i bytes = TransposeWords(addend ^ _mm512_set1_epi8(static_cast<char>(meaning.flip)));
  SARD_UNROLL for (int j = 0; j < 4; ++j) {
    const __m512 own = _mm512_min_ps(_mm512_max_ps(x[j], _mm512_set1_ps(epilogue.rounding.low)),
                                     _mm512_set1_ps(epilogue.rounding.high));
    const __m512i other =
        _mm512_mask_shuffle_epi8(_mm512_castps_si512(_mm512_set1_ps(kBase)), 0x1111111111111111,
                                 bytes, _mm512_setr4_epi32(4 * j, 4 * j + 1, 4 * j + 2, 4 * j + 3));
    x[j] = _mm512_fmadd_ps(
        _mm512_castsi512_ps(other) - _mm512_set1_ps(kBase + static_cast<float>(meaning.zero)),
        _mm512_set1_ps(meaning.scale),
        _mm512_roundscale_ps(own, _MM_FROUND_NO_EXC) * _mm512_set1_ps(epilogue.rescale));
  }
}

struct Product {
  StagedRows a;
  const int8_t* panels;
  int64_t panel_size;
  SumsEpilogue epilogue;  // From the first row and column.
  __mmask64 inside;
  Columns columns;
  Packer packer;
  const int8_t* upcoming;
  int64_t fetched_by_step;
};

template <int kRows, int kVectors>
HWY_INLINE void Step(const uint8_t* const (&a)[kRows], int64_t at, const int8_t* b,
                     int64_t panel_size, __m512i (&sums)[kRows * kVectors]) {
  __m512i weights[kVectors];
  SARD_UNROLL for (int j = 0; j < kVectors; ++j) {
    weights[j] = _mm512_loadu_si512(b + j / 2 * panel_size + j % 2 * 4 * kLanes);
  }
  SARD_UNROLL for (int i = 0; i < kRows; ++i) {
    int32_t word;
    std::memcpy(&word, a[i] + at, sizeof(word));
    const __m512i factor = _mm512_set1_epi32(word);
    SARD_UNROLL for (int j = 0; j < kVectors; ++j)
        AddQuads(sums[i * kVectors + j], factor, weights[j]);
  }
}

// In a tile that makes just one vector of bytes, rows past the last repeat it.
template <int kRows, int kVectors>
HWY_NOINLINE int64_t MultiplyTiles(Product& __restrict product, int64_t row) {
  constexpr int kPieces = 4 / kVectors, kStepBytes = 2 * 4 * kLanes;
  const SumsEpilogue& epilogue = product.epilogue;
  const int64_t rows = std::ssize(product.a.offsets), length = 4 * product.a.steps;
  for (; row + (kRows == kPieces ? 1 : kRows) <= rows; row += kRows) {
    const uint8_t* a[kRows];
    SARD_UNROLL for (int i = 0; i < kRows; ++i) {
      a[i] = product.a.data +
             product.a.offsets[kRows == kPieces ? std::min(row + i, rows - 1) : row + i];
    }
    __m512i sums[kRows * kVectors];
    SARD_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i] = product.columns.starts[i % 4];
    const int8_t *b = product.panels, *upcoming = product.upcoming;
    for (int64_t at : product.a.taps) {
      for (const int64_t end = at + length; at != end; at += 4, b += kStepBytes) {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += product.fetched_by_step;
        Step<kRows, kVectors>(a, at, b, product.panel_size, sums);
      }
    }
    product.upcoming = upcoming;

    SARD_UNROLL for (int i = 0; i < kRows; i += kPieces) {
      __m512 x[4];
      SARD_UNROLL for (int j = 0; j < 4; ++j) x[j] =
          product.columns.Scale(sums[i * kVectors + j], j);
      const uint8_t* from[kPieces];
      uint8_t* to[kPieces];
      SARD_UNROLL for (int p = 0; p < kPieces; ++p) {
        const int64_t at =
            (kRows == kPieces ? std::min(row + p, rows - 1) : row + i + p) * epilogue.stride;
        from[p] = static_cast<const uint8_t*>(epilogue.addend) + at;
        to[p] = static_cast<uint8_t*>(epilogue.output) + at;
      }
      if (epilogue.kind == SumsEpilogue::kResidual)
        AddResidual(x, LoadPieces(from, product.inside), epilogue);
      StorePieces(TransposeWords(product.packer.Pack(x)), to, product.inside);
    }
  }
  return row;
}

// Quarter q of vector j trades places with quarter j of vector q.
template <class Vector>
HWY_INLINE void TransposeQuarters(Vector (&v)[4]) {
  __m512i pairs[4];
  SARD_UNROLL for (int j = 0; j < 4; j += 2) {
    const auto a = reinterpret_cast<__m512i>(v[j]), b = reinterpret_cast<__m512i>(v[j + 1]);
    pairs[j / 2] = _mm512_shuffle_i32x4(a, b, 0x44);
    pairs[j / 2 + 2] = _mm512_shuffle_i32x4(a, b, 0xEE);
  }
  SARD_UNROLL for (int j = 0; j < 4; j += 2) {
    v[j] = reinterpret_cast<Vector>(_mm512_shuffle_i32x4(pairs[j], pairs[j + 1], 0x88));
    v[j + 1] = reinterpret_cast<Vector>(_mm512_shuffle_i32x4(pairs[j], pairs[j + 1], 0xDD));
  }
}

// Column x of the window's three rows, side by side in each lane. Unpacking leaves the channels in
// the order that packing undoes. `rows` has those of each line that shares the vector.
template <int kLines>
HWY_INLINE void LoadColumn(const DepthwiseLine& line, const uint8_t* const (&rows)[3][kLines],
                           int64_t x, __mmask64 inside, __m512i (&column)[4]) {
  if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(line.width)) [[unlikely]] {
    SARD_UNROLL for (int j = 0; j < 4; ++j) {
      column[j] = _mm512_set1_epi8(static_cast<char>(line.padding ^ line.flip));
    }
    return;
  }
  __m512i bytes[3];
  SARD_UNROLL for (int y = 0; y < 3; ++y) {
    const uint8_t* from[kLines];
    SARD_UNROLL for (int i = 0; i < kLines; ++i) from[i] = rows[y][i] + x * line.pixel_stride;
    bytes[y] = LoadPieces(from, inside);
  }
  if (line.flip != 0) {
    SARD_UNROLL for (int y = 0; y < 3; ++y) bytes[y] ^= _mm512_set1_epi8(-128);
  }
  SARD_UNROLL for (int j = 0; j < 4; j += 2) {
    const __m512i upper = j == 0 ? _mm512_unpacklo_epi8(bytes[0], bytes[1])
                                 : _mm512_unpackhi_epi8(bytes[0], bytes[1]);
    const __m512i lower = j == 0 ? _mm512_unpacklo_epi8(bytes[2], bytes[2])
                                 : _mm512_unpackhi_epi8(bytes[2], bytes[2]);
    column[j] = _mm512_unpacklo_epi16(upper, lower);
    column[j + 1] = _mm512_unpackhi_epi16(upper, lower);
  }
}

HWY_INLINE void AddColumn(__m512i (&sums)[4], const __m512i (&before)[4],
                          const __m512i (&column)[4], const __m512i (&weights)[4]) {
  SARD_UNROLL for (int j = 0; j < 4; ++j) {
    sums[j] = before[j];
    AddQuads(sums[j], column[j], weights[j]);
  }
}

// One group of channels. When it is narrow, kLines lines share each vector. Each column is put
// together once, and added to the sums of all the windows that it is in.
template <int kLines, int kStride>
HWY_NOINLINE void SlideWindow(const DepthwiseLine& given, int64_t lines, int64_t channel,
                              const SumsEpilogue& epilogue, uint8_t* output) {
  const DepthwiseLine line = given;  // Stores of bytes could change anything but a local.
  Columns columns(epilogue, channel, 4 / kLines);
  TransposeQuarters(columns.starts);
  TransposeQuarters(columns.scales);
  TransposeQuarters(columns.bias);
  __m512i taps[3][4];
  SARD_UNROLL for (int x = 0; x < 3; ++x) {
    const int32_t* weights = line.weights + x * line.weight_stride + channel;
    SARD_UNROLL for (int j = 0; j < 4; ++j) taps[x][j] =
        _mm512_loadu_si512(weights + j % (4 / kLines) * kLanes);
    TransposeQuarters(taps[x]);
  }
  const Packer packer(RangeOf(epilogue));
  const __mmask64 inside = FirstBytes(std::min(line.pixel_stride - channel, kFusedColumns));
  for (int64_t top = 0; top < lines; top += kLines) {
    const uint8_t* rows[3][kLines];
    uint8_t* to[kLines];
    SARD_UNROLL for (int i = 0; i < kLines; ++i) {
      const int64_t y = std::min(top + i, lines - 1);
      SARD_UNROLL for (int k = 0; k < 3; ++k) rows[k][i] = line.rows[3 * y + k] + channel;
      to[i] = output + y * line.pixels * line.pixel_stride + channel;
    }
    __m512i column[4], one[4], two[4], three[4];  // The sums of windows with so many columns.
    int64_t x = line.first_column;
    LoadColumn(line, rows, x++, inside, column);
    for (int64_t pixel = 0; pixel < line.pixels; ++pixel) {
      if (kStride == 2 || pixel == 0) {
        AddColumn(one, columns.starts, column, taps[0]);
        LoadColumn(line, rows, x++, inside, column);
      }
      AddColumn(two, one, column, taps[1]);
      if (kStride == 1) AddColumn(one, columns.starts, column, taps[0]);
      LoadColumn(line, rows, x++, inside, column);
      AddColumn(three, two, column, taps[2]);
      __m512 scaled[4];
      SARD_UNROLL for (int j = 0; j < 4; ++j) scaled[j] = columns.Scale(three[j], j);
      StorePieces(packer.Pack(scaled), to, inside);
      SARD_UNROLL for (int i = 0; i < kLines; ++i) to[i] += line.pixel_stride;
    }
  }
}

}  // namespace

void MultiplyWithVnni(const FusedProduct& given, const SumsEpilogue& epilogue,
                      const Placement& place) {
  const auto& [a, excess, panels, panel_size, upcoming] = given;
  const int vectors = place.columns > 2 * kLanes ? 4 : place.columns > kLanes ? 2 : 1;
  const int64_t steps = (place.rows + 5) / 6 * std::ssize(a.taps) * a.steps;
  Product product = {
      .a = a,
      .panels = panels,
      .panel_size = panel_size,
      .epilogue = epilogue,
      .inside = FirstBytes(place.columns),
      .columns = {epilogue, place.column, vectors},
      .packer = Packer(RangeOf(epilogue)),
      .upcoming = upcoming.empty() ? panels : upcoming.data(),
      .fetched_by_step = std::min<int64_t>((std::ssize(upcoming) + steps - 1) / steps, 64)};
  const int64_t start = place.row * epilogue.stride + place.column;
  uint8_t* const output = static_cast<uint8_t*>(epilogue.output) + start;
  product.epilogue.output = output;
  // Without an addend, its scale is 0, and any bytes will do.
  product.epilogue.addend =
      epilogue.addend ? static_cast<const uint8_t*>(epilogue.addend) + start : output;
  if (vectors == 4) {
    MultiplyTiles<1, 4>(product, MultiplyTiles<2, 4>(product, MultiplyTiles<6, 4>(product, 0)));
  } else if (vectors == 2) {
    MultiplyTiles<2, 2>(product, MultiplyTiles<6, 2>(product, 0));
  } else {
    MultiplyTiles<4, 1>(product, MultiplyTiles<8, 1>(product, 0));
  }
}

void ConvolveWithVnni(const DepthwiseLine& line, int64_t lines, const SumsEpilogue& epilogue,
                      int64_t first_pixel) {
  const int64_t channels = line.pixel_stride;
  uint8_t* const output = static_cast<uint8_t*>(epilogue.output) + first_pixel * channels;
  // Another core may have made the outermost rows.
  const int64_t left = std::max<int64_t>(line.first_column, 0),
                right = std::min(left + line.pixels * line.stride, line.width);
  for (const uint8_t* row : {line.rows[0], line.rows[3 * lines - 1]}) {
    for (int64_t at = left * channels; at < right * channels; at += 64)
      __builtin_prefetch(row + at, 0, 2);
  }
  for (int64_t c = 0; c < channels; c += kFusedColumns) {
    const auto slide = channels - c > kFusedColumns / 2
                           ? (line.stride == 1 ? SlideWindow<1, 1> : SlideWindow<1, 2>)
                           : (line.stride == 1 ? SlideWindow<2, 1> : SlideWindow<2, 2>);
    slide(line, lines, c, epilogue, output);
  }
}

}  // namespace sard::simd
HWY_POP_ATTRIBUTES
#endif
