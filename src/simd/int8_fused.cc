#include "simd/int8_fused.h"

#include "base/processor.h"
#include "simd/target.h"

namespace sard::simd {

#if defined(__x86_64__)
namespace {

bool HasWideVnni() { return ActiveTarget() == Target::kAvx512 && ThisProcessor().avx512_vnni; }

}  // namespace

MultiplyToBytes* FindFusedProduct(const Int8Form& form, int64_t columns, int64_t places,
                                  int64_t steps) {
  if (HasWideVnni()) return MultiplyWithVnni;
  constexpr int64_t kStepsInCache = 256;
  const bool suits = form.limited && columns % 8 == 0 && places == 1 && steps <= kStepsInCache;
  return ActiveTarget() == Target::kAvx2 && suits ? MultiplyWithAvx2 : nullptr;
}

ConvolveDepthwiseToBytes* FindFusedDepthwise(const Int8Form& form, int64_t height) {
  if (form.width == 1) return HasWideVnni() && height <= 3 ? ConvolveWithVnni : nullptr;
  return ActiveTarget() >= Target::kAvx2 && height == 3 ? ConvolveWithAvx2 : nullptr;
}
#else
MultiplyToBytes* FindFusedProduct(const Int8Form&, int64_t, int64_t, int64_t) { return nullptr; }
ConvolveDepthwiseToBytes* FindFusedDepthwise(const Int8Form&, int64_t) { return nullptr; }
#endif

}  // namespace sard::simd
