// Tells when Winograd's method has cost an output its digits. Highway includes this for each
// target.
#if defined(SARD_SIMD_WINOGRAD_GUARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARD_SIMD_WINOGRAD_GUARD_INL_H
#undef SARD_SIMD_WINOGRAD_GUARD_INL_H
#else
#define SARD_SIMD_WINOGRAD_GUARD_INL_H
#endif

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sard::simd::HWY_NAMESPACE {

// The method mixes all of a tile's inputs, so each output's error is in proportion to the whole
// tile's size. That is only rounding while the outputs are of like size. A single output may be
// small by chance, but a pixel that is small in a whole vector of maps is dwarfed by its
// neighbours.
class TileGuard {
 public:
  // `size` is the sum of the magnitudes that were mixed, for each map. An output also rounds in
  // proportion to its bias.
  HWY_INLINE TileGuard(Vec size, float most_ratio, Vec bias)
      : floor_(hn::MulSub(hn::MaxOfLanes(Tag(), size), Splat(1 / most_ratio), hn::Abs(bias))),
        sound_(hn::AllTrue(Tag(), size < Splat(INFINITY))) {}

  // `pixel` has no bias yet.
  HWY_INLINE void Check(Vec pixel) { sound_ &= !hn::AllTrue(Tag(), hn::Abs(pixel) < floor_); }
  HWY_INLINE bool sound() const { return sound_; }

 private:
  Vec floor_;
  bool sound_;
};

}  // namespace sard::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
