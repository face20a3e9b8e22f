// Vectors of 32-bit integers, and their dot products. Highway includes this for each target.
#if defined(SARD_SIMD_INT8_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARD_SIMD_INT8_INL_H
#undef SARD_SIMD_INT8_INL_H
#else
#define SARD_SIMD_INT8_INL_H
#endif

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using Ints = hn::Vec<IntTag>;

HWY_INLINE Ints SplatInt(int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Ints LoadInts(const void* from) {
  return hn::LoadU(IntTag(), static_cast<const int32_t*>(from));
}
HWY_INLINE void StoreInts(Ints value, int32_t* to) { hn::StoreU(value, IntTag(), to); }
// One unsigned byte for each lane.
HWY_INLINE Ints LoadByteLanes(const uint8_t* from) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<uint8_t, Tag>(), from));
}

// The older targets of x86 spell the product of four bytes out. So every machine can test all of
// that path but its one instruction.
constexpr bool kHasDotProducts =
    HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

// In each lane, the dot product of two signed 16-bit numbers with two others.
HWY_INLINE Ints DotOfPairs(Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_SSE4
  return {_mm_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_NEON
  const int16x8_t x = vreinterpretq_s16_s32(a.raw), y = vreinterpretq_s16_s32(b.raw);
  return Ints(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  const auto low = [](Ints v) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
  return low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#endif
}

// These are assembly for the reason that AddProduct is. `a` has the type of floats only because
// their broadcast needs no arithmetic unit.
HWY_INLINE void AddPairs(Ints& sum, Vec a, Ints b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  decltype(sum.raw) total = sum.raw, product;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(total), "=&v"(product)
               : "v"(a.raw), "v"(b.raw));
  sum.raw = total;
#else
  sum += DotOfPairs(hn::BitCast(IntTag(), a), b);
#endif
}

// B's bytes are signed. A's are unsigned, except on Arm.
HWY_INLINE void AddQuads(Ints& sum, Vec a, Ints b) {
#if HWY_TARGET == HWY_AVX3
  auto total = sum.raw;
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
  sum.raw = total;
#elif HWY_TARGET == HWY_AVX2
  auto total = sum.raw;
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a.raw), "x"(b.raw));
  sum.raw = total;
#elif HWY_TARGET == HWY_NEON
  auto total = sum.raw;
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(total)
      : "w"(a.raw), "w"(b.raw));
  sum.raw = total;
#elif HWY_TARGET == HWY_SSE4
  const Ints bytes = hn::BitCast(IntTag(), a);
  sum += DotOfPairs(bytes & SplatInt(0xFF00FF), {_mm_srai_epi16(_mm_slli_epi16(b.raw, 8), 8)}) +
         DotOfPairs({_mm_srli_epi16(bytes.raw, 8)}, {_mm_srai_epi16(b.raw, 8)});
#else
  for (int shift = 0; shift < 32; shift += 8) {
    sum += (hn::ShiftRightSame(hn::BitCast(IntTag(), a), shift) & SplatInt(0xFF)) *
           hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
#endif
}

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
