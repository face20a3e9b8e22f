// Vectors of 32-bit integers, and their loads from bytes. Highway includes this for each target.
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

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
