#include "simd/packing.h"

#include <algorithm>

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/packing.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {
namespace {

struct Source {
  const uint8_t* At(int64_t row, int64_t column) const {
    return static_cast<const uint8_t*>(data) + (row * stride + column) * sizeof(float);
  }

  const void* data;
  int64_t stride;
};

template <class D>
HWY_INLINE hn::Vec<D> LoadUnaligned(D d, const uint8_t* from) {
  hn::Vec<D> value = hn::Undefined(d);
  std::memcpy(&value.raw, from, sizeof(value.raw));
  return value;
}

#if HWY_TARGET != HWY_SCALAR
// Four floats from every fourth row, side by side. Loading them so saves the shuffles that cross
// the blocks of a vector.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const uint8_t* from, int64_t row_bytes) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return LoadUnaligned(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + hn::MaxLanes(half) * row_bytes, row_bytes),
                       LoadBlocks(half, from, row_bytes));
  }
}

// Fills a vector's worth of the target's columns, from `column`, in the first `rows` rows.
template <class D>
HWY_INLINE void TransposeStrip(D d, const Source source, const Block target, int64_t column,
                               int64_t rows) {
  const hn::Repartition<uint64_t, D> pairs;
  constexpr int kWidth = hn::MaxLanes(D());
  const int64_t row_bytes = source.stride * sizeof(float);
  for (int64_t i = 0; i < rows; i += 4) {
    // Rows are too short, and too many, for the hardware to foresee. So a quarter of the next
    // strip's are fetched in each turn.
    SARD_UNROLL for (int k = 0; k < kWidth / 4; ++k) {
      __builtin_prefetch(source.At(column + kWidth + i % 16 / 4 + 4 * k, i), 0, 2);
    }
    hn::Vec<D> in[4];
    SARD_UNROLL for (int k = 0; k < 4; ++k) in[k] =
        LoadBlocks(d, source.At(column + k, i), row_bytes);
    SARD_UNROLL for (int half = 0; half < 2; ++half) {
      const auto top = hn::BitCast(pairs, half ? hn::InterleaveUpper(d, in[0], in[1])
                                               : hn::InterleaveLower(d, in[0], in[1]));
      const auto bottom = hn::BitCast(pairs, half ? hn::InterleaveUpper(d, in[2], in[3])
                                                  : hn::InterleaveLower(d, in[2], in[3]));
      float* out = target.data + (i + 2 * half) * target.stride + column;
      hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, top, bottom)), d, out);
      hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, top, bottom)), d, out + target.stride);
    }
  }
}
#endif

}  // namespace

void CopyPadded(const void* data, int64_t stride, const Block& target) {
  const Source source = {data, stride};
  const int64_t whole = target.columns / kLanes * kLanes, left = target.columns - whole;
  for (int64_t i = 0; i < target.rows; ++i) {
    float* row = target.data + i * target.stride;
    for (int64_t j = 0; j < whole; j += kLanes) {
      __builtin_prefetch(source.At(i, j + 2 * kPanel));
      Store(LoadUnaligned(Tag(), source.At(i, j)), row + j);
    }
    if (left == 0) continue;
    Store(Splat(0), row + whole);
    std::memcpy(row + whole, source.At(i, whole), left * sizeof(float));
  }
}

void Transpose(const void* data, int64_t source_stride, const Block& target) {
  const Source source = {data, source_stride};
  const auto [out, stride, rows, columns] = target;
  int64_t whole_rows = 0, whole_columns = 0;
  if (columns == 3 && stride == 3) {  // The planes of a picture, on their way to channels-last.
    for (whole_columns = 3; whole_rows + kLanes <= rows; whole_rows += kLanes) {
      hn::StoreInterleaved3(LoadUnaligned(Tag(), source.At(0, whole_rows)),
                            LoadUnaligned(Tag(), source.At(1, whole_rows)),
                            LoadUnaligned(Tag(), source.At(2, whole_rows)), Tag(),
                            out + 3 * whole_rows);
    }
  } else {
#if HWY_TARGET != HWY_SCALAR
    whole_rows = rows / 4 * 4;
    for (; whole_columns + kLanes <= columns; whole_columns += kLanes)
      TransposeStrip(Tag(), source, target, whole_columns, whole_rows);
    for (; whole_columns + 4 <= columns; whole_columns += 4)
      TransposeStrip(hn::Full128<float>(), source, target, whole_columns, whole_rows);
#endif
  }
  // What is left is two thin strips. Each is walked along its length.
  for (int64_t j = whole_columns; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i)
      std::memcpy(out + i * stride + j, source.At(j, i), sizeof(float));
  }
  for (int64_t i = whole_rows; i < rows; ++i) {
    for (int64_t j = 0; j < whole_columns; ++j)
      std::memcpy(out + i * stride + j, source.At(j, i), sizeof(float));
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sard::simd {

void CopyPadded(const void* source, int64_t source_stride, const Block& target) {
  SARD_DISPATCH(CopyPadded)(source, source_stride, target);
}
void Transpose(const void* source, int64_t source_stride, const Block& target) {
  SARD_DISPATCH(Transpose)(source, source_stride, target);
}

}  // namespace sard::simd
#endif
