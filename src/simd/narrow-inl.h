// Reading the strips of narrow weights. Highway includes this once for each target.
#if defined(SARD_SIMD_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARD_SIMD_NARROW_INL_H
#undef SARD_SIMD_NARROW_INL_H
#else
#define SARD_SIMD_NARROW_INL_H
#endif

#include "simd/narrow.h"
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<WordTag>;

constexpr int kVectors = NarrowLayout::kStripVectors;
constexpr int kStrip = kVectors * kLanes;
constexpr int kUnit = NarrowLayout::kDepthUnit;

HWY_INLINE Words Word(uint32_t bits) { return hn::Set(WordTag(), static_cast<int32_t>(bits)); }
HWY_INLINE Words Bits(Vec value) { return hn::BitCast(WordTag(), value); }
HWY_INLINE Vec FromBits(Words bits) { return hn::BitCast(Tag(), bits); }
HWY_INLINE Vec Number(Words value) { return hn::ConvertTo(Tag(), value); }
HWY_INLINE Words ShiftDown(Words bits, int count) {
  return hn::BitCast(WordTag(),
                     hn::ShiftRightSame(hn::BitCast(hn::RebindToUnsigned<Tag>(), bits), count));
}

HWY_INLINE Vec LowBf16(Vec pairs) { return FromBits(hn::ShiftLeft<16>(Bits(pairs))); }
HWY_INLINE Vec HighBf16(Vec pairs) { return FromBits(Bits(pairs) & Word(0xFFFF0000)); }

HWY_INLINE Vec LoadScales(const NarrowLayout& layout, const float* header, int vector) {
  if (!layout.has_short_scales) return Load(header + vector * kLanes);
  const Vec pairs = Load(header + vector / 2 * kLanes);
  return vector % 2 == 0 ? LowBf16(pairs) : HighBf16(pairs);
}

HWY_INLINE void LoadZeroPoints(const NarrowLayout& layout, const float* header,
                               Vec (&zeros)[kVectors]) {
  if (layout.zeros == NarrowLayout::Zeros::kShared) {
    SARD_UNROLL for (int v = 0; v < kVectors; ++v) zeros[v] = Splat(layout.shared_zero);
  } else if (layout.zeros == NarrowLayout::Zeros::kBytes) {
    const Words bytes = Bits(Load(header + layout.ScalesSize()));
    SARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      zeros[v] = Number(ShiftDown(bytes, 8 * v) & Word(0xFF));
    }
  } else {
    SARD_UNROLL for (int v = 0; v < kVectors; ++v) zeros[v] =
        Load(header + layout.ScalesSize() + v * kLanes);
  }
}

// What is read only once need not push the rest of a decoder's state out of the outer caches.
template <bool kIsReadOnce = false>
HWY_INLINE void PrefetchAfter(const float* line) {
  constexpr int kAhead = 512;  // The hardware's own prefetch stops at each page.
  SARD_UNROLL for (int at = 0; at < kStrip; at += 16)
      __builtin_prefetch(line + kAhead + at, 0, kIsReadOnce ? 0 : 3);
}

// Adds the bias and the addend to a row of a strip, on its way to `c`.
inline void Finish(const float* sums, const float* addend, const float* bias, float* c,
                   int64_t columns) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    Vec sum = Load(sums + at);
    if (bias) sum += LoadFirst(bias + at, columns - at);
    if (addend) sum += LoadFirst(addend + at, columns - at);
    StoreFirst(sum, c + at, columns - at);
  }
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
